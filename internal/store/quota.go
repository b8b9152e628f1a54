package store

import (
	"errors"
	"io/fs"
	"syscall"

	"github.com/shuffled-dev/shuffled/frame"
	"github.com/shuffled-dev/shuffled/internal/store/disk"
	"github.com/shuffled-dev/shuffled/internal/store/format"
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

// writeFailure words an error that ends an unfinished attempt. The lock must be held.
func (s *Store) writeFailure(a *attempt, err error) *frame.Error {
	if word, ok := errors.AsType[*frame.Error](err); ok {
		return word
	}
	if errors.Is(err, fs.ErrNotExist) {
		return frame.Errorf(frame.CodeMissing, "the unfinished file of %s was removed, or the daemon's whole --data-dir was: put that right, and run the producer again", a)
	}
	if damage, ok := errors.AsType[format.Damage](err); ok {
		return frame.Errorf(frame.CodeDamaged, "the unfinished file of %s is damaged, as after a power cut: %v. Run the producer again", a, damage)
	}
	if errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT) || errors.Is(err, syscall.EFBIG) {
		return frame.Errorf(frame.CodeDiskFull, "%s cannot be stored (%v), with %d bytes (%s) in the data directory: free some space, remove stored runs with shuffled cancel, or give the daemon a larger disk for --data-dir",
			a, cause(err), s.usedBytes, size(s.usedBytes))
	}
	return diskFailure(a, err)
}

func diskFailure(a *attempt, err error) *frame.Error {
	return frame.Errorf(frame.CodeDiskFailed, "the daemon could not use the file of %s (%v): check the disk and permissions of its --data-dir, and its ulimit -n", a, cause(err))
}

// cause leaves out the path, which is no business of a client.
func cause(err error) error {
	if errno, ok := errors.AsType[syscall.Errno](err); ok {
		return errno
	}
	return err
}

// faultOf words an error from reading a's committed file, if it shows that the data is lost.
// It returns nil for one that may pass, such as running out of descriptors.
func faultOf(a *attempt, err error) *frame.Error {
	file := a.data.With(format.Data)
	_, damaged := errors.AsType[format.Damage](err)
	_, later := errors.AsType[format.LaterVersion](err)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return frame.Errorf(frame.CodeMissing, "the file of producer %d (%s) is missing: run that producer again", a.producer(), file)
	case later:
		return frame.Errorf(frame.CodeUnsupported, "the file of producer %d (%s) is from a later release: %v. Upgrade the daemon, or run that producer again", a.producer(), file, err)
	case damaged || errors.Is(err, syscall.EIO):
		return frame.Errorf(frame.CodeDamaged, "the file of producer %d (%s) is damaged: %v. Run that producer again", a.producer(), file, cause(err))
	}
	return nil
}

// condemn records what err shows about a committed attempt. It returns the fault or, if
// there is none, a failure of the disk.
func (s *Store) condemn(a *attempt, err error) (fault, failure *frame.Error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if fault = faultOf(a, err); fault == nil {
		return nil, diskFailure(a, err)
	}
	if a.fault == nil && a.run.removal == nil {
		a.fault = fault
		s.counts.Damaged++
		a.run.log(s.Log.Error()).Err(fault).Msg("a stored attempt cannot be read")
	}
	return fault, nil
}
