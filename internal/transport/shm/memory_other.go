//go:build !linux

package shm

import (
	"errors"
	"os"
)

// Supported says whether this system can have shared memory at all. This one has no files
// whose size can be sealed.
const Supported = false

func create(string, int, bool) (*os.File, []byte, error) { return nil, nil, errors.ErrUnsupported }
func mapOnce(int) ([]byte, error)                        { return nil, errors.ErrUnsupported }
func mapTwice(int) ([]byte, error)                       { return nil, errors.ErrUnsupported }
func unmap([]byte)                                       {}
func privatize([]byte, func([]byte))                     {}

type watcher struct{}

func (watcher) add(*os.File) (int, error) { return 0, errors.ErrUnsupported }
func (watcher) exists(int) bool           { return false }
func (watcher) close()                    {}
