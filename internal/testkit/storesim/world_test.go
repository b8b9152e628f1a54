package storesim

import (
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/shuffled-dev/shuffled/frame"
	"github.com/shuffled-dev/shuffled/internal/memseg"
	"github.com/shuffled-dev/shuffled/internal/store/format"
	"github.com/shuffled-dev/shuffled/internal/testkit/fakedisk"
	"github.com/shuffled-dev/shuffled/selector"
)

// maxSteps ends a wait that would never end by itself.
const maxSteps = 200_000

type fault uint

// Each seed has some of these.
const (
	faultCut       fault = 1 << iota // links
	faultKill                        // daemons
	faultPower                       // and what they have not synced
	faultDiskError                   // in single calls
	faultFull                        // a small disk
	faultQuota                       // a small --disk
	faultHarm                        // flipped bits, and truncated or removed files
	faultClient                      // producers abort or vanish
	faultCancel
	faultUnsynced // some attempts do not wait for the disk
	faultEnd
)

type world struct {
	random      *rand.Rand
	now         time.Time
	pool        *memseg.Pool
	faults      fault
	calm        bool // no more faults strike
	declaration frame.Declaration
	records     int
	version     int // of the data that producers now write; a few write the next

	daemons    []*daemon
	clients    []client
	ledger     ledger
	depth      int // of steps within calls on a disk
	cancelling bool

	seen map[string]int
	log  func(format string, args ...any) // or nil
}

type failure string

func (w *world) failf(format string, args ...any) { panic(failure(fmt.Sprintf(format, args...))) }

func (w *world) trace(format string, args ...any) {
	if w.log != nil {
		w.log(format, args...)
	}
}

func (w *world) note(event string) {
	w.seen[event]++
	w.trace("%s", event)
}

func (w *world) strikes(f fault, rate float64) bool {
	return !w.calm && w.strikesAnyway(f, rate)
}

func (w *world) strikesAnyway(f fault, rate float64) bool {
	return w.faults&f != 0 && w.random.Float64() < rate
}

func pick[T any](w *world, from []T) T { return from[w.random.IntN(len(from))] }

func (w *world) build(ignored fakedisk.Op) {
	w.faults = fault(w.random.Uint64()&w.random.Uint64()|1<<w.random.IntN(10)) & (faultEnd - 1)
	d := frame.Declaration{Partitioner: uint8(w.random.IntN(8)), KeyType: uint8(selector.Bytes), Producers: 1 + w.random.IntN(3), Consumers: 1 + w.random.IntN(5), KeyGroups: 128, MaxRecordBytes: 100}
	if selector.Partitioner(d.Partitioner) == selector.Forward {
		d.Consumers = d.Producers
	}
	w.declaration, w.records, w.ledger = d, w.random.IntN(60), ledger{w: w, slots: map[[2]int]*slot{}}
	for number := range 1 + w.random.IntN(2) {
		d := &daemon{w: w, number: number, disk: fakedisk.New(func() time.Time { return w.now })}
		d.disk.Before, d.disk.Ignored = d.beforeDisk, ignored
		if w.faults&faultFull != 0 {
			d.disk.CapacityBytes = 1 + w.random.IntN(8000)
		}
		if w.faults&faultQuota != 0 {
			d.limitBytes = 1 + w.random.Int64N(30000)
		}
		w.daemons = append(w.daemons, d)
	}
	w.trace("faults %010b, %d daemons, %+v", w.faults, len(w.daemons), d)
}

// step lets one thing happen.
func (w *world) step() {
	w.depth++
	defer func() { w.depth-- }()
	w.now = w.now.Add(time.Duration(w.random.IntN(8)) * time.Millisecond)
	switch d, n := pick(w, w.daemons), w.random.IntN(100); {
	case !d.up() && w.depth == 1 && n < 20:
		d.start()
	case n < 48 && len(d.conns) > 0:
		pick(w, d.conns).step()
	case n < 97 && len(w.clients) > 0:
		if c := pick(w, w.clients); c.step() {
			w.dismiss(c)
		}
	case n == 97:
		d.tick()
	case n > 97 && !w.calm:
		w.disturb(d)
	}
}

func (w *world) dismiss(c client) {
	c.vanish()
	w.clients = slices.DeleteFunc(w.clients, func(o client) bool { return o == c })
}

// disturb starts a client, or brings a fault.
func (w *world) disturb(d *daemon) {
	switch {
	case w.strikes(faultCut, 0.4) && len(d.conns) > 0:
		w.note("link cut")
		pick(w, d.conns).cut()
	case w.strikes(faultKill|faultPower, 0.1) && d.up():
		d.crash()
	case w.strikes(faultHarm, 0.15):
		w.harm(d)
	case w.strikes(faultClient, 0.1) && len(w.clients) > 0:
		w.dismiss(pick(w, w.clients))
	case w.cancelling:
	case w.strikes(faultCancel, 0.02*float64(w.depth*w.depth*w.depth)) && len(w.daemons) == 1:
		w.cancel(d)
	case len(w.clients) < 6 && w.random.IntN(3) == 0:
		first := w.random.IntN(w.declaration.Consumers)
		w.clients = append(w.clients, w.newConsumer(first, first+w.random.IntN(w.declaration.Consumers-first)))
	case len(w.clients) < 6:
		w.clients = append(w.clients, w.newProducer(d, data{w.random.IntN(w.declaration.Producers), w.version + w.random.IntN(5)/4}))
	}
}

func (w *world) harm(d *daemon) {
	names := d.disk.Names()
	if len(names) == 0 {
		return
	}
	file := pick(w, names)
	name, kind, _ := format.ParseName(file)
	if kind == format.Tombstone {
		return
	}
	w.trace("harming %s", file)
	w.ledger.harm(d, int(name.Producer))
	d.disk.Alter(file, func(b []byte) []byte {
		switch n := w.random.IntN(6); {
		case n == 0 || len(b) == 0:
			w.note("file removed")
			return nil
		case n == 1:
			w.note("file truncated")
			return b[:w.random.IntN(len(b))]
		}
		w.note("bit flipped")
		b[w.random.IntN(len(b))] ^= 1 << w.random.IntN(8)
		return b
	})
}

// cancel ends the job's clients, though the daemon may still be reading what they sent, and
// removes the run. Unless that is acknowledged, the run may be either there or gone.
func (w *world) cancel(d *daemon) {
	if !d.up() {
		return
	}
	for len(w.clients) > 0 {
		w.dismiss(w.clients[0])
	}
	w.cancelling = true
	for _, s := range w.ledger.slots {
		s.promised, s.attempts = false, s.attempts+1
	}
	if answer := d.store.Cancel("x", "", "the simulator"); answer != nil && answer.Code == frame.CodeFinished && !d.dead {
		w.note("run cancelled")
		w.version += 2
		w.ledger.oldest = w.version
	}
	w.cancelling = false
}

// until steps until done.
func (w *world) until(what string, done func() bool) {
	for i := 0; !done(); i++ {
		if w.step(); i == maxSteps {
			w.failf("stuck waiting until %s", what)
		}
	}
}

func (w *world) finish(c client) {
	w.clients = append(w.clients, c)
	w.until("a client ends", func() bool { return !slices.Contains(w.clients, c) })
}

func (w *world) run() {
	for producer := range w.declaration.Producers {
		w.clients = append(w.clients, w.newProducer(pick(w, w.daemons), data{producer, 0}))
	}
	for range 100 + w.random.IntN(1200) {
		w.step()
	}
	w.calm = true
	w.until("the producers end", func() bool {
		return !slices.ContainsFunc(w.clients, func(c client) bool { _, is := c.(*producer); return is })
	})
	for len(w.clients) > 0 {
		w.dismiss(w.clients[0])
	}
	for _, d := range w.daemons {
		if !w.strikesAnyway(faultUnsynced, 0.5) { // otherwise only a kill comes, which they must survive
			d.cutPower()
		}
		d.limitBytes, d.disk.CapacityBytes = 0, 0
		d.start()
	}
	w.ledger.checkPromises()
	w.heal()
	w.expire()
}

// heal runs every producer again, after which all must be readable, whatever has happened.
func (w *world) heal() {
	w.faults = 0
	for producer := range w.declaration.Producers {
		for _, d := range w.daemons {
			w.finish(w.newProducer(d, data{producer, w.version}))
		}
	}
	c := w.newConsumer(0, w.declaration.Consumers-1)
	if w.finish(c); !errors.Is(c.err, io.EOF) && !errors.Is(c.err, frame.CodeConflict) {
		w.failf("after every producer was run again, reading gave %v", c.err)
	}
	w.ledger.checkPromises()
}

// expire lets everything go unused, after which nothing may be left.
func (w *world) expire() {
	w.until("the links close", func() bool { return !slices.ContainsFunc(w.daemons, func(d *daemon) bool { return len(d.conns) > 0 }) })
	for range 3 {
		w.now = w.now.Add(keep)
		for _, d := range w.daemons {
			d.tick()
		}
	}
	for _, d := range w.daemons {
		if status := d.store.Status(w.now); len(d.disk.Names())+len(status.Runs)+d.disk.OpenFiles > 0 || status.UsedBytes != 0 {
			w.failf("daemon %d is left with %v, %d open files and %+v", d.number, d.disk.Names(), d.disk.OpenFiles, status)
		}
		d.stop()
	}
	if stats := w.pool.Stats(); stats.Free() != stats.Total || stats.InUse != 0 {
		w.failf("the pool is left with %+v", stats)
	}
}
