// Package disk is all that the store asks of a file system: one flat directory. The
// simulator has a twin of it in memory.
package disk

import (
	"io"
	"time"
)

// Dir is a directory that this process has to itself. It is safe for concurrent use, and any
// call may block. A name that does not exist gives fs.ErrNotExist.
//
// After a power cut, a file holds what it held at its last Sync, and the directory what it
// held at its own. Of later changes, any may have been kept, in whole or in part.
type Dir interface {
	// List returns the regular files.
	List() ([]Entry, error)
	// Create opens a file for reading and writing, and makes it if there is none.
	Create(name string) (File, error)
	// Open opens a file for reading.
	Open(name string) (File, error)
	Rename(from, to string) error
	Remove(name string) error
	// Touch sets a file's time.
	Touch(name string, at time.Time) error
	Sync() error
	// Close lets another process have the directory.
	Close() error
}

// Entry is a file in a directory.
type Entry struct {
	Name  string
	Bytes int64
	Time  time.Time // when it was last written or touched
}

// File is an open file. It belongs to one goroutine at a time.
type File interface {
	io.ReaderAt
	io.WriterAt
	io.Closer
	Size() (int64, error)
	Truncate(size int64) error
	Sync() error
	// WriteBack and Prefetch are hints, that a range should start on its way to the disk, or
	// from it.
	WriteBack(offset, bytes int64)
	Prefetch(offset, bytes int64)
}
