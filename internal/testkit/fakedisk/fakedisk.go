// Package fakedisk is a directory in memory that keeps only what [disk.Dir] promises. It can
// fill up, and a power cut tears or loses whatever was not synced. Nothing in it is safe for
// concurrent use.
package fakedisk

import (
	"bytes"
	"io"
	"io/fs"
	"maps"
	"math/rand/v2"
	"slices"
	"syscall"
	"time"

	"github.com/shuffled-dev/shuffled/internal/store/disk"
)

// sectorBytes is the unit in which writes are torn. It is small, since tests' files are.
const sectorBytes = 48

// Op is a kind of call.
type Op string

// The kinds.
const (
	OpOpen    Op = "open" // or list
	OpRead    Op = "read"
	OpWrite   Op = "write" // or truncate
	OpSync    Op = "sync"
	OpName    Op = "name" // create, rename or remove
	OpSyncDir Op = "syncdir"
)

// Disk outlives the processes that mount it.
type Disk struct {
	// CapacityBytes is what its files may hold, or 0 for no limit.
	CapacityBytes int
	// Before, if set, is called before each call. An error fails that.
	Before func(Op) error
	// Ignored is a kind of sync that reports success and does nothing.
	Ignored Op
	// Now gives files their times.
	Now func() time.Time
	// OpenFiles counts those of the present mount.
	OpenFiles int

	names, durable map[string]*inode
	changes        []change // to the names, since they were synced
	mounted        *mount
}

type inode struct {
	data, synced []byte
	time         time.Time
}

// change takes one name away and gives another, in one step. Either may be empty.
type change struct {
	from, to string
	file     *inode
}

func (c change) apply(names map[string]*inode) {
	if delete(names, c.from); c.to != "" {
		names[c.to] = c.file
	}
}

// New returns an empty disk.
func New(now func() time.Time) *Disk {
	return &Disk{Now: now, names: map[string]*inode{}, durable: map[string]*inode{}}
}

// Mount returns the directory, for a new process.
func (d *Disk) Mount() disk.Dir {
	d.mounted, d.OpenFiles = &mount{d}, 0
	return d.mounted
}

// Kill ends the process: its calls fail from now on. What it wrote stays, synced or not.
func (d *Disk) Kill() { d.mounted = nil }

// CutPower is Kill, and keeps only some of what was not synced.
func (d *Disk) CutPower(random *rand.Rand) {
	d.Kill()
	keep := []float64{0, 0.5, 0.95}[random.IntN(3)]
	for _, c := range d.changes {
		if random.Float64() < keep {
			c.apply(d.durable)
		}
	}
	d.names, d.changes = maps.Clone(d.durable), nil
	for _, name := range d.Names() {
		f := d.names[name]
		torn := make([]byte, []int{len(f.synced), len(f.data), len(f.synced) + (len(f.data)-len(f.synced))/2}[random.IntN(3)])
		copy(torn, f.synced)
		for at := 0; at < min(len(torn), len(f.data)); at += sectorBytes {
			if random.Float64() < keep {
				copy(torn[at:], f.data[at:min(at+sectorBytes, len(f.data))])
			}
		}
		f.data, f.synced = torn, bytes.Clone(torn)
	}
}

// Names returns those of all files, sorted.
func (d *Disk) Names() []string { return slices.Sorted(maps.Keys(d.names)) }

// UsedBytes is what they hold.
func (d *Disk) UsedBytes() (n int) {
	for _, f := range d.names {
		n += len(f.data)
	}
	return n
}

// Alter changes a file behind the process's back, for good. A nil result removes it.
func (d *Disk) Alter(name string, alter func(data []byte) []byte) {
	f := d.names[name]
	if data := alter(bytes.Clone(f.data)); data != nil {
		f.data, f.synced = data, bytes.Clone(data)
	} else {
		d.rename(change{from: name})
	}
}

func (d *Disk) rename(c change) {
	c.apply(d.names)
	d.changes = append(d.changes, c)
}

type mount struct{ *Disk }

func (m *mount) begin(op Op) (err error) {
	if m.mounted == m && m.Before != nil {
		err = m.Before(op)
	}
	if m.mounted != m {
		return syscall.EBADF
	}
	return err
}

// find begins a call on a name that must exist.
func (m *mount) find(op Op, name string) (*inode, error) {
	if err := m.begin(op); err != nil {
		return nil, err
	}
	if m.names[name] == nil {
		return nil, fs.ErrNotExist
	}
	return m.names[name], nil
}

func (m *mount) List() (entries []disk.Entry, err error) {
	err = m.begin(OpOpen)
	for _, name := range m.Names() {
		entries = append(entries, disk.Entry{Name: name, Bytes: int64(len(m.names[name].data)), Time: m.names[name].time})
	}
	return entries, err
}

func (m *mount) Create(name string) (disk.File, error) {
	if err := m.begin(OpName); err != nil {
		return nil, err
	}
	if m.names[name] == nil {
		if m.CapacityBytes > 0 && m.UsedBytes() >= m.CapacityBytes {
			return nil, syscall.ENOSPC
		}
		m.rename(change{to: name, file: &inode{time: m.Now()}})
	}
	m.OpenFiles++
	return file{m, m.names[name]}, nil
}

func (m *mount) Open(name string) (disk.File, error) {
	f, err := m.find(OpOpen, name)
	if err != nil {
		return nil, err
	}
	m.OpenFiles++
	return file{m, f}, nil
}

func (m *mount) Rename(from, to string) error {
	f, err := m.find(OpName, from)
	if err == nil {
		m.rename(change{from, to, f})
	}
	return err
}

func (m *mount) Remove(name string) error { return m.Rename(name, "") }

func (m *mount) Touch(name string, at time.Time) error {
	f, err := m.find(OpWrite, name)
	if err == nil {
		f.time = at
	}
	return err
}

func (m *mount) Sync() error {
	err := m.begin(OpSyncDir)
	if err == nil && m.Ignored != OpSyncDir {
		m.durable, m.changes = maps.Clone(m.names), nil
	}
	return err
}

func (m *mount) Close() error { return nil }

type file struct {
	on *mount
	*inode
}

func (f file) ReadAt(b []byte, offset int64) (int, error) {
	if err := f.on.begin(OpRead); err != nil {
		return 0, err
	}
	n := copy(b, f.data[min(int(offset), len(f.data)):])
	if n < len(b) {
		return n, io.EOF
	}
	return n, nil
}

func (f file) WriteAt(b []byte, offset int64) (n int, err error) {
	if err := f.on.begin(OpWrite); err != nil {
		return 0, err
	}
	end := int(offset) + len(b)
	if most := len(f.data) + max(0, f.on.CapacityBytes-f.on.UsedBytes()); f.on.CapacityBytes > 0 && end > most {
		end, err = most, syscall.ENOSPC
	}
	f.resize(max(end, len(f.data)))
	return copy(f.data[min(int(offset), end):end], b), err
}

func (f file) resize(size int) {
	f.data, f.time = append(f.data, make([]byte, max(0, size-len(f.data)))...)[:size], f.on.Now()
}

func (f file) Truncate(size int64) error {
	err := f.on.begin(OpWrite)
	if err == nil {
		f.resize(int(size))
	}
	return err
}

func (f file) Sync() error {
	err := f.on.begin(OpSync)
	if err == nil && f.on.Ignored != OpSync {
		f.synced = bytes.Clone(f.data)
	}
	return err
}

func (f file) Size() (int64, error) { return int64(len(f.data)), nil }
func (f file) WriteBack(_, _ int64) {}
func (f file) Prefetch(_, _ int64)  {}

func (f file) Close() error {
	if f.on.mounted == f.on {
		f.on.OpenFiles--
	}
	return nil
}
