// Package outfile writes the files of run --output, each of which appears whole or not at all.
// In other ways they are written as by a shell's >: a link is followed, and a file that exists
// keeps its permissions, and is refused if they forbid writing.
package outfile

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

const placeholder = "{}"

// Pattern is a path in which every {} stands for a partition's number.
type Pattern string

func (p Pattern) name(index int) string {
	return strings.ReplaceAll(string(p), placeholder, strconv.Itoa(index))
}

// Validate returns why p cannot name so many files, whatever is on the disk.
func (p Pattern) Validate(count int) error {
	switch _, base := filepath.Split(string(p)); {
	case base == "" || base == "." || base == "..":
		return fmt.Errorf("--output %q does not end in a file's name: write one, as in 'out/part-{}.csv'", p)
	case count > 1 && !strings.Contains(string(p), placeholder):
		return fmt.Errorf("--output %q would be one file for %d workers: put {} where the partition's number goes, as in 'part-{}.csv', or redirect standard output instead", p, count)
	}
	return nil
}

// Check returns why one of count files could not be written, or would replace an input. It
// leaves nothing on the disk.
func (p Pattern) Check(count int, inputs []fs.FileInfo) error {
	names, probed := map[string]string{}, map[string]bool{}
	for index := range count {
		name := p.name(index)
		t, err := locate(name)
		if err == nil && !probed[t.dir] {
			probed[t.dir], err = true, t.probe()
		}
		if err != nil {
			return writeError(name, err)
		}
		if other, taken := names[t.path()]; taken {
			return fmt.Errorf("%s and %s are one file: change --output, so that each worker has its own", other, name)
		}
		names[t.path()] = name
		for _, input := range inputs {
			if t.old != nil && os.SameFile(t.old, input) {
				return fmt.Errorf("%s is also an input, and a run that failed half way would lose its records: give --output another name", name)
			}
		}
	}
	return nil
}

// target is where a name leads.
type target struct {
	dir  string      // the nearest directory that exists, without links
	rest string      // from there
	old  fs.FileInfo // what is there now, or nil
}

func (t target) path() string { return filepath.Join(t.dir, t.rest) }

var errNotRegular = errors.New("it exists, and is not a regular file")

func locate(name string) (t target, err error) {
	switch t.old, err = os.Stat(name); {
	case errors.Is(err, fs.ErrNotExist):
		err = nil
	case err == nil && !t.old.Mode().IsRegular():
		err = errNotRegular
	case err == nil:
		err = unix.Access(name, unix.W_OK)
	}
	if err != nil {
		return t, err
	}
	// The name is not cleaned first, since link/.. is not where it seems. Stat has ruled a loop out.
	for {
		dir, base := filepath.Split(strings.TrimRight(name, "/"))
		if link, err := os.Readlink(dir + base); err == nil {
			if name = link; !filepath.IsAbs(link) {
				name = dir + link
			}
			continue
		}
		t.rest, name = filepath.Join(base, t.rest), dir
		if t.dir, err = filepath.EvalSymlinks(cmp.Or(dir, ".")); !errors.Is(err, fs.ErrNotExist) || dir == "" {
			return t, err
		}
	}
}

// draftName is hidden, so that a glob for the finished files does not match it.
func (t target) draftName() string { return filepath.Join(t.dir, ".shuffled-"+rand.Text()) }

func (t target) create(name string) (*os.File, error) {
	mode := fs.FileMode(0o666)
	if t.old != nil {
		mode = t.old.Mode().Perm()
	}
	file, err := os.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if err == nil && t.old != nil {
		_ = file.Chmod(mode) // undoes the umask; some file systems have no modes
	}
	return file, err
}

func (t target) probe() error {
	file, err := t.create(t.draftName())
	if err != nil {
		return err
	}
	return cmp.Or(file.Close(), os.Remove(file.Name()))
}

// Draft is a file that does not have its name yet. It must be closed.
type Draft struct {
	name   string // as the user would spell it
	path   string
	file   *os.File
	remove func()
}

// Create starts the file of one partition. It gives the draft's path to temporary, which
// returns how to remove it.
func (p Pattern) Create(index int, temporary func(path string) (remove func())) (*Draft, error) {
	d := &Draft{name: p.name(index)}
	t, err := locate(d.name)
	if err != nil {
		return nil, writeError(d.name, err)
	}
	draft := t.draftName()
	d.path, d.remove = t.path(), temporary(draft)
	if d.file, err = t.create(draft); err != nil {
		d.remove()
		return nil, writeError(d.name, err)
	}
	return d, nil
}

func (d *Draft) Write(p []byte) (int, error) {
	n, err := d.file.Write(p)
	return n, writeError(d.name, err)
}

// Publish gives the file its name, in one step, and makes any directories that this needs.
func (d *Draft) Publish(context.Context) error {
	err := d.file.Close()
	if err == nil {
		err = os.MkdirAll(filepath.Dir(d.path), 0o777)
	}
	if err == nil {
		err = os.Rename(d.file.Name(), d.path)
	}
	return writeError(d.name, err)
}

// Close removes the file, unless it is published.
func (d *Draft) Close() {
	d.file.Close()
	d.remove()
}

// writeError speaks of the file that was asked for, and not of its draft.
func writeError(name string, err error) error {
	if err == nil {
		return nil
	}
	fix := "put that right, or change --output"
	if errno, ok := errors.AsType[syscall.Errno](err); ok {
		if err = errno; errno == syscall.ENOSPC || errno == syscall.EDQUOT {
			fix = "free some space, or point --output at another disk"
		}
	}
	return fmt.Errorf("cannot write %s: %w; %s", name, err, fix)
}
