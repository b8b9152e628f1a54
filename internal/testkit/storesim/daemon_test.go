package storesim

import (
	"errors"
	"io"
	"slices"
	"syscall"
	"time"

	"github.com/shuffled-dev/shuffled/frame"
	"github.com/shuffled-dev/shuffled/internal/exchange/budget"
	"github.com/shuffled-dev/shuffled/internal/store"
	"github.com/shuffled-dev/shuffled/internal/store/disk"
	"github.com/shuffled-dev/shuffled/internal/testkit/fakedisk"
	"github.com/shuffled-dev/shuffled/internal/wire"
)

const keep = 24 * time.Hour

// daemon is one address and one disk, across restarts.
type daemon struct {
	w          *world
	number     int
	disk       *fakedisk.Disk
	limitBytes int64
	store      *store.Store // nil until it has started
	dead       bool         // killed, and its calls may still be unwinding
	conns      []*conn
	ticking    bool
}

func (d *daemon) up() bool { return d.store != nil && !d.dead }

// beforeDisk is where a call can be overtaken by others, fail, or be the last.
func (d *daemon) beforeDisk(op fakedisk.Op) error {
	w := d.w
	if used := d.disk.UsedBytes(); d.limitBytes > 0 && int64(used) > d.limitBytes {
		w.failf("the directory holds %d bytes, limit %d", used, d.limitBytes)
	}
	rate := 0.004
	if op != fakedisk.OpRead && op != fakedisk.OpWrite { // the steps of a commit or a deletion are few
		rate = 0.04
	}
	if d.store != nil && w.depth < 3 && w.random.Float64() < 6*rate {
		for range w.random.IntN(30) {
			w.step()
		}
	}
	switch {
	case w.strikes(faultKill|faultPower, rate/2):
		d.crash()
	case !w.strikes(faultDiskError, rate):
	case op == fakedisk.OpOpen || op == fakedisk.OpRead:
		return syscall.EMFILE
	default:
		return syscall.EIO
	}
	return nil
}

func (d *daemon) crash() {
	w := d.w
	if d.dead = true; w.faults&faultPower != 0 && w.random.IntN(2) == 0 {
		d.cutPower()
	} else {
		w.note("daemon killed")
		d.disk.Kill()
	}
	for _, c := range d.conns {
		c.cut()
	}
}

func (d *daemon) cutPower() {
	d.w.note("power cut")
	d.dead = true
	d.disk.CutPower(d.w.random)
	d.w.ledger.powerCut(d)
}

// stop frees what a process had. No call of it may be under way.
func (d *daemon) stop() {
	d.disk.Kill()
	for len(d.conns) > 0 {
		d.conns[0].cut()
		d.conns[0].end(nil)
	}
	if d.store != nil {
		d.store.Close()
	}
	d.store, d.dead = nil, false
}

func (d *daemon) start() {
	w := d.w
	d.stop()
	d.store, _ = store.Open(w.now, store.Config{ // if the disk fails it, it is tried again
		Dir: d.disk.Mount(), LimitBytes: d.limitBytes, Keep: keep, Sorters: 1, DaemonID: 1, Pool: w.pool, Demand: new(budget.Demand),
	})
}

func (d *daemon) tick() {
	if d.up() && !d.ticking {
		d.ticking = true
		d.store.Tick(d.w.now)
		d.ticking = false
	}
}

// conn is one connection, and what the transport does at the daemon's end of it.
type conn struct {
	daemon             *daemon
	toDaemon, toClient []byte
	clientGone, ended  bool
	word               *frame.Error

	writer        *store.Writer
	reader        *store.Reader
	started, busy bool
}

// accept answers a Hello frame.
func (d *daemon) accept(greeting []byte) *conn {
	c := &conn{daemon: d}
	hello, _ := wire.ParseHello(greeting[frame.HeaderBytes:])
	var refusal *frame.Error
	if hello.Consumer {
		c.reader, refusal = d.store.NewReader(d.w.now, hello, c, 0)
	} else {
		c.writer, refusal = d.store.NewWriter(d.w.now, hello, c, 0)
	}
	switch {
	case refusal != nil:
		c.end(refusal)
		return c
	case hello.Consumer:
		c.toClient = c.reader.Welcome()
	default:
		c.toClient = c.writer.Welcome()
	}
	d.conns = append(d.conns, c)
	return c
}

func (c *conn) Write(frames []byte) error {
	if c.ended {
		return io.ErrClosedPipe
	}
	c.toClient = append(c.toClient, frames...)
	return nil
}

func (c *conn) SendFile(from disk.File, offset, bytes int64) error {
	b := make([]byte, bytes)
	n, err := from.ReadAt(b, offset)
	return errors.Join(c.Write(b[:n]), err)
}

func (c *conn) Wake() {}

func (c *conn) Interrupt(word *frame.Error) {
	if c.word == nil {
		c.word = word
	}
}

// cut loses part of what is on its way to the client. The daemon finds out when it writes, or
// has read the rest.
func (c *conn) cut() {
	if !c.ended {
		c.toClient = c.toClient[:c.daemon.w.random.IntN(len(c.toClient)+1)]
	}
	c.ended, c.clientGone = true, true
}

func (c *conn) end(why error) {
	d := c.daemon
	d.conns = slices.DeleteFunc(d.conns, func(o *conn) bool { return o == c })
	if c.writer != nil {
		c.writer.Close(d.w.now)
	} else if c.reader != nil {
		c.reader.Close(d.w.now)
	}
	if word, ok := errors.AsType[*frame.Error](why); ok {
		d.w.trace("daemon %d says %v", d.number, word)
		_ = c.Write(frame.Append(nil, frame.TypeClose, wire.Close{Reason: word}))
	}
	c.ended = true
}

func (c *conn) step() {
	if c.busy || c.daemon.dead {
		return
	}
	c.busy = true
	if err := c.serve(); err != nil {
		c.end(err)
	}
	c.busy = false
}

func (c *conn) serve() error {
	if c.writer != nil && !c.started {
		c.started = true
		return c.writer.Start()
	}
	h, payload, err := frame.Decode(c.toDaemon, 1<<20)
	switch {
	case c.word != nil && c.daemon.w.random.IntN(2) == 0: // it may have read ahead
		return c.word
	case err == nil:
		if c.toDaemon = c.toDaemon[frame.HeaderBytes+len(payload):]; c.writer != nil {
			return c.writer.Receive(h.Type, payload)
		}
		return c.reader.Receive(h.Type, payload)
	case c.clientGone:
		return io.EOF
	case c.reader != nil:
		_, err = c.reader.Work()
		return err
	}
	return c.writer.Idle()
}
