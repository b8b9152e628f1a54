// Package output writes lines so that a process which exits in the middle of a write leaves
// only whole ones, or knows that it may not have.
package output

import (
	"bytes"
	"io/fs"
	"os"
	"sync"
)

// Lines writes to a file. To a pipe it writes whole lines in pieces that the system takes
// entirely or not at all: what fits in an empty pipe, or else up to PIPE_BUF bytes. Only a
// longer line can then be torn, unless another process fills the pipe between look and write.
//
// One goroutine may write at a time, and any may call Abandon.
type Lines struct {
	file   *os.File
	isPipe bool

	mu        sync.Mutex
	midLine   bool // the file ends in part of a line
	mayTear   bool // a write is under way that may leave it so
	abandoned bool
}

// NewLines returns a writer to file.
func NewLines(file *os.File) *Lines {
	info, err := file.Stat()
	return &Lines{file: file, isPipe: err == nil && info.Mode()&fs.ModeNamedPipe != 0}
}

func (l *Lines) Write(text []byte) (written int, err error) {
	for written < len(text) {
		piece, atomic := l.nextPiece(text[written:])
		endsLine := piece[len(piece)-1] == '\n'
		if !l.begin(atomic && endsLine) {
			return written, os.ErrClosed
		}
		n, err := l.file.Write(piece)
		written += n
		l.end(piece[:n])
		if err != nil {
			return written, err
		}
	}
	return written, nil
}

func (l *Lines) nextPiece(text []byte) (piece []byte, atomic bool) {
	if !l.isPipe {
		return text, false
	}
	room := atomicBytes
	if len(text) > room {
		room = max(room, roomIfEmpty(l.file))
	}
	if len(text) <= room {
		return text, true
	}
	if end := bytes.LastIndexByte(text[:room], '\n'); end >= 0 {
		return text[:end+1], true
	}
	if end := bytes.IndexByte(text, '\n'); end >= 0 {
		return text[:end+1], false
	}
	return text, false
}

// begin reports whether a write may start.
func (l *Lines) begin(whole bool) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.mayTear = !whole
	return !l.abandoned
}

func (l *Lines) end(written []byte) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.mayTear = false; len(written) > 0 {
		l.midLine = written[len(written)-1] != '\n'
	}
}

// Abandon makes later writes fail, and reports whether the last line may stay torn.
func (l *Lines) Abandon() (torn bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.abandoned = true
	return l.midLine || l.mayTear
}
