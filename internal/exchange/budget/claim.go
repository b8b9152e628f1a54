// Package budget works out what a run claims of the daemon's memory, and sees that a claim
// beats a loan.
//
// A run claims all that it needs to make progress when it is declared, and keeps that
// across disconnects. What is left over is lent, to add speed. When a claim would fit but
// for loans, a [Demand] stops the lending, and the runs give the loans back.
package budget

import (
	"fmt"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/shuffled-dev/shuffled/frame"
	"github.com/shuffled-dev/shuffled/internal/memseg"
	"github.com/shuffled-dev/shuffled/internal/rules"
	"github.com/shuffled-dev/shuffled/selector"
)

// Upper bounds on the heap memory behind each thing.
const (
	runBytes      = 8 << 10
	departedBytes = 1 << 10
	// LinkBytes is for a connection.
	LinkBytes = 8 << 10
	// CarryBytes is for gathering any frame but a large Batch, when it straddles two reads.
	CarryBytes = frame.BatchHeaderBytes + frame.MaxBatchBytes
	// CursorBytes is for one position, and the frame that reports it.
	CursorBytes = 256
)

// Shape is what a run's claim is worked out from.
type Shape struct {
	Declaration frame.Declaration // zero until a producer declares it
	SlackBytes  int               // that its logs use beyond what they hold
	Producers   int               // that may send
	Channels    int
	Members     int // of its group; as many as it has channels use the room for those channels' connections
	GroupBytes  int // for coordinating them
	Reports     int // positions that consumers brought from other daemons

	// Producers that have left an open exchange need room only for what they left behind.
	Departed, DepartedBytes int

	// TLS and compression take memory for each connection: so much for any client, and so
	// much more for all of this run's clients together.
	LayerBytesEach, LayerBytes int
}

// Cursors is the most positions that the run keeps.
func (s Shape) Cursors() int {
	switch selector.Partitioner(s.Declaration.Partitioner) {
	case selector.Forward, selector.Rescale:
		return max(s.Reports, s.Producers, s.Channels)
	default:
		return max(s.Reports, (s.Producers+s.Departed)*s.Channels)
	}
}

// bytes returns what s needs in segments, and elsewhere, while its connections pin so much.
func (s Shape) bytes(pinned int) (required, charged int) {
	if s == (Shape{}) {
		return 0, pinned
	}
	d, consumers := s.Declaration, max(s.Channels, s.Members)
	exclusive, largest := rules.ProducerCredit(d)
	required = s.SlackBytes + s.Producers*exclusive + s.DepartedBytes + largest - exclusive
	charged = runBytes + len(d.Schema) + s.Producers*(LinkBytes+CarryBytes) + s.Departed*departedBytes +
		consumers*(LinkBytes+len(d.Schema)) + s.Cursors()*CursorBytes + s.GroupBytes
	return required, charged + max(pinned, (s.Producers+consumers)*s.LayerBytesEach+s.LayerBytes)
}

// Claim is one run's part of the pool. It is the lender of the run's floating credit.
type Claim struct {
	*memseg.LocalPool
	pool   *memseg.Pool
	demand *Demand
	shape  Shape
	pinned int
	excess int // of pinned, beyond what the shape covers
}

// NewClaim returns an empty claim.
func NewClaim(pool *memseg.Pool, demand *Demand) *Claim {
	return &Claim{LocalPool: pool.NewLocal(), pool: pool, demand: demand}
}

// Shape is what the claim covers now.
func (c *Claim) Shape() Shape { return c.shape }

// Shortfall is why a claim cannot grow.
type Shortfall struct {
	Needed, Free int
	// Lent says that loans, and connections that are closing, are all that is in the way.
	Lent bool
}

// Refusal is what to tell a client of the run with that title and shape.
func (f *Shortfall) Refusal(title string, s Shape) *frame.Error {
	what := fmt.Sprintf("%s with %d producers and %d consumers needs %d more bytes (%s) and the daemon has %d free (%s)",
		title, s.Producers, s.Channels, f.Needed, humanize.IBytes(uint64(f.Needed)), f.Free, humanize.IBytes(uint64(f.Free)))
	if f.Lent {
		return frame.Retryf(frame.CodeNoMemory, "%s until other exchanges give back what they have borrowed: if they do not, raise the daemon's --memory", what)
	}
	return frame.Errorf(frame.CodeNoMemory, "%s: raise the daemon's --memory, or use fewer of them or a smaller --max-record", what)
}

// Grow changes the claim to cover s, or says why not and changes nothing.
func (c *Claim) Grow(now time.Time, s Shape) *Shortfall {
	needed, free, ok := c.set(s, c.pinned)
	if ok {
		c.demand.met(needed)
		return nil
	}
	f := &Shortfall{Needed: needed, Free: free, Lent: needed <= free+c.pool.Stats().Lent+int(c.demand.lingering.Load())}
	if f.Lent {
		c.demand.raise(now, needed)
	}
	return f
}

// Shrink changes the claim to cover s, which needs no more than the present shape.
func (c *Claim) Shrink(s Shape) { c.set(s, c.pinned) }

func (c *Claim) set(s Shape, pinned int) (needed, free int, ok bool) {
	required, charged := s.bytes(pinned)
	if needed, free, ok = c.Require(required, charged); ok {
		_, covered := s.bytes(0)
		c.demand.lingering.Add(int64(charged - covered - c.excess))
		c.shape, c.pinned, c.excess = s, pinned, charged-covered
	}
	return needed, free, ok
}

// Pin charges for a connection's own memory, until Unpin. TLS and compression are within the
// shape, unless connections that were closed have yet to let go.
func (c *Claim) Pin(bytes int) bool {
	_, _, ok := c.set(c.shape, c.pinned+bytes)
	return ok
}

// Unpin undoes Pin. It may follow Close.
func (c *Claim) Unpin(bytes int) { c.set(c.shape, c.pinned-bytes) }

// Borrowed is what the run holds beyond its claim.
func (c *Claim) Borrowed() int {
	claimed, _ := c.Size()
	required, _ := c.shape.bytes(0)
	return claimed - required
}

// Limit implements credit.Lender.
func (c *Claim) Limit() int {
	if c.demand.raised() || c.demand.expecting.Load() {
		return 0
	}
	return c.LocalPool.Limit()
}

// Close gives up everything but what is pinned. The run's logs must be closed first.
func (c *Claim) Close() {
	c.Repay(c.Borrowed())
	c.Shrink(Shape{})
}
