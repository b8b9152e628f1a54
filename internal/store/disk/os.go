package disk

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"
)

// osDir keeps to the directory that it has locked, whatever becomes of its path.
type osDir struct {
	*os.Root
	self *os.File // holds the lock
}

// Wrap stands between the store and each directory that it opens. Tests and the load tool replace
// it, before they start a daemon, to inject faults.
var Wrap = func(d Dir) Dir { return d }

// Open makes the directory at path if need be, and locks it. The lock is on the directory
// itself, so it leaves no file behind and ends with the process.
func Open(path string) (Dir, error) {
	if err := makeDir(path); err != nil {
		return nil, err
	}
	if err := unix.Access(path, unix.R_OK|unix.W_OK|unix.X_OK); err != nil {
		return nil, fmt.Errorf("cannot read and write the directory (%w): give it to the daemon's user, or choose another", err)
	}
	root, err := os.OpenRoot(path)
	if err != nil {
		return nil, err
	}
	self, err := root.Open(".")
	if err != nil {
		root.Close()
		return nil, err
	}
	d := osDir{root, self}
	if err := unix.Flock(int(self.Fd()), unix.LOCK_EX|unix.LOCK_NB); err != nil {
		d.Close()
		if errors.Is(err, unix.EWOULDBLOCK) {
			return nil, errors.New("another daemon is using the directory: stop that one, or give each daemon its own")
		}
		return nil, os.NewSyscallError("flock", err)
	}
	return Wrap(d), nil
}

// makeDir syncs the parent of each directory that it makes, or a power cut could take that away
// with all that has been committed in it.
func makeDir(path string) error {
	parent := filepath.Dir(filepath.Clean(path))
	if _, err := os.Lstat(path); !errors.Is(err, fs.ErrNotExist) || parent == path {
		return os.MkdirAll(path, 0o700)
	}
	if err := cmp.Or(makeDir(parent), os.MkdirAll(path, 0o700)); err != nil {
		return err
	}
	f, err := os.Open(parent)
	if err != nil {
		return err
	}
	defer f.Close()
	return f.Sync()
}

func (d osDir) Sync() error  { return d.self.Sync() }
func (d osDir) Close() error { return errors.Join(d.self.Close(), d.Root.Close()) }

func (d osDir) List() ([]Entry, error) {
	found, err := fs.ReadDir(d.FS(), ".")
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
	f, err := d.OpenFile(name, flags, 0o600)
	if err != nil {
		return nil, err
	}
	return osFile{f}, nil
}

func (d osDir) Touch(name string, at time.Time) error { return d.Chtimes(name, at, at) }

// osFile also has the Fd of its *os.File, for sendfile.
type osFile struct{ *os.File }

func (f osFile) Size() (int64, error) {
	info, err := f.Stat()
	if err != nil {
		return 0, err
	}
	return info.Size(), nil
}
