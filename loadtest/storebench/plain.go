package main

import (
	"cmp"
	"context"
	"crypto/rand"
	"os"
	"path/filepath"
	"time"

	"github.com/shuffled-dev/shuffled/loadtest/internal/datadir"
)

// plainFile writes one file from start to end and syncs it, drops it from the cache, and reads it
// back. It returns both rates, in bytes a second.
func plainFile(ctx context.Context, parent string, bytes int64) (write, read float64, err error) {
	dir, err := os.MkdirTemp(parent, "storebench")
	if err != nil {
		return 0, 0, err
	}
	defer os.RemoveAll(dir)
	f, err := os.Create(filepath.Join(dir, "plain"))
	if err != nil {
		return 0, 0, err
	}
	defer f.Close()
	block := make([]byte, 1<<20)
	rand.Read(block)
	pass := func(move func([]byte, int64) (int, error), finish func() error) (float64, error) {
		start := time.Now()
		for at := int64(0); at < bytes; at += int64(len(block)) {
			if _, err := move(block[:min(int64(len(block)), bytes-at)], at); cmp.Or(err, ctx.Err()) != nil {
				return 0, cmp.Or(err, ctx.Err())
			}
		}
		err := finish()
		return float64(bytes) / time.Since(start).Seconds(), err
	}
	if write, err = pass(f.WriteAt, f.Sync); err != nil {
		return 0, 0, err
	}
	if err := datadir.Evict(dir); err != nil {
		return 0, 0, err
	}
	read, err = pass(f.ReadAt, func() error { return nil })
	return write, read, err
}
