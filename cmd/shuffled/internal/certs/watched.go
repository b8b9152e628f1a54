package certs

import (
	"bytes"
	"os"
	"slices"
	"sync"
)

// watched is a value that is parsed from files, and again when their contents change.
type watched[T any] struct {
	paths []string
	parse func(contents [][]byte) (T, error)
	warn  func(error)

	mu       sync.Mutex
	contents [][]byte // what value was parsed from
	value    T
	problem  string // the last one reported
}

func watch[T any](warn func(error), paths []string, parse func([][]byte) (T, error)) (*watched[T], error) {
	w := &watched[T]{paths: paths, parse: parse, warn: warn}
	return w, w.load()
}

// get returns the current value, or the last good one.
func (w *watched[T]) get() T {
	w.mu.Lock()
	defer w.mu.Unlock()
	if err := w.load(); err == nil {
		w.problem = ""
	} else if err.Error() != w.problem {
		w.problem = err.Error()
		w.warn(err)
	}
	return w.value
}

func (w *watched[T]) load() (err error) {
	contents := make([][]byte, len(w.paths))
	for i, path := range w.paths {
		if contents[i], err = os.ReadFile(path); err != nil {
			return err
		}
	}
	if slices.EqualFunc(contents, w.contents, bytes.Equal) {
		return nil
	}
	value, err := w.parse(contents)
	if err == nil {
		w.contents, w.value = contents, value
	}
	return err
}
