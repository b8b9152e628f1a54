package server

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/shuffled-dev/shuffled/client"
	"github.com/shuffled-dev/shuffled/internal/store/disk"
	"github.com/shuffled-dev/shuffled/internal/store/format"
)

// hookedDir is a real directory that calls before ahead of each read, write and sync of a file.
type hookedDir struct {
	disk.Dir
	before func(writing bool) error
}

type hookedFile struct {
	disk.File
	before func(writing bool) error
}

// hookDisks applies to the daemons of a test that is not parallel.
func hookDisks(t *testing.T, before func(writing bool) error) {
	plain := disk.Wrap
	disk.Wrap = func(d disk.Dir) disk.Dir { return hookedDir{d, before} }
	t.Cleanup(func() { disk.Wrap = plain })
}

func (d hookedDir) Create(name string) (disk.File, error) {
	f, err := d.Dir.Create(name)
	return hookedFile{f, d.before}, err
}

func (d hookedDir) Open(name string) (disk.File, error) {
	f, err := d.Dir.Open(name)
	return hookedFile{f, d.before}, err
}

func (f hookedFile) ReadAt(b []byte, at int64) (int, error) {
	if err := f.before(false); err != nil {
		return 0, err
	}
	return f.File.ReadAt(b, at)
}

func (f hookedFile) WriteAt(b []byte, at int64) (int, error) {
	if err := f.before(true); err != nil {
		return 0, err
	}
	return f.File.WriteAt(b, at)
}

func (f hookedFile) Sync() error { return errors.Join(f.before(true), f.File.Sync()) }

func TestADiskThatHangsStallsNoExchangeInMemory(t *testing.T) {
	var gate sync.RWMutex
	var stuck atomic.Int64
	hookDisks(t, func(bool) error {
		stuck.Add(1)
		gate.RLock()
		defer gate.RUnlock()
		stuck.Add(-1)
		return nil
	})
	d, slow := newDepot(t, Config{Loops: 1, Admin: "127.0.0.1:0"}), newJob(t)
	brief := client.Options{Timeout: 500 * time.Millisecond, Grace: time.Second}
	ok(t, storeNumbered(t, storing(d.addr, 0, 1, 1), 0, 1000, 100))
	gate.Lock()
	release := sync.OnceFunc(gate.Unlock)
	defer release()
	slow.consume(newConsumer(t, client.ConsumerConfig{Options: brief}, d.addr))
	c := storing(d.addr, 0, 1, 1)
	c.Exchange, c.Options = "written", brief
	slow.produce(newProducer(t, c), 0, 20000, 1000)
	until(t, "a writer and a reader wait for the disk", func() bool { return stuck.Load() == 2 })

	for start := time.Now(); time.Since(start) < brief.Grace+brief.Timeout; { // nor may those two give up meanwhile
		j, run := newJob(t), withNewID()
		j.produce(newProducer(t, client.ProducerConfig{Addr: d.addr, Consumers: 1, Options: run}), 0, 20000, 100)
		j.consume(newConsumer(t, client.ConsumerConfig{Options: run}, d.addr))
		j.wantClean(20000)
	}
	if shot, err := d.snapshot(); err != nil || len(shot.Store.Runs) != 2 || stuck.Load() < 2 {
		t.Fatalf("the status gave %+v and %v, with %d calls stuck", shot.Store, err, stuck.Load())
	}
	release()
	slow.wantClean(1000)
}

func TestASlowReaderOfAStoredExchangeIsNotDropped(t *testing.T) {
	t.Parallel()
	d, ctx := newDepot(t, Config{}), testContext(t)
	ok(t, storeNumbered(t, storing(d.addr, 0, 1, 1), 0, 30000, 1000))
	brief := client.Options{BufferBytes: 64 << 10, Timeout: 500 * time.Millisecond, Grace: time.Second}
	consumer, read := newConsumer(t, client.ConsumerConfig{Options: brief}, d.addr), &tally{}
	_, err := consumer.Next(ctx)
	ok(t, err)
	<-time.After(brief.Grace + brief.Timeout) // the pause is the input
	if ok(t, read.drain(ctx, consumer)); read.count != 30000-1 {
		t.Errorf("read %d records", read.count)
	}
}

// checkFullDisk fills a daemon's disk after it has stored one small run.
func checkFullDisk(t *testing.T, d *depot, fill func(), words ...string) {
	small, large := storing(d.addr, 0, 1, 1), storing(d.addr, 0, 1, 1)
	large.Exchange = "large"
	ok(t, storeNumbered(t, small, 0, 1000, 100))
	fill()
	wantError(t, storeNumbered(t, large, 0, 20000, 1000), client.ErrDiskFull, words...)
	if files := d.files("*"); len(files) != 2 {
		t.Errorf("the failed attempt left files: %v", files)
	}
	wantNumbers(t, 1000, client.ConsumerConfig{}, d.addr)
	ok(t, cancelAt(t, withoutID(), d.addr))
	d.wantEmpty()
}

func TestTheQuotaFailsOnlyTheWriterThatPassesIt(t *testing.T) {
	t.Parallel()
	checkFullDisk(t, newDepot(t, Config{DiskBytes: 1 << 20}), func() {}, "more bytes", "1048576", "raise the daemon's --disk")
}

func TestAFullDiskFailsOnlyTheWriter(t *testing.T) {
	var full atomic.Bool
	hookDisks(t, func(writing bool) error {
		if writing && full.Load() {
			return syscall.ENOSPC
		}
		return nil
	})
	checkFullDisk(t, newDepot(t, Config{}), func() { full.Store(true) }, "no space left", "bytes", "--data-dir")
}

func TestABadFileNamesTheProducerToRunAgain(t *testing.T) {
	t.Parallel()
	const each = 2000
	flip := func(at func(size int) int) func([]byte) []byte {
		return func(b []byte) []byte { b[at(len(b))] ^= 4; return b }
	}
	for name, c := range map[string]struct {
		alter        func([]byte) []byte
		words        string
		needsRestart bool // a running daemon has no more use for that part of the file
	}{
		"a flipped bit":        {alter: flip(func(size int) int { return size / 2 }), words: "fails its checksum"},
		"a flipped header bit": {flip(func(int) int { return 20 }), "its header fails its check", true},
		"a truncated file":     {alter: func(b []byte) []byte { return b[:len(b)/2] }, words: "truncated"},
		"an emptied file":      {alter: func(b []byte) []byte { return b[:0] }, words: "truncated"},
		"a missing file":       {alter: func([]byte) []byte { return nil }, words: "is missing"},
		"a later version":      {func(b []byte) []byte { b[8] = format.Version + 1; return b }, "Upgrade the daemon", true},
	} {
		for _, restart := range slices.Compact([]bool{c.needsRestart, true}) {
			t.Log(name, restart)
			d, all := newDepot(t, Config{}), client.ConsumerConfig{LastIndex: 1}
			other := storing(d.addr, 0, 1, 1)
			other.Exchange = "other"
			ok(t, errors.Join(storeNumbered(t, storing(d.addr, 0, 2, 2), 0, each, 100), storeNumbered(t, storing(d.addr, 1, 2, 2), each, 2*each, 100), storeNumbered(t, other, 0, 10, 8)))
			alterFile(t, d.files("*-1-????????????????.data")[0], c.alter)
			if restart {
				d.restart()
			}
			_, err := readNumbers(t, all, d.addr) // which checks each record that it does get
			wantError(t, err, client.ErrDamaged, "producer 1", c.words, "that producer again")
			wantNumbers(t, 10, client.ConsumerConfig{Exchange: "other"}, d.addr)

			d.restart() // and so forgets what it found
			ok(t, storeNumbered(t, storing(d.addr, 1, 2, 2), each, 2*each, 100))
			wantNumbers(t, 2*each, all, d.addr)
			until(t, "the bad file is gone", func() bool { return len(d.files("*")) == 6 })
		}
	}
}

func alterFile(t *testing.T, path string, alter func([]byte) []byte) {
	b, err := os.ReadFile(path)
	if ok(t, err); alter(slices.Clone(b)) == nil {
		ok(t, os.Remove(path))
	} else {
		ok(t, os.WriteFile(path, alter(b), 0o600))
	}
}

func TestASoundCopyAtAnotherDaemonIsRead(t *testing.T) {
	t.Parallel()
	a, b := newDepot(t, Config{}), newDepot(t, Config{})
	ok(t, errors.Join(storeNumbered(t, storing(a.addr, 0, 1, 1), 0, 100, 8), storeNumbered(t, storing(b.addr, 0, 1, 1), 0, 100, 8)))
	ok(t, os.Remove(a.files("*.data")[0]))
	wantNumbers(t, 100, client.ConsumerConfig{}, a.addr, b.addr)
	a.restart() // which cannot even tell the run's name
	_, err := readNumbers(t, client.ConsumerConfig{}, a.addr)
	wantError(t, err, client.ErrDamaged, "producer 0", "is missing")
}

func TestADirectoryServesOneDaemonAtATime(t *testing.T) {
	t.Parallel()
	d := newDepot(t, Config{})
	file := filepath.Join(t.TempDir(), "file")
	ok(t, os.WriteFile(file, nil, 0o600))
	for words, c := range map[string]Config{"another daemon is using": {DataDir: d.dir}, "not a directory": {DataDir: file}, "give one with": {DiskBytes: 1}} {
		c.Listen = []string{"127.0.0.1:0"}
		_, err := Start(c)
		if err == nil {
			t.Fatalf("%+v was accepted", c)
		}
		wantError(t, err, err, words, "--data-dir")
	}
	ok(t, storeNumbered(t, storing(d.addr, 0, 1, 1), 0, 10, 8))
}

func TestANameIsNeverAPath(t *testing.T) {
	t.Parallel()
	d := newDepot(t, Config{})
	for _, name := range []string{"../x", "/x", "a/../../x"} {
		byName, byRun := storing(d.addr, 0, 1, 1), storing(d.addr, 0, 1, 1)
		byName.Exchange, byRun.Run = name, name
		wantError(t, storeNumbered(t, byName, 0, 10, 8), client.ErrInvalid, name, "path")
		wantError(t, storeNumbered(t, byRun, 0, 10, 8), client.ErrInvalid, name, "path")
	}
	for _, name := range []string{"a/../x", "a/b", ".", "nul\x00"} {
		c := storing(d.addr, 0, 1, 1)
		c.Exchange, c.Run = name, name
		ok(t, storeNumbered(t, c, 0, 10, 8))
		d.restart()
		wantNumbers(t, 10, client.ConsumerConfig{Exchange: name, Options: c.Options}, d.addr)
	}
	if inside, beside := d.files("*"), d.files("../*"); len(inside) != 8 || len(beside) != 1 {
		t.Errorf("the directory holds %v, and its parent %v", inside, beside)
	}
}

func TestADaemonThatCannotStoreSaysWhy(t *testing.T) {
	t.Parallel()
	for addr, words := range map[string]string{newDaemon(t, Config{}).Addr(): "start it with --data-dir", newOlderDaemon(t): "too old for stored exchanges"} {
		wantError(t, storeNumbered(t, storing(addr, 0, 1, 1), 0, 10, 8), client.ErrUnsupported, addr, words)
		_, err := readNumbers(t, client.ConsumerConfig{LastIndex: 1}, addr)
		wantError(t, err, client.ErrUnsupported, addr, words)
	}
}
