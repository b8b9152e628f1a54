package store

import (
	"errors"
	"io/fs"
	"syscall"

	"github.com/shuffled-dev/shuffled/frame"
	"github.com/shuffled-dev/shuffled/internal/store/format"
)

// writeFailure words an error that ends an unfinished attempt. The lock must be held.
func (s *Store) writeFailure(a *attempt, err error) *frame.Error {
	if word, ok := errors.AsType[*frame.Error](err); ok {
		return word
	}
	if errors.Is(err, fs.ErrNotExist) {
		return frame.Errorf(frame.CodeMissing, "the unfinished file of %s was removed, or the daemon's whole --data-dir was: put that right, and run the producer again", a)
	}
	if unreadable(err) {
		return frame.Errorf(frame.CodeDamaged, "the unfinished file of %s is damaged, as after a power cut: %v. Run the producer again", a, err)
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

// unreadable reports whether err is about what a file holds.
func unreadable(err error) bool {
	return errors.As(err, new(format.Damage)) || errors.As(err, new(format.LaterVersion))
}

// faultOf words an error from reading a's committed file, if it shows that the data is lost.
// It returns nil for one that may pass, such as running out of descriptors.
func faultOf(a *attempt, err error) *frame.Error {
	file := a.data.With(format.Data)
	_, later := errors.AsType[format.LaterVersion](err)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return frame.Errorf(frame.CodeMissing, "the file of producer %d (%s) is missing: run that producer again", a.producer(), file)
	case later:
		return frame.Errorf(frame.CodeUnsupported, "the file of producer %d (%s) is from a later release: %v. Upgrade the daemon, or run that producer again", a.producer(), file, err)
	case unreadable(err) || errors.Is(err, syscall.EIO):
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
