package consume

import (
	"errors"
	"slices"
	"time"

	"github.com/shuffled-dev/shuffled/credit"
	"github.com/shuffled-dev/shuffled/frame"
	"github.com/shuffled-dev/shuffled/internal/batching"
	"github.com/shuffled-dev/shuffled/internal/buffers"
	"github.com/shuffled-dev/shuffled/internal/rules"
	"github.com/shuffled-dev/shuffled/internal/session"
	"github.com/shuffled-dev/shuffled/internal/wire"
)

// Source is a consumer's link to one daemon, after Flink's RemoteInputChannel.
type Source struct {
	session.Link
	// Name is the place, among the consumer's names, of the one that led to this address.
	Name int

	c        *Consumer
	listed   bool // its address is still among the consumer's
	daemon   uint64
	replaced bool // this daemon knew a predecessor of the consumer
	history  wire.History

	declared   bool // on this connection
	account    credit.Account
	freed      int // bytes since the last output
	unreported []*row
}

// chunk is the payload of a Data frame.
type chunk struct {
	source *Source
	buffer *buffers.Buffer
}

// SetAddrs says which addresses each of the consumer's names now stands for, and returns the
// sources that are new. One that is no longer listed is read for as long as its connection lasts.
func (c *Consumer) SetAddrs(names [][]string) (added []*Source) {
	c.dropUnlisted() // first, or one that is listed again would stay retired
	c.names = slices.Clone(names)
	all := slices.Concat(names...)
	for _, s := range c.sources {
		if s.listed = slices.Contains(all, s.Addr); !s.listed && s.Idle() {
			s.Retire()
		}
	}
	for name, addrs := range names {
		for _, addr := range addrs {
			if c.farewell == nil && !slices.ContainsFunc(c.sources, func(s *Source) bool { return s.Addr == addr }) {
				s := &Source{Name: name, c: c, listed: true}
				s.Init(s, addr, c.startAt, c.greeting.Timeout)
				c.sources, added = append(c.sources, s), append(added, s)
			}
		}
	}
	return added
}

func (c *Consumer) dropUnlisted() {
	c.sources = slices.DeleteFunc(c.sources, func(s *Source) bool { return s.Retired() && !s.listed })
}

// Shadowed reports whether another source is connected to this one's daemon, under
// another address. Connecting would only displace it.
func (s *Source) Shadowed() bool {
	return slices.ContainsFunc(s.c.sources, func(o *Source) bool { return o != s && o.Connected() && o.daemon == s.daemon })
}

// OnHello implements [session.Role].
func (s *Source) OnHello() wire.Hello {
	h := s.c.greeting
	s.c.addEvidence(&h, s)
	return h
}

// OnWait implements [session.Role].
func (s *Source) OnWait(now time.Time, h wire.History) {
	s.c.connectedAt = now
	s.c.learn(now, s, h)
}

// OnWelcome implements [session.Role]. What was confirmed while the link was down goes out
// ahead of any credit, so that the daemon does not send it again.
func (s *Source) OnWelcome(now time.Time, w wire.Welcome) error {
	c := s.c
	s.daemon, s.replaced, s.declared, c.connectedAt, c.relieved = w.Daemon, w.Replaced, false, now, false
	if w.Replaced && len(c.sources) > 1 {
		c.doubt(now) // the predecessor may not have told this daemon of the others' producers
	}
	for _, p := range c.known {
		if p.source == s || p.confirmed.Ended && !c.open() {
			s.report(p)
		}
	}
	c.learn(now, s, w.History)
	return nil
}

// OnFrame implements [session.Role].
func (s *Source) OnFrame(now time.Time, t frame.Type, payload *buffers.Buffer) (kept bool, err error) {
	c := s.c
	switch {
	case t == frame.TypeDeclaration:
		var d frame.Declaration
		if d, err = frame.ParseDeclaration(payload.B); err == nil {
			err = c.declare(d, "the daemon at "+s.Addr)
		}
		s.declared = err == nil
		s.Wake()
	case t == frame.TypeProducer:
		var p frame.Producer
		if p, err = frame.ParseProducer(payload.B); err == nil {
			err = c.meet(now, s, p)
		}
		c.notify()
	case t == frame.TypeWaiting:
		c.confirmRequested = true
		c.notify()
	case !s.declared:
		err = session.Unexpected(t)
	case t == frame.TypeData:
		if !c.gate.Spend(&s.account, len(payload.B)) {
			return false, frame.Errorf(frame.CodeOverrun, "the daemon sent %d bytes with credit for %d", len(payload.B), s.account.Held())
		}
		c.chunks.Push(chunk{s, payload})
		c.notify()
		return true, nil
	default:
		err = s.receiveCredit(t, payload.B)
	}
	return false, err
}

func (s *Source) receiveCredit(t frame.Type, payload []byte) error {
	var n, all uint64
	ok := false
	switch t {
	case frame.TypeBacklog:
		ok = frame.ParseNumbers(payload, &n, &all) == nil && s.c.gate.Announce(&s.account, n, all)
	case frame.TypeRelease:
		ok = frame.ParseNumbers(payload, &n) == nil && s.c.gate.HandBack(&s.account, n)
	}
	if !ok {
		return session.Unexpected(t)
	}
	s.Wake()
	return nil
}

// OnOutput implements [session.Role].
func (s *Source) OnOutput(_ time.Time, dst [][]byte) [][]byte {
	for _, p := range s.unreported {
		p.unreported = false
		s.report(p)
	}
	clear(s.unreported)
	s.unreported, s.freed = s.unreported[:0], 0
	if s.declared {
		if n := s.c.gate.Grant(&s.account); n > 0 {
			s.SendNumbers(frame.TypeCredit, uint64(n))
		}
	}
	return dst
}

// Buffered is the bytes of frames that the consumer holds.
func (c *Consumer) Buffered() (n int) {
	for i := range c.chunks.Len() {
		n += len(c.chunks.At(i).buffer.B)
	}
	if c.current.buffer != nil {
		n += len(c.current.buffer.B)
	}
	return n
}

func (s *Source) report(p *row) { session.Queue(&s.Link, frame.TypeConfirm, p.confirmed) }

// free returns a chunk's memory. Credit and confirmations go out when that is worth it,
// and always when the source has nothing more to be read.
func (k chunk) free() {
	s, n := k.source, len(k.buffer.B)
	k.buffer.Free()
	s.account.Free(n)
	s.c.gate.Settle(&s.account)
	if s.freed += n; s.account.Used() == 0 || batching.WorthTelling(s.freed, s.account.Used()+s.account.Held()) {
		s.Wake()
	}
	s.c.offerReserve()
}

// offerReserve wakes the sources with a large record that are waiting their turn.
func (c *Consumer) offerReserve() {
	if !c.gate.Contended() {
		return
	}
	for _, s := range c.sources {
		if s.account.Starved() {
			s.Wake()
		}
	}
}

// OnDown implements [session.Role].
func (s *Source) OnDown(now time.Time, why error, wasUp bool) {
	c := s.c
	if wasUp {
		s.dropConnection(now)
		c.relieved = errors.Is(why, frame.CodeLeaving) && (c.open() || slices.ContainsFunc(c.known, func(p *row) bool { return p.seen.Ended }))
	}
	if word, _ := errors.AsType[*frame.Error](why); session.Final(why) {
		c.refused(now, s, word)
	}
	if !s.listed || c.farewell != nil && !rules.FailsRun(c.farewell.Code) {
		s.Retire()
	}
	c.notify()
}

// dropConnection keeps the frames that have arrived whole, so that every connection that
// carries one makes progress.
func (s *Source) dropConnection(now time.Time) {
	c := s.c
	for _, p := range s.unreported {
		p.unreported = false
	}
	s.unreported = nil
	for _, p := range c.known {
		if p.source == s && p.orphanedAt.IsZero() {
			p.orphanedAt = now
		}
	}
	if c.gate != nil {
		c.gate.Reset(&s.account)
		c.offerReserve()
	}
}
