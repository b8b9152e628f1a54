package store

import (
	"github.com/shuffled-dev/shuffled/frame"
	"github.com/shuffled-dev/shuffled/internal/store/disk"
)

// pageBytes is what a file's size is rounded up to, as file systems do.
const pageBytes = 4 << 10

// setDiskBytes counts a's file at that size. The lock must be held.
func (s *Store) setDiskBytes(a *attempt, fileBytes int64) {
	more := (fileBytes+pageBytes-1)/pageBytes*pageBytes - a.diskBytes
	a.diskBytes, a.run.diskBytes, s.usedBytes = a.diskBytes+more, a.run.diskBytes+more, s.usedBytes+more
}

// metered is an unfinished file, whose writes stay within the store's limit.
type metered struct {
	disk.File
	store   *Store
	attempt *attempt
}

func (m metered) WriteAt(b []byte, offset int64) (int, error) {
	if err := m.reserve(offset + int64(len(b))); err != nil {
		return 0, err
	}
	return m.File.WriteAt(b, offset)
}

func (m metered) reserve(fileBytes int64) *frame.Error {
	s, a := m.store, m.attempt
	s.mu.Lock()
	defer s.mu.Unlock()
	before := a.diskBytes
	if fileBytes <= before {
		return nil
	}
	if s.setDiskBytes(a, fileBytes); s.LimitBytes == 0 || s.usedBytes <= s.LimitBytes {
		return nil
	}
	needed := a.diskBytes - before
	s.setDiskBytes(a, before)
	return frame.Errorf(frame.CodeDiskFull, "%s needs %d more bytes, and the data directory holds %d (%s) of the %d (%s) that --disk allows: raise the daemon's --disk, or remove stored runs with shuffled cancel",
		a, needed, s.usedBytes, size(s.usedBytes), s.LimitBytes, size(s.LimitBytes))
}
