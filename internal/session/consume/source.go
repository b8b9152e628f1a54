package consume

import (
	"errors"
	"slices"
	"time"

	"github.com/shuffled-dev/shuffled/credit"
	"github.com/shuffled-dev/shuffled/frame"
	"github.com/shuffled-dev/shuffled/internal/batching"
	"github.com/shuffled-dev/shuffled/internal/buffers"
	"github.com/shuffled-dev/shuffled/internal/ring"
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
	finished bool // it has said that the input of every channel is confirmed
	history  wire.History
	shown    shown

	declared        bool // on this connection
	toldCoordinator bool // on this connection: that the member's is another
	account         credit.Account
	freed           int // bytes since the last output
	unreported      []*row
	grants          map[int]grant    // by channel, on this connection
	layout          ring.Queue[span] // of the Data frames that are about to come
}

// grant is a daemon's word that it sends a channel to this consumer.
type grant struct {
	channel  *channel
	replaced bool // the daemon knew an earlier holder
	suspect  bool // which did not pass on how far it got
}

// span is whole fragments of one channel, within a Data frame.
type span struct {
	channel *channel // nil if the consumer does not hold it
	bytes   int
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
				s := &Source{Name: name, c: c, listed: true, grants: map[int]grant{}, shown: shown{producers: map[uint64]bool{}}}
				s.Init(s, addr, c.startAt, c.greeting.Timeout)
				if c.group != nil { // a restarted coordinator does not wait long for its first sign of a past
					s.LimitBackoff(c.greeting.MemberTimeout / 16)
				}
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
	s.daemon, s.declared, c.connectedAt, c.relieved = w.Daemon, false, now, false
	c.learn(now, s, w.History)
	for _, ch := range c.channels {
		s.claim(ch)
	}
	if c.group == nil {
		s.granted(now, grant{c.channels[0], w.Replaced, w.Replaced})
	}
	c.group.findCoordinator(now)
	return nil
}

// claim asks for a channel, which a fixed consumer has done with its Hello, and says how far it has got.
func (s *Source) claim(ch *channel) {
	if s.finished { // it can only have the name's next run
		return
	}
	if s.c.group != nil {
		session.Queue(&s.Link, wire.TypeClaim, wire.Note{Partition: ch.index, Epoch: ch.epoch, Value: ch.since})
	}
	for _, p := range ch.known {
		if p.source == s || p.confirmed.Ended && !s.c.open() {
			s.report(p)
		}
	}
}

func (s *Source) granted(now time.Time, g grant) {
	if s.grants[g.channel.index] = g; g.suspect && len(s.c.sources) > 1 {
		g.channel.doubt(now) // the predecessor may not have told this daemon of the others' producers
	}
}

// receiveGranted takes in a Granted frame, which comes before all else about its channel.
func (s *Source) receiveGranted(now time.Time, n wire.Note) {
	c := s.c
	if c.group == nil {
		c.channels[0].inheritMark(now, n.Value)
	} else if ch := c.group.held[n.Partition]; ch != nil && ch.epoch == n.Epoch {
		s.granted(now, grant{ch, n.Kind&wire.GrantedReplaced != 0, n.Kind&wire.GrantedSuspect != 0})
		ch.inheritMark(now, n.Value)
	}
}

// meet takes in a Producer frame about a channel.
func (s *Source) meet(now time.Time, index int, p frame.Producer) error {
	g, ok := s.grants[index]
	if s.c.notify(); !ok {
		return nil
	}
	return g.channel.meet(now, s, g, p)
}

// receiveData queues a Data frame. Without a layout, all of it is a fixed consumer's one channel.
func (s *Source) receiveData(payload *buffers.Buffer) error {
	c, n := s.c, len(payload.B)
	spans, bytes := 0, 0
	if c.group == nil && n > 0 {
		s.layout.Push(span{c.channels[0], n})
	}
	for ; spans < s.layout.Len() && bytes < n; spans++ {
		bytes += s.layout.At(spans).bytes
	}
	if bytes != n {
		return frame.Errorf(frame.CodeMalformed, "the daemon sent a Data frame of %d bytes where its layout has %d", n, bytes)
	}
	if !c.gate.Spend(&s.account, n) {
		return frame.Errorf(frame.CodeOverrun, "the daemon sent %d bytes with credit for %d", n, s.account.Held())
	}
	for range spans {
		c.spans.Push(s.layout.Pop())
	}
	c.chunks.Push(chunk{s, payload})
	c.notify()
	return nil
}

// OnFrame implements [session.Role].
func (s *Source) OnFrame(now time.Time, t frame.Type, payload *buffers.Buffer) (kept bool, err error) {
	c := s.c
	switch {
	case t == frame.TypeDeclaration:
		var d frame.Declaration
		if d, err = frame.ParseDeclaration(payload.B); err == nil {
			err = c.declare(now, d, "the daemon at "+s.Addr)
		}
		s.declared, s.shown.declaration = err == nil, true
		c.group.tellDeclaration()
		s.Wake()
	case t == frame.TypeProducer:
		var p frame.Producer
		if p, err = frame.ParseProducer(payload.B); err == nil && c.group != nil {
			c.group.hearOf(now, s, p.Position)
		} else if err == nil {
			err = s.meet(now, c.channels[0].index, p)
		}
	case t == wire.TypeGranted:
		var n wire.Note
		if n, err = wire.ParseNote(payload.B); err == nil {
			s.receiveGranted(now, n)
		}
	case t > wire.TypeGranted && c.group != nil:
		err = c.group.receive(now, s, t, payload.B)
	case t == frame.TypeWaiting:
		c.confirmRequested = true
		c.notify()
	case !s.declared:
		err = session.Unexpected(t)
	case t == frame.TypeData:
		err = s.receiveData(payload)
		return err == nil, err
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
	s.reportAll()
	s.freed = 0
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

// reportAll queues the confirmations that have built up.
func (s *Source) reportAll() {
	for _, p := range s.unreported {
		p.unreported = false
	}
	s.report(s.unreported...)
	clear(s.unreported)
	s.unreported = s.unreported[:0]
}

// report queues the rows' confirmed positions.
func (s *Source) report(rows ...*row) {
	g := s.c.group
	for _, p := range rows {
		confirm := wire.Confirm{Position: p.confirmed, Mark: p.channel.marks.confirmed}
		if g == nil {
			session.Queue(&s.Link, frame.TypeConfirm, confirm)
		} else if !p.channel.over {
			g.confirms = append(g.confirms, wire.PartitionConfirm{Partition: p.channel.index, Confirm: confirm})
		}
	}
	if g != nil {
		for some := range slices.Chunk(g.confirms, wire.MaxConfirms) {
			session.Queue(&s.Link, wire.TypeConfirms, some)
		}
		g.confirms = g.confirms[:0]
	}
}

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
		c.relieved = errors.Is(why, frame.CodeLeaving) && (c.open() || c.anyRow(func(p *row) bool { return p.seen.Ended }))
	}
	if word, _ := errors.AsType[*frame.Error](why); session.Final(why) {
		c.refused(now, s, word)
	}
	if !s.listed || c.farewell != nil && !rules.FailsRun(c.farewell.Code) {
		s.Retire()
	}
	c.group.findCoordinator(now)
	c.notify()
}

// dropConnection keeps the frames that have arrived whole, so that every connection that
// carries one makes progress.
func (s *Source) dropConnection(now time.Time) {
	c := s.c
	for _, p := range s.unreported {
		p.unreported = false
	}
	s.unreported, s.layout = nil, ring.Queue[span]{}
	if clear(s.grants); c.group != nil && !s.finished {
		s.shown.changes = c.group.changes
	}
	for p := range c.rows {
		if p.source == s && p.orphanedAt.IsZero() {
			p.orphanedAt = now
		}
	}
	if c.gate != nil {
		c.gate.Reset(&s.account)
		c.offerReserve()
	}
}
