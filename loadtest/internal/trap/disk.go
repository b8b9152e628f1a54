package trap

import (
	"strings"

	"github.com/shuffled-dev/shuffled/frame"
	"github.com/shuffled-dev/shuffled/internal/store/disk"
	"github.com/shuffled-dev/shuffled/internal/store/format"
	"github.com/shuffled-dev/shuffled/internal/wire"
)

// Wrap returns d, with a step before or after each call that matters.
func (t *Trap) Wrap(d disk.Dir) disk.Dir { return dir{d, t} }

type dir struct {
	disk.Dir
	trap *Trap
}

func is(name string, k format.Kind) bool { return strings.HasSuffix(name, "."+string(k)) }

func (d dir) Create(name string) (disk.File, error) {
	switch {
	case is(name, format.Witness):
		d.trap.pass(noWitness)
		defer d.trap.pass(directoryUnsynced)
	case is(name, format.Tombstone):
		d.trap.pass(noTombstone)
		defer d.trap.pass(tombstoneUnsynced)
	}
	f, err := d.Dir.Create(name)
	if err != nil || !is(name, format.Part) {
		return f, err
	}
	if size, _ := f.Size(); size == 0 { // the store meets any error next
		d.trap.pass(fileEmpty)
	}
	return &part{File: f, trap: d.trap}, nil
}

func (d dir) Open(name string) (disk.File, error) {
	d.trap.pass(opening)
	f, err := d.Dir.Open(name)
	if err != nil {
		return nil, err
	}
	return data{f, d.trap}, nil
}

func (d dir) Rename(from, to string) error {
	d.trap.pass(notRenamed)
	return d.Dir.Rename(from, to)
}

// Sync ends a commit. It is part of a deletion too, but nobody then waits for that step.
func (d dir) Sync() error {
	defer d.trap.pass(notAnswered)
	return d.Dir.Sync()
}

func (d dir) Remove(name string) error {
	if is(name, format.Tombstone) {
		d.trap.pass(tombstoneLeft)
	} else {
		defer d.trap.pass(someRemoved)
	}
	return d.Dir.Remove(name)
}

// part is an unfinished attempt's file. What a write holds follows from where it goes.
type part struct {
	disk.File
	trap *Trap
	end  int64
	// whole says that the file ends with a whole region. The next one leaves a gap for its index,
	// and the totals do not.
	whole bool
}

func (p *part) Truncate(size int64) error {
	p.end, p.whole = size, true
	return p.File.Truncate(size)
}

func (p *part) WriteAt(b []byte, offset int64) (int, error) {
	step := blocksTorn
	switch {
	case offset == 0:
		step = headerTorn
	case offset < p.end && len(b) > frame.HeaderBytes:
		step = indexTorn
	case offset == p.end && p.whole:
		step = trailerTorn
	}
	p.end, p.whole = max(p.end, offset+int64(len(b))), step == indexTorn
	p.trap.passAfter(step, func() { _, _ = p.File.WriteAt(b[:len(b)/2], offset) })
	return p.File.WriteAt(b, offset)
}

func (p *part) Sync() error {
	p.trap.pass(fileUnsynced)
	return p.File.Sync()
}

// data is a committed attempt's file.
type data struct {
	disk.File
	trap *Trap
}

func (d data) ReadAt(b []byte, offset int64) (int, error) {
	if len(b) > frame.HeaderBytes+wire.BlockHeaderBytes {
		d.trap.pass(sending)
	} else {
		d.trap.pass(readingIndex)
	}
	return d.File.ReadAt(b, offset)
}

// Fd is called before each sendfile.
func (d data) Fd() uintptr {
	d.trap.pass(sending)
	return d.File.(interface{ Fd() uintptr }).Fd()
}
