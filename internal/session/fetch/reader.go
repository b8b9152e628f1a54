// Package fetch is the protocol logic of a consumer that reads a stored exchange. It learns
// from every daemon which attempts have committed, picks one for each producer, and fetches a
// range of channels from each. Like its parent, it has no sockets, goroutines or clock.
package fetch

import (
	"io"
	"slices"
	"strings"
	"time"

	"github.com/shuffled-dev/shuffled/frame"
	"github.com/shuffled-dev/shuffled/internal/buffers"
	"github.com/shuffled-dev/shuffled/internal/ring"
	"github.com/shuffled-dev/shuffled/internal/rules"
	"github.com/shuffled-dev/shuffled/internal/session"
	"github.com/shuffled-dev/shuffled/internal/wire"
)

// Reader reads the channels from first to last of one run. A driver serializes all calls on
// it and its sources.
type Reader struct {
	// Unresolved says why the driver has found no address, for messages.
	Unresolved string

	greeting    wire.Hello
	first, last int
	notify      func()
	tickAt      time.Time // a new address has its grace from then
	resolvedAt  time.Time // when every name last had an address
	sources     []*Source
	names       [][]string // the addresses behind each name that it was given

	declaration frame.Declaration // zero until it has a plan
	absent      []int             // producers that keep it from one, as of the last try
	unread      int               // parts of the plan

	blocks      ring.Queue[Block]
	current     *buffers.Buffer // the block that the application has
	held, limit int             // bytes of those
	full        bool
	listeningAt time.Time // since when it has not been full
	err         error
}

// Block is some records of one producer for one channel.
type Block struct {
	Producer, Channel, Count int
	Body                     []byte
	buffer                   *buffers.Buffer
}

// New returns a reader with no sources. Hello must be a valid consumer's, and last not below
// its index.
func New(now time.Time, hello wire.Hello, last, bufferBytes int, notify func()) *Reader {
	return &Reader{
		greeting: hello.ForStore(wire.StoreHello{}), first: hello.Position.Index, last: last,
		notify: notify, tickAt: now, resolvedAt: now, listeningAt: now, limit: bufferBytes,
	}
}

func (r *Reader) title() string { return rules.Title(r.greeting.Exchange, r.greeting.Run) }

func (r *Reader) planned() bool { return r.declaration.Consumers > 0 }

// finished reports whether all the input has arrived.
func (r *Reader) finished() bool { return r.planned() && r.unread == 0 }

// Next returns the next block, or one with no records if none has arrived. Calling it says
// that the application is done with the last. At the end of input it returns io.EOF.
func (r *Reader) Next() (Block, error) {
	if r.current != nil {
		r.held -= len(r.current.B)
		r.current.Free()
		if r.current = nil; r.full && r.held <= r.limit/2 {
			r.full = false
			r.notify()
		}
	}
	switch {
	case r.err != nil:
		return Block{}, r.err
	case r.blocks.Len() > 0:
		b := r.blocks.Pop()
		r.current = b.buffer
		return b, nil
	case r.finished():
		return Block{}, io.EOF
	}
	return Block{}, nil
}

func (r *Reader) push(b Block) {
	r.blocks.Push(b)
	r.held += len(b.buffer.B)
	r.full = r.full || r.held >= r.limit
	r.notify()
}

// Full reports whether the driver should stop reading from welcomed connections until it is
// notified. That is all the flow control that there is, since a file can wait.
func (r *Reader) Full() bool { return r.full }

// Schema returns the exchange's, once every producer has committed.
func (r *Reader) Schema() (schema string, known bool) { return r.declaration.Schema, r.planned() }

// Err returns why the reader has failed, or nil.
func (r *Reader) Err() error { return r.err }

// Fail ends the reader with err, unless it has failed already. Reading changes nothing, so
// it only hangs up.
func (r *Reader) Fail(err error) {
	if r.err == nil {
		r.err = err
		r.hangUp()
	}
}

func (r *Reader) hangUp() {
	for _, s := range r.sources {
		s.Retire()
	}
	r.notify()
}

// Gone reports whether the reader has no more use for any daemon.
func (r *Reader) Gone() bool { return r.err != nil || r.finished() }

// Tick runs the timers, and returns how soon to call again.
func (r *Reader) Tick(now time.Time) time.Duration {
	if r.tickAt = now; r.full {
		r.listeningAt = now
	}
	if !r.unresolved() {
		r.resolvedAt = now
	}
	for _, s := range r.sources {
		if r.full {
			s.Heard.Store(true) // its heartbeats are waiting behind its blocks
		}
		if s.CheckTimers(now); !s.Connected() {
			s.parts = slices.DeleteFunc(s.parts, r.relocate)
		}
	}
	r.tryPlan()
	if err := r.overdue(now); err != nil {
		r.Fail(err)
	}
	return session.TickFor(r.greeting.Timeout)
}

// awaited returns the sources that the reader cannot do without, and that are not connected.
func (r *Reader) awaited() (down []*Source) {
	for _, s := range r.sources {
		needed := len(s.parts) > 0 || !r.planned() && (s.Welcomed() || !r.answered(r.names[s.Name]))
		if needed && !s.Connected() && !s.Retired() {
			down = append(down, s)
		}
	}
	return down
}

// answered reports whether a daemon has been found at one of a name's addresses. Others may
// lead nowhere, as localhost's do.
func (r *Reader) answered(addrs []string) bool {
	return slices.ContainsFunc(r.sources, func(s *Source) bool { return s.Welcomed() && slices.Contains(addrs, s.Addr) })
}

func (r *Reader) unresolved() bool {
	return !r.planned() && slices.ContainsFunc(r.names, func(addrs []string) bool { return len(addrs) == 0 })
}

func (r *Reader) overdue(now time.Time) error {
	grace := r.greeting.Grace
	if r.Gone() || now.Sub(r.listeningAt) <= grace {
		return nil
	}
	for _, s := range r.awaited() {
		if now.Sub(s.HeardAt()) > grace {
			return session.Unavailable(s.Describe(), grace, s.LastErr())
		}
	}
	if now.Sub(r.resolvedAt) > grace {
		return session.Unavailable(r.WaitingFor(), grace, nil)
	}
	return nil
}

// WaitingFor names who is absent, or returns "".
func (r *Reader) WaitingFor() string {
	if r.Gone() {
		return ""
	}
	var absent []string
	down := r.awaited()
	for _, s := range down[:min(len(down), 4)] {
		absent = append(absent, s.Describe())
	}
	switch {
	case r.unresolved():
		absent = append(absent, strings.TrimSpace("a daemon "+r.Unresolved))
	case r.planned() || len(absent) > 0:
	case len(r.absent) > 0:
		absent = append(absent, session.List("producer", r.absent)+" to finish storing")
	default:
		absent = append(absent, "a producer to finish storing the exchange (a range of indexes can be read only from one that was sent with --store)")
	}
	return strings.Join(absent, " and ")
}
