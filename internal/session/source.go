package session

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/shuffled-dev/shuffled/credit"
	"github.com/shuffled-dev/shuffled/frame"
	"github.com/shuffled-dev/shuffled/internal/buffers"
)

// Source is a consumer's link to one daemon, after Flink's RemoteInputChannel.
type Source struct {
	Link
	c        *Consumer
	listed   bool // its address is still among the consumer's
	daemon   uint64
	upAt     time.Time
	replaced bool // this daemon knew a predecessor of the consumer

	declared   bool // on this connection
	account    credit.Account
	freed      int // bytes since the last output
	unreported []*remote
}

// chunk is the payload of a Data frame.
type chunk struct {
	source *Source
	buffer *buffers.Buffer
}

// SetAddrs says where the daemons are now, and returns the sources that are new. One
// that is no longer listed is read for as long as its connection lasts.
func (c *Consumer) SetAddrs(addrs []string) (added []*Source) {
	for _, s := range c.sources {
		if s.listed = slices.Contains(addrs, s.Addr); !s.listed && s.phase == phaseDown {
			s.retire()
		}
	}
	c.sources = slices.DeleteFunc(c.sources, func(s *Source) bool { return s.retired && !s.listed })
	for _, addr := range addrs {
		if !c.leaving && !slices.ContainsFunc(c.sources, func(s *Source) bool { return s.Addr == addr }) {
			s := &Source{c: c, listed: true}
			s.Addr, s.role, s.timeout = addr, s, c.greeting.Timeout
			c.sources, added = append(c.sources, s), append(added, s)
		}
	}
	return added
}

// Shadowed reports whether another source is connected to this one's daemon, under
// another address. Connecting would only displace it.
func (s *Source) Shadowed() bool {
	return slices.ContainsFunc(s.c.sources, func(o *Source) bool { return o != s && o.phase >= phaseUp && o.daemon == s.daemon })
}

func (s *Source) hello() frame.Hello { return s.c.greeting }

func (s *Source) welcome(now time.Time, w frame.Welcome) error {
	c := s.c
	s.daemon, s.upAt, s.replaced, s.declared, c.connectedAt = w.Daemon, now, w.Replaced, false, now
	if w.Replaced && len(c.sources) > 1 {
		c.doubt(now) // the predecessor may not have told this daemon of the others' producers
	}
	for _, p := range c.inputs {
		if p != nil && p.confirmed.Ended {
			s.report(p)
		}
	}
	return nil
}

func (s *Source) receive(now time.Time, t frame.Type, payload *buffers.Buffer) (kept bool, err error) {
	c := s.c
	switch {
	case t == frame.TypeDeclaration:
		var d frame.Declaration
		if d, err = frame.ParseDeclaration(payload.B); err == nil {
			err = c.declare(d, "the daemon at "+s.Addr)
		}
		s.declared = err == nil
		s.wake()
	case t == frame.TypeProducer:
		var p frame.Producer
		if p, err = frame.ParseProducer(payload.B); err == nil {
			err = c.meet(now, s, p)
		}
		c.notify()
	case t == frame.TypeWaiting:
		c.pressed = true
		c.notify()
	case !s.declared:
		err = unexpected(t)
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
		return unexpected(t)
	}
	s.wake()
	return nil
}

func (s *Source) output(_ time.Time, dst [][]byte) [][]byte {
	for _, p := range s.unreported {
		p.unreported = false
		s.report(p)
	}
	clear(s.unreported)
	s.unreported, s.freed = s.unreported[:0], 0
	if s.declared {
		if n := s.c.gate.Grant(&s.account); n > 0 {
			s.sendNumbers(frame.TypeCredit, uint64(n))
		}
	}
	return dst
}

func (s *Source) report(p *remote) {
	if s.phase == phaseUp {
		s.queued = frame.Append(s.queued, frame.TypeConfirm, p.confirmed)
	}
}

// free returns a chunk's memory. Credit and confirmations go out once a quarter of
// the window is free, and always when the source has nothing more to be read.
func (k chunk) free() {
	s, n := k.source, len(k.buffer.B)
	k.buffer.Free()
	s.account.Free(n)
	s.c.gate.Settle(&s.account)
	if s.freed += n; s.account.Used() == 0 || 3*s.freed >= s.account.Used()+s.account.Held() {
		s.wake()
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
			s.wake()
		}
	}
}

func (s *Source) down(now time.Time, why error, wasUp bool) {
	c := s.c
	if wasUp {
		s.dropConnection(now)
	}
	if errors.Is(why, frame.CodeLeaving) && wasUp {
		c.connectedAt = time.Time{}
	}
	switch {
	case errors.Is(why, frame.CodeFinished):
		s.finished()
	case Final(why):
		c.Fail(now, fmt.Errorf("daemon at %s: %w", s.Addr, why))
		if word, _ := errors.AsType[*frame.Error](why); word.Code == frame.CodeProducerLost {
			for _, other := range c.sources {
				other.farewell = word // so that their producers hear why
			}
		}
	}
	s.retired = s.retired || !s.listed || c.leaving
	c.notify()
}

// dropConnection forgets what the daemon will send again.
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
	if c.gate == nil {
		return
	}
	for range c.chunks.Len() {
		if k := c.chunks.Pop(); k.source == s {
			k.free()
		} else {
			c.chunks.Push(k)
		}
	}
	c.gate.Reset(&s.account)
	c.offerReserve()
}

// finished handles a daemon's word that this consumer's index has confirmed the End of
// every producer. That is news only if it was a predecessor that confirmed them.
func (s *Source) finished() {
	c := s.c
	for _, p := range c.known {
		p.seen.Done = p.seen.Done || p.source == s
	}
	if !slices.ContainsFunc(c.inputs, func(p *remote) bool { return p.running() && p.source != s }) {
		c.complete = true
	}
}
