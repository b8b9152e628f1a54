package disk

import "golang.org/x/sys/unix"

func (f osFile) WriteBack(offset, bytes int64) {
	_ = unix.SyncFileRange(int(f.Fd()), offset, bytes, unix.SYNC_FILE_RANGE_WRITE)
}

func (f osFile) Prefetch(offset, bytes int64) {
	_ = unix.Fadvise(int(f.Fd()), offset, bytes, unix.FADV_WILLNEED)
}
