package input

import (
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"sync/atomic"
)

const stdinPath = "-"

// files opens paths one at a time, reads the open one and counts the bytes.
type files struct {
	paths      []string // not opened yet
	stdin      io.Reader
	name       string // of the current file, for messages
	current    io.ReadCloser
	err        error // that ended the current file; a terminal gives its end of input only once
	readBytes  atomic.Int64
	totalBytes int64 // -1 if unknown
}

func checkFiles(paths []string, stdin io.Reader) (*files, error) {
	if len(paths) == 0 {
		paths = []string{stdinPath}
	}
	if stdin == nil {
		stdin = os.Stdin
	}
	f := &files{paths: slices.Clone(paths), stdin: stdin}
	for _, path := range paths {
		n, err := f.check(path)
		if err != nil {
			return nil, err
		}
		if n < 0 || f.totalBytes < 0 {
			f.totalBytes = -1
		} else {
			f.totalBytes += n
		}
	}
	return f, nil
}

// check returns the size of path, or -1 if it has none.
func (f *files) check(path string) (int64, error) {
	if path == stdinPath {
		if file, ok := f.stdin.(*os.File); ok {
			if info, err := file.Stat(); err == nil && info.Mode().IsRegular() {
				return info.Size(), nil
			}
		}
		return -1, nil
	}
	info, err := os.Stat(path)
	switch {
	case err != nil:
		return 0, fmt.Errorf("cannot read %s: %w", path, errors.Unwrap(err))
	case info.IsDir():
		return 0, fmt.Errorf("cannot read %s: it is a directory; name the files in it", path)
	case !info.Mode().IsRegular():
		return -1, nil // opening a named pipe would wait for its writer, and closing it would break it
	}
	file, err := os.Open(path)
	if err != nil {
		return 0, fmt.Errorf("cannot read %s: %w", path, errors.Unwrap(err))
	}
	return info.Size(), file.Close()
}

// openNext closes the current file and opens the next, or returns io.EOF.
func (f *files) openNext() error {
	if err := f.close(); err != nil {
		return err
	}
	if len(f.paths) == 0 {
		return io.EOF
	}
	path := f.paths[0]
	f.paths, f.err = f.paths[1:], nil
	if path == stdinPath {
		f.name, f.current = "standard input", io.NopCloser(f.stdin)
		return nil
	}
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	f.name, f.current = path, file
	return nil
}

func (f *files) Read(p []byte) (int, error) {
	if f.current == nil {
		return 0, os.ErrClosed
	}
	if f.err != nil {
		return 0, f.err
	}
	n, err := f.current.Read(p)
	f.readBytes.Add(int64(n))
	f.err = err
	return n, err
}

func (f *files) close() error {
	current := f.current
	if current == nil {
		return nil
	}
	f.current = nil
	return current.Close()
}
