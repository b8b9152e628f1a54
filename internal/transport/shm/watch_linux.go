package shm

import (
	"encoding/binary"
	"fmt"
	"os"

	"golang.org/x/sys/unix"
)

// watcher knows whether files that have no name still exist, without keeping them.
type watcher struct {
	inotify int
	watched map[int]bool // nil until the first file, since the system allows a user few instances
}

func (w *watcher) add(f *os.File) (watch int, err error) {
	if w.watched == nil {
		if w.inotify, err = unix.InotifyInit1(unix.IN_CLOEXEC | unix.IN_NONBLOCK); err != nil {
			return 0, fmt.Errorf("inotify_init (see fs.inotify.max_user_instances): %w", err)
		}
		w.watched = map[int]bool{}
	}
	if watch, err = unix.InotifyAddWatch(w.inotify, fmt.Sprint("/proc/self/fd/", f.Fd()), unix.IN_DELETE_SELF); err != nil {
		return 0, fmt.Errorf("inotify_add_watch (see /proc and fs.inotify.max_user_watches): %w", err)
	}
	w.watched[watch] = true
	return watch, nil
}

func (w *watcher) exists(watch int) bool {
	var events [64 * unix.SizeofInotifyEvent]byte // each starts with its watch, and has no name
	for w.watched[watch] {
		n, err := unix.Read(w.inotify, events[:])
		if err != nil {
			return true
		}
		for at := 0; at < n; at += unix.SizeofInotifyEvent {
			delete(w.watched, int(int32(binary.NativeEndian.Uint32(events[at:]))))
		}
	}
	return false
}

func (w *watcher) close() {
	if w.watched != nil {
		unix.Close(w.inotify)
		w.watched = nil
	}
}
