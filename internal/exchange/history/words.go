// Package history is what a daemon remembers about the past: when the clients of a run
// were alive, how runs ended, and the last word that it said to clients. All of it is
// bounded, and the oldest is forgotten first.
package history

import (
	"github.com/shuffled-dev/shuffled/frame"
	"github.com/shuffled-dev/shuffled/internal/ring"
)

const (
	wordsBytes = 512 << 10 // about 10,000 clients
	entryBytes = 48
)

// LastWords remembers why clients must not come back, so that one that missed its Close
// hears it when it connects again. The zero value is ready.
type LastWords struct {
	words  map[uint64]*frame.Error
	order  ring.Queue[entry]
	latest *frame.Error
	bytes  int
}

type entry struct {
	incarnation uint64
	bytes       int
}

// Find returns the last word for an incarnation, or nil.
func (w *LastWords) Find(incarnation uint64) *frame.Error { return w.words[incarnation] }

// Add records word, unless the incarnation has had its last word already.
func (w *LastWords) Add(incarnation uint64, word *frame.Error) {
	if w.words[incarnation] != nil {
		return
	}
	if w.words == nil {
		w.words = map[uint64]*frame.Error{}
	}
	e := entry{incarnation, entryBytes}
	if word != w.latest && word.Code != frame.CodeFinished { // the clients of a run share one
		e.bytes += entryBytes + len(word.Message)
	}
	w.words[incarnation], w.latest = word, word
	w.order.Push(e)
	for w.bytes += e.bytes; w.bytes > wordsBytes; {
		oldest := w.order.Pop()
		w.bytes -= oldest.bytes
		delete(w.words, oldest.incarnation)
	}
}
