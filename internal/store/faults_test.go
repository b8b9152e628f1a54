package store

import (
	"bytes"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/shuffled-dev/shuffled/frame"
	"github.com/shuffled-dev/shuffled/internal/store/disk"
	"github.com/shuffled-dev/shuffled/internal/testkit/check"
	"github.com/shuffled-dev/shuffled/internal/wire"
)

// B and C each agree with A, and not with each other.
func TestARestartKeepsEverySpellingOfAHeaderThatWasAdmitted(t *testing.T) {
	r := newRig(t)
	for i, schema := range []string{"id,name", "id,name", "ID, Name"} {
		hello := r.hello(wire.StoreHello{Producer: uint64(i)})
		hello.Declaration.Schema, hello.Declaration.CSVHeader = schema, i != 1
		check.Lines(t, r.write(hello, records(0, "0a"), end(1)), "finished*")
	}
	r.restart()
	check.Lines(t, r.reader().ask(wire.TypeList, nil), "declaration", "attempt 2 1 <nil>", "attempt 1 1 <nil>", "attempt 0 1 <nil>", "listed")
}

// A client refuses such a block and asks again, so a daemon that found nothing wrong would keep it asking.
func TestASoundBlockInAnotherChannelsPlaceIsDamage(t *testing.T) {
	block := func(channel int, value string) []byte {
		return frame.Append(nil, frame.TypeData, wire.Block{Channel: channel, Count: 1, Incarnation: 1, Body: frame.AppendRecord(nil, nil, []byte(value))})
	}
	for _, channels := range [][2]int{{0, 0}, {0, 1}, {0, 3}} {
		r := newRig(t)
		r.commit(0, "0a", "1b", "2c")
		r.disk.Alter(r.disk.Names()[0], func(b []byte) []byte { return bytes.Replace(b, block(0, "0a"), block(2, "2c"), 1) })
		check.Lines(t, r.reader().read(channels[0], channels[1], of(0)), "outcome 0 0 damaged data*")
	}
}

// lateDir reports a failed write only when the file is closed, and only once, as NFS does.
type lateDir struct{ disk.Dir }

type lateFile struct{ disk.File }

func (d lateDir) Create(name string) (disk.File, error) {
	f, err := d.Dir.Create(name)
	return lateFile{f}, err
}

func (f lateFile) Close() error {
	f.File.Close()
	return syscall.EDQUOT
}

func TestAWriteThatFailsAtCloseFailsTheAttempt(t *testing.T) {
	r := newRig(t)
	sound, hello := r.Dir, r.hello(wire.StoreHello{})
	r.Dir = lateDir{sound}
	r.write(hello, records(0, "0a"))
	r.Dir, hello.Resume, hello.Sent = sound, true, 2
	check.Lines(t, r.write(hello, end(1)), "disk full*")
	check.Lines(t, r.disk.Names())
}

// Such a writer may not read until its End, and both ends would wait for ever once the socket was full.
func TestAWriterWithoutAWindowIsSentNothingUnasked(t *testing.T) {
	r, c := newRig(t), &transcript{}
	w, _ := r.NewWriter(r.now, r.hello(wire.StoreHello{}), c, 0)
	defer w.Close(r.now)
	check.Equal(t, w.Start(), nil)
	for seq := range uint64(2 * maxRegionBatches) {
		check.Equal(t, w.Receive(frame.TypeBatch, records(seq, "0a")), nil)
	}
	check.Lines(t, c.lines)
	check.Equal(t, w.Receive(frame.TypeWaiting, nil), nil)
	check.Lines(t, c.lines, "confirmed")
}

func TestAStoreKeepsToTheDirectoryThatItLocked(t *testing.T) {
	r, parent := newRig(t), t.TempDir()
	t.Chdir(parent)
	dir, err := disk.Open("new/data")
	check.Equal(t, err, nil)
	r.restartOn(dir)
	defer r.Close()
	r.commit(0, "0a")

	// The path now leads to a copy, which another daemon is free to lock.
	check.Equal(t, os.Rename("new/data", "moved"), nil)
	check.Equal(t, os.CopyFS("new/data", os.DirFS("moved")), nil)
	r.commit(1, "0b")
	t.Chdir(t.TempDir())
	check.Lines(t, r.reader().read(0, 0, of(0), of(1)), "block 0/0*", "outcome 0 1 <nil>", "block 1/0*", "outcome 1 1 <nil>")
	t.Chdir(parent)
	check.Prints(t, r.Cancel("shuffle", "app", "me"), "finished*")
	r.Sweep()
	for path, want := range map[string]int{"moved/*": 0, "new/data/*": 2} {
		files, _ := filepath.Glob(path)
		check.Equal(t, len(files), want)
	}
}
