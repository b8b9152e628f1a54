package share_test

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/shuffled-dev/shuffled/frame"
	"github.com/shuffled-dev/shuffled/internal/exchange/budget"
	"github.com/shuffled-dev/shuffled/internal/exchange/share"
	"github.com/shuffled-dev/shuffled/internal/memseg"
	"github.com/shuffled-dev/shuffled/internal/subpartition"
	"github.com/shuffled-dev/shuffled/internal/testkit/check"
	"github.com/shuffled-dev/shuffled/internal/transport"
	"github.com/shuffled-dev/shuffled/internal/wire"
)

// pattern is every log's contents, over and over. Its length is prime, so no ring divides it.
var pattern = func() []byte {
	b := make([]byte, 1_000_003)
	_, _ = rand.NewChaCha8([32]byte{}).Read(b)
	return append(b, b...)
}()

func contents(offset, n int) []byte { return pattern[offset%(len(pattern)/2):][:n] }

type ring struct {
	bytes                   []byte
	holders                 int
	retired, passed, repaid bool
}

func (r *ring) Retire() { r.retired = true }

func (r *ring) InUse() bool {
	r.repaid = r.retired && r.holders == 0
	return !r.repaid
}

func (r *ring) Bytes() []byte {
	if r.retired {
		panic("a retired ring is used")
	}
	return r.bytes
}

type view struct {
	ring      *ring
	id        uint64
	offset, n int
}

func (v view) intact() bool {
	want := contents(v.offset, v.n)
	tail := v.ring.bytes[v.offset%len(v.ring.bytes):]
	n := min(v.n, len(tail))
	return bytes.Equal(tail[:n], want[:n]) && bytes.Equal(v.ring.bytes[:v.n-n], want[n:])
}

// consumer is one connection, as the client and the transport see it.
type consumer struct {
	*share.Reader
	w      *world
	passed []*ring
	rings  map[uint64]*ring
	views  []view
}

func (*consumer) Outbox() []byte { return nil }

func (c *consumer) NewRing(size int) (transport.Ring, error) {
	if c.w.refuses() {
		return nil, errors.New("refused")
	}
	r := &ring{bytes: make([]byte, size)}
	c.w.rings = append(c.w.rings, r)
	return r, nil
}

func (c *consumer) Pass(r transport.Ring, again bool) error {
	check.Equal(c.w.t, r.(*ring).passed, false)
	if r.(*ring).passed = !again; c.w.refuses() {
		return errors.New("refused")
	}
	c.passed = append(c.passed, r.(*ring))
	return nil
}

func (c *consumer) receive(t frame.Type, n ...uint64) {
	switch {
	case t == wire.TypeRingData:
		c.views = append(c.views, view{c.rings[n[0]], n[0], int(n[1]), int(n[2])})
		c.rings[n[0]].holders++
		c.w.shared += int(n[2])
	case n[1] == 0:
		c.rings[n[0]].holders--
		delete(c.rings, n[0])
	default:
		c.rings[n[0]], c.passed = c.passed[0], c.passed[1:]
		c.rings[n[0]].holders++
		check.Equal(c.w.t, len(c.rings[n[0]].bytes), int(n[1]))
	}
}

// letGo checks the oldest view, and is done with it.
func (c *consumer) letGo() {
	v := c.views[0]
	if !v.intact() {
		c.w.t.Fatalf("%d bytes at %d of ring %d were overwritten", v.n, v.offset, v.id)
	}
	c.views, v.ring.holders = c.views[1:], v.ring.holders-1
	check.Equal(c.w.t, c.Done(frame.AppendNumbers(nil, 0, v.id, uint64(v.offset+v.n))[frame.HeaderBytes:]), nil)
}

func (c *consumer) cut() {
	c.Close()
	for _, r := range c.rings {
		r.holders--
	}
}

type world struct {
	t         *testing.T
	random    *rand.Rand
	now       time.Time
	pool      *memseg.Pool
	lender    *share.Lender
	partition *subpartition.Partition
	present   []*consumer
	fenced    []*consumer
	rings     []*ring
	faulty    bool // the system refuses now and then
	broken    bool // or always
	logBytes  int  // the most that a log holds

	sent, shared int
}

func newWorld(t *testing.T, seed uint64, broadcast bool) *world {
	return newWorldFor(t, seed, broadcast, 1<<20)
}

func newWorldFor(t *testing.T, seed uint64, broadcast bool, logBytes int) *world {
	pool, err := memseg.NewPool(24 * logBytes)
	check.Equal(t, err, nil)
	t.Cleanup(func() { _ = pool.Close() })
	local := pool.NewLocal()
	local.Require(2*(logBytes+2*memseg.SegmentBytes), 0)
	w := &world{
		t: t, random: rand.New(rand.NewPCG(seed, 0)), now: time.Unix(1e9, 0), pool: pool, logBytes: logBytes,
		lender:    share.NewLender(budget.NewSharedLoans(pool, new(budget.Demand))),
		partition: subpartition.New(subpartition.Config{Channels: 2, Broadcast: broadcast}, local),
	}
	w.present = []*consumer{w.connect(), w.connect()}
	return w
}

func (w *world) refuses() bool { return w.broken || w.faulty && w.random.IntN(10) == 0 }

func (w *world) connect() *consumer {
	c := &consumer{w: w, rings: map[uint64]*ring{}}
	c.Reader = w.lender.NewReader(c, c.receive)
	return c
}

func (w *world) produce(channel, n int) {
	log, _ := w.partition.Views[channel].Cursor()
	if log.Size()+n <= w.logBytes {
		log.Append(contents(log.End(), n))
	}
}

func (w *world) send(channel, most int) {
	v := &w.partition.Views[channel]
	n := min(most, v.Backlog())
	if _, from := v.Cursor(); !bytes.Equal(bytes.Join(v.Next(nil, n), nil), contents(from, n)) {
		w.t.Fatalf("the log is altered at %d", from)
	}
	if n > 0 {
		w.present[channel].Send(w.now, v, n, len(w.partition.Logs) == 1)
		v.Sent(n)
		w.sent += n
	}
}

func (w *world) confirm(channel int) {
	v := &w.partition.Views[channel]
	v.Confirm(v.Unconfirmed() - v.Backlog())
}

// deliver takes n new bytes all the way through channel 0.
func (w *world) deliver(n int) {
	w.produce(0, n)
	w.send(0, n)
	w.confirm(0)
	w.present[0].letGo()
}

func (w *world) tick(wanted bool) {
	w.now = w.now.Add(250 * time.Millisecond)
	w.lender.Tick(w.now, wanted)
}

func (w *world) step() {
	channel, size := w.random.IntN(2), 1+w.random.IntN(1<<w.random.IntN(18))
	switch c, roll := w.present[channel], w.random.IntN(100); {
	case roll < 25:
		w.produce(channel, size)
	case roll < 50:
		w.send(channel, 2*size)
	case roll < 65:
		w.confirm(channel)
	case roll < 90 && len(c.views) > 0:
		c.letGo()
	case roll == 90:
		c.cut()
		w.partition.Views[channel].Rewind()
		w.present[channel], w.fenced = w.connect(), append(w.fenced, c)
	case roll == 91: // the channels change hands
		w.present[0], w.present[1] = w.present[1], w.present[0]
		w.partition.Views[0].Rewind()
		w.partition.Views[1].Rewind()
	case roll == 92 && len(w.fenced) > 0:
		w.releaseFenced()
	case roll > 96:
		w.tick(w.random.IntN(10) == 0)
	}
}

func (w *world) releaseFenced() {
	for _, c := range w.fenced {
		for len(c.views) > 0 {
			c.letGo()
		}
	}
	w.fenced = nil
}

// open returns the sizes of the rings that exist, and checks that they are charged.
func (w *world) open() (sizes []int) {
	total := 0
	for _, r := range w.rings {
		if !r.repaid {
			sizes, total = append(sizes, len(r.bytes)), total+len(r.bytes)
		}
	}
	check.Equal(w.t, w.pool.Stats().Shared, total)
	return sizes
}

func TestViewsStayIntactAndRingsAreChargedWhateverHappens(t *testing.T) {
	for seed := range uint64(40) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			w := newWorld(t, seed, seed%2 == 0)
			w.faulty = true
			for range 2000 {
				w.step()
				w.open()
			}
			for _, c := range w.present {
				c.cut()
			}
			w.fenced = append(w.fenced, w.present...)
			w.releaseFenced()
			w.tick(false)
			if len(w.open()) > 0 || w.shared < w.sent/5 {
				t.Errorf("rings of %v bytes are left, and %d of %d bytes were shared", w.open(), w.shared, w.sent)
			}
		})
	}
}

func TestARingFollowsWhatItsLogNeeds(t *testing.T) {
	w := newWorld(t, 0, false)
	flow := func(backlog, ticks int) []int {
		for range 4 * ticks {
			w.deliver(backlog)
			w.now = w.now.Add(250 * time.Millisecond / 4)
			w.lender.Tick(w.now, false)
		}
		return w.open()
	}
	check.Prints(t, flow(20<<10, 20), "[131072]")
	check.Prints(t, flow(600<<10, 20), "[2097152]")
	check.Prints(t, flow(20<<10, 20), "[131072]")
	check.Equal(t, w.shared, w.sent)
	for range 20 {
		w.tick(false)
	}
	check.Prints(t, w.open(), "[]")
}

func TestATrickleKeepsItsRingUntilItHasPausedForAWholeReview(t *testing.T) {
	w := newWorld(t, 0, false)
	for range 6 {
		w.deliver(100)
		for range 4 {
			w.tick(false)
		}
	}
	check.Equal(t, len(w.rings), 1)
	for range 8 {
		check.Prints(t, w.open(), "[131072]")
		w.tick(false)
	}
	check.Prints(t, w.open(), "[]")
}

func TestARingIsGivenUpAtOnceIfItIsWantedOrOutgrown(t *testing.T) {
	for _, tt := range []struct {
		bytes  int
		wanted bool
		want   string
	}{{128 << 10, false, "[131072]"}, {128<<10 + 1, false, "[]"}, {2, true, "[]"}} {
		w := newWorld(t, 0, false)
		w.deliver(1)
		w.produce(0, tt.bytes-1)
		w.tick(tt.wanted)
		check.Prints(t, w.open(), tt.want)
		w.send(0, tt.bytes) // which checks that the log is intact
	}
}

func TestBytesThatAReaderWasNeverSentDoNotFillItsRing(t *testing.T) {
	w := newWorld(t, 0, false)
	w.deliver(100)
	for range 10 { // as if it had them from an earlier connection
		w.produce(0, 30<<10)
		w.partition.Views[0].Confirm(30 << 10)
	}
	w.produce(0, 100)
	w.send(0, 100)
	w.deliver(40 << 10)
	check.Equal(t, len(w.rings), 1)
}

func TestALogTooLongForTheLargestRingGoesThroughTheSocket(t *testing.T) {
	for extra, want := range []string{"[16777216] <nil>", "[] more is waiting for the consumer than a ring holds"} {
		w := newWorldFor(t, 0, false, 9<<20)
		for range 16 {
			w.produce(0, 512<<10)
		}
		w.produce(0, extra)
		w.send(0, 100)
		check.Prints(t, fmt.Sprint(w.open(), w.present[0].Err()), want)
	}
}

func TestAReaderThatWasRefusedARingWaitsBeforeItAsksAgain(t *testing.T) {
	w := newWorld(t, 0, false)
	w.produce(0, 3)
	w.broken = true
	w.send(0, 1)
	w.broken = false
	w.send(0, 1)
	check.Prints(t, fmt.Sprint(w.shared, w.present[0].Err()), "0 refused")
	w.tick(false)
	w.send(0, 1)
	check.Prints(t, fmt.Sprint(w.shared, w.present[0].Err()), "1 <nil>")
}

func TestAChannelThatChangesHandsLeavesItsOldRing(t *testing.T) {
	w := newWorld(t, 0, false)
	w.deliver(100)
	old := w.present[0]
	w.present[0] = w.connect()
	w.deliver(100)
	check.Equal(t, len(old.rings), 0)
	check.Prints(t, w.open(), "[131072]")
}

func TestABroadcastKeepsItsRingUnlessAReaderLeavesWithViews(t *testing.T) {
	for _, done := range []bool{true, false} {
		w := newWorld(t, 0, true)
		w.deliver(100)
		if w.send(1, 100); done {
			w.present[1].letGo()
		}
		w.present[1].cut()
		check.Equal(t, len(w.present[0].rings) == 1, done)
	}
}

func TestTheRingsOfShortLinksDoNotPileUpBetweenTicks(t *testing.T) {
	w := newWorld(t, 0, false)
	for range 3 {
		w.deliver(100)
		check.Prints(t, w.open(), "[131072]")
		w.present[0].cut()
		w.present[0] = w.connect()
	}
}

func TestClosingRepaysOnceForRingsThatAreStillMapped(t *testing.T) {
	w := newWorld(t, 0, false)
	w.produce(0, 100)
	w.send(0, 100)
	w.present[0].cut()
	for range 2 {
		w.lender.Close()
		check.Equal(t, w.pool.Stats().Shared, 0)
	}
}
