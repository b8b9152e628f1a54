package disk

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"
)

type osDir struct {
	*os.File // holds the lock
	path     string
}

// Wrap stands between the store and each directory that it opens. Tests and the load tool replace
// it, before they start a daemon, to inject faults.
var Wrap = func(d Dir) Dir { return d }

// Open makes the directory at path if need be, and locks it. The lock is on the directory
// itself, so it leaves no file behind and ends with the process.
func Open(path string) (Dir, error) {
	if err := os.MkdirAll(path, 0o700); err != nil {
		return nil, err
	}
	if err := unix.Access(path, unix.R_OK|unix.W_OK|unix.X_OK); err != nil {
		return nil, fmt.Errorf("cannot read and write the directory (%w): give it to the daemon's user, or choose another", err)
	}
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	if err := unix.Flock(int(f.Fd()), unix.LOCK_EX|unix.LOCK_NB); err != nil {
		f.Close()
		if errors.Is(err, unix.EWOULDBLOCK) {
			return nil, errors.New("another daemon is using the directory: stop that one, or give each daemon its own")
		}
		return nil, os.NewSyscallError("flock", err)
	}
	return Wrap(osDir{f, path}), nil
}

func (d osDir) at(name string) string { return filepath.Join(d.path, name) }

func (d osDir) List() ([]Entry, error) {
	found, err := os.ReadDir(d.path)
	if err != nil {
		return nil, err
	}
	var entries []Entry
	for _, f := range found {
		info, err := f.Info()
		switch {
		case errors.Is(err, fs.ErrNotExist):
		case err != nil:
			return nil, err
		case info.Mode().IsRegular():
			entries = append(entries, Entry{f.Name(), info.Size(), info.ModTime()})
		}
	}
	return entries, nil
}

func (d osDir) Create(name string) (File, error) { return d.open(name, os.O_RDWR|os.O_CREATE) }
func (d osDir) Open(name string) (File, error)   { return d.open(name, os.O_RDONLY) }

func (d osDir) open(name string, flags int) (File, error) {
	f, err := os.OpenFile(d.at(name), flags|unix.O_NOFOLLOW, 0o600)
	if err != nil {
		return nil, err
	}
	return osFile{f}, nil
}

func (d osDir) Rename(from, to string) error          { return os.Rename(d.at(from), d.at(to)) }
func (d osDir) Remove(name string) error              { return os.Remove(d.at(name)) }
func (d osDir) Touch(name string, at time.Time) error { return os.Chtimes(d.at(name), at, at) }

// osFile also has the Fd of its *os.File, for sendfile.
type osFile struct{ *os.File }

func (f osFile) Size() (int64, error) {
	info, err := f.Stat()
	if err != nil {
		return 0, err
	}
	return info.Size(), nil
}
