package exchange_test

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rs/zerolog"

	"github.com/shuffled-dev/shuffled/frame"
	"github.com/shuffled-dev/shuffled/internal/exchange"
	"github.com/shuffled-dev/shuffled/internal/memseg"
	"github.com/shuffled-dev/shuffled/internal/rules"
	"github.com/shuffled-dev/shuffled/internal/testkit/check"
	"github.com/shuffled-dev/shuffled/internal/testkit/transcript"
	"github.com/shuffled-dev/shuffled/internal/transport"
	"github.com/shuffled-dev/shuffled/internal/wire"
	"github.com/shuffled-dev/shuffled/selector"
)

const (
	timeout   = 5 * time.Second
	grace     = 20 * time.Second
	tick      = 250 * time.Millisecond
	maxRecord = 200_000
	poolBytes = 4 << 20
	oneByte   = frame.RunHeaderBytes + 3 // the size of a fragment whose only record has one byte
)

// daemon is a hub on a clock that moves only when a test says so. It audits the hub after
// every step, and checks at the end that all the memory has come back.
type daemon struct {
	*exchange.Hub
	t     *testing.T
	now   time.Time
	log   bytes.Buffer
	peers []*peer
	links []*exchange.Link
	again time.Duration // what Flush last returned
	late  bool          // the round of reads goes on, so nothing is flushed

	// What new clients say. Records name their channel, unless the partitioner is changed.
	name, runID string
	shape       frame.Declaration
}

func newDaemon(t *testing.T, producers, consumers int) *daemon {
	return newDaemonOfSize(t, poolBytes, producers, consumers)
}

func newDaemonOfSize(t *testing.T, poolBytes, producers, consumers int) *daemon {
	pool, err := memseg.NewPool(poolBytes)
	if err != nil {
		t.Fatal(err)
	}
	d := &daemon{t: t, now: time.Unix(1000, 0), name: "x", runID: "r", shape: frame.Declaration{
		Partitioner: uint8(selector.Custom), Producers: producers, Consumers: consumers, KeyGroups: 128, MaxRecordBytes: maxRecord,
	}}
	d.Hub = exchange.NewHub(&exchange.Shared{ID: 99, Pool: pool, MaxExchanges: 100, Log: zerolog.New(&d.log)})
	t.Cleanup(func() {
		d.Close(d.now)
		for _, l := range d.links {
			l.Released()
		}
		if s := pool.Stats(); s.Free() != s.Total || s.InUse != 0 {
			t.Errorf("after Close the pool has %+v", s)
		}
		_ = pool.Close()
	})
	return d
}

// newDaemonWithoutID is for clients that have no run id.
func newDaemonWithoutID(t *testing.T, producers, consumers int) *daemon {
	d := newDaemon(t, producers, consumers)
	d.runID = ""
	return d
}

// flush ends a round of reads, and lets the clients answer what they hear.
func (d *daemon) flush() {
	d.t.Helper()
	for busy := !d.late; busy; {
		d.again, busy = d.Flush(d.now), false
		for _, p := range d.peers {
			if b := p.answers; len(b) > 0 && !p.silent && !p.conn.closed {
				p.answers, busy = nil, true
				p.link.Receive(d.now, b)
			}
		}
	}
	if err := d.Audit(); err != nil {
		d.t.Fatal(err)
	}
}

// pass moves the clock on, a tick at a time.
func (d *daemon) pass(span time.Duration) {
	d.t.Helper()
	for ; span > 0; span -= tick {
		d.now = d.now.Add(min(span, tick))
		d.Tick(d.now)
		d.flush()
	}
}

// jump moves the clock on with one tick.
func (d *daemon) jump(span time.Duration) {
	d.t.Helper()
	d.now = d.now.Add(span - 1)
	d.pass(1)
}

func (d *daemon) free() int { return d.Pool.Stats().Free() }

// leaveFree claims all of the pool but so many bytes, until the function is called.
func (d *daemon) leaveFree(bytes int) (undo func()) {
	other := d.Pool.NewLocal()
	other.Require(0, d.free()-bytes)
	d.t.Cleanup(other.Close)
	return other.Close
}

// status returns that of the newest run.
func (d *daemon) status() exchange.Status {
	d.t.Helper()
	all, _ := d.Status(d.now)
	if len(all) == 0 {
		d.t.Fatal("the hub has no runs")
	}
	return all[len(all)-1]
}

func (d *daemon) totals() exchange.Totals {
	_, totals := d.Status(d.now)
	return totals
}

// lists checks the state of each run in the status, with its error if it has one.
func (d *daemon) lists(patterns ...string) {
	d.t.Helper()
	var states []string
	all, _ := d.Status(d.now)
	for _, s := range all {
		states = append(states, strings.TrimSpace(s.State+" "+s.Error))
	}
	check.Lines(d.t, states, patterns...)
}

func (d *daemon) logged(pattern string) {
	d.t.Helper()
	if !slices.ContainsFunc(strings.Split(d.log.String(), "\n"), func(line string) bool { return check.Match(line, "*"+pattern+"*") }) {
		d.t.Fatalf("no line of the log matches %q:\n%s", pattern, &d.log)
	}
}

// peer is a client. Their incarnations count from 1, in the order of their making. By itself
// it only echoes heartbeats and, if it is a consumer, grants credit.
type peer struct {
	wire.Hello
	d          *daemon
	born       time.Time
	layerBytes int
	stingy     bool    // the test grants its credit, and hears what is handed back
	silent     bool    // it answers nothing
	memory     *memory // nil unless its socket can share memory

	conn    *conn
	link    *exchange.Link
	answers []byte
	heard   []string // all but credit and heartbeats, with a line for each fragment

	credit     int
	next       uint64   // batch
	heartbeats [][]byte // payloads
	frames     []frame.Header
	welcome    wire.Welcome
	history    wire.History
	met        []frame.Producer
	order      wire.Note // the last, for a group's member
	granted    wire.Note // the last
}

type option func(*peer)

func stingy(p *peer)     { p.stingy = true }
func silent(p *peer)     { p.silent = true }
func manual(p *peer)     { p.Manual = true }
func fresh(p *peer)      { p.Fresh = true }
func resuming(p *peer)   { p.Resume = true }
func replacing(p *peer)  { p.Position.Replace = true }
func unanswered(p *peer) { p.Unanswered = true }
func released(p *peer)   { p.Features &^= wire.FeatureRuns } // a client from before run ids
func eventless(p *peer)  { p.Features &^= frame.FeatureEvents }

func layered(bytes int) option { return func(p *peer) { p.layerBytes = bytes } }

// aged is for a client that started so long ago.
func aged(age time.Duration) option {
	return func(p *peer) { p.born, p.Position.Started = p.born.Add(-age), p.Position.Started-int64(age) }
}

// skewed is for a client whose clock is ahead by so much.
func skewed(by time.Duration) option { return func(p *peer) { p.Position.Started += int64(by) } }

// having is for a consumer that has met a producer at another daemon.
func having(producer *peer) option {
	return func(p *peer) {
		p.Met = append(p.Met, wire.Met{Index: producer.Position.Index, Incarnation: producer.Position.Incarnation})
	}
}

// replaying is for a producer that has sent and seen confirmed so many batches elsewhere.
func replaying(confirmed, sent uint64) option {
	return func(p *peer) { p.Resume, p.Position.Next, p.Sent = true, confirmed, sent }
}

// elsewhere makes a producer that does not connect.
func (d *daemon) elsewhere(index int, options ...option) *peer {
	id := uint64(len(d.peers) + 1)
	p := &peer{d: d, born: d.now, conn: &conn{closed: true}, Hello: wire.Hello{Run: d.runID, Hello: frame.Hello{
		Features: frame.FeatureEvents | wire.FeatureRuns, Timeout: timeout, Grace: grace, Exchange: d.name, Label: fmt.Sprint("#", id),
		Position: frame.Position{Incarnation: id, Index: index, Started: d.now.UnixNano(), Watermark: math.MinInt64}, Declaration: d.shape,
	}}}
	for _, o := range options {
		o(p)
	}
	d.peers = append(d.peers, p)
	return p
}

func (d *daemon) producer(index int, options ...option) *peer {
	d.t.Helper()
	return d.elsewhere(index, options...).connect()
}

func (d *daemon) consumer(index int, options ...option) *peer {
	d.t.Helper()
	return d.producer(index, append(options, func(p *peer) { p.Consumer, p.Declaration = true, frame.Declaration{} })...)
}

// pair connects producer 0 and consumer 0, and forgets what they have heard.
func (d *daemon) pair(options ...option) (p, c *peer) {
	d.t.Helper()
	p, c = d.producer(0), d.consumer(0, options...)
	d.forget()
	return p, c
}

// forget drops what the clients have heard, once it has checked that none was refused.
func (d *daemon) forget() {
	d.t.Helper()
	for _, p := range d.peers {
		if len(p.heard) == 1 && len(p.frames) == 1 && p.conn.closed {
			d.t.Fatalf("%s was refused: %s", p.Label, p.heard[0])
		}
		p.heard = nil
	}
}

func (p *peer) connect() *peer {
	p.d.t.Helper()
	p.conn, p.credit, p.answers, p.heard, p.frames = &conn{peer: p, room: math.MaxInt}, 0, nil, nil, nil
	p.Age = p.d.now.Sub(p.born)
	var socket transport.Conn = p.conn
	if p.memory != nil {
		socket = sharer{p.conn, p.memory}
	}
	p.link = p.d.Attach(p.d.now, socket, p.Hello, p.layerBytes)
	p.d.links = append(p.d.links, p.link)
	p.d.flush()
	return p
}

// keepsTrying connects after each tick while the peer is told to wait, and returns how long that took.
func (p *peer) keepsTrying(most time.Duration) (took time.Duration) {
	p.d.t.Helper()
	for ; took < most && len(p.heard) > 0 && check.Match(p.heard[len(p.heard)-1], toldToWait); took += tick {
		p.d.pass(tick)
		p.connect()
	}
	return took
}

const toldToWait = "retry not admitted yet: *"

// cut ends the connection without a word.
func (p *peer) cut() {
	p.d.t.Helper()
	p.conn.closed = true
	p.link.Closed(p.d.now)
	p.d.flush()
}

func (p *peer) write(b []byte) {
	p.d.t.Helper()
	p.link.Receive(p.d.now, b)
	p.d.flush()
}

func (p *peer) say(t frame.Type, numbers ...uint64) {
	p.d.t.Helper()
	p.write(frame.AppendNumbers(nil, t, numbers...))
}

func (p *peer) tell(t frame.Type, message frame.Message) {
	p.d.t.Helper()
	p.write(frame.Append(nil, t, message))
}

func (p *peer) leave(code frame.Code) {
	p.d.t.Helper()
	p.tell(frame.TypeClose, frame.Errorf(code, "its reason"))
}

// batch returns the next batch's frame.
func (p *peer) batch(kind frame.Kind, count int, body []byte) []byte {
	f := append(make([]byte, frame.HeaderBytes+frame.BatchHeaderBytes), body...)
	frame.Batch{Kind: kind, Count: count, Seq: p.next}.PutHeader(f[frame.HeaderBytes:])
	frame.Seal(f, frame.TypeBatch, false)
	p.credit -= frame.Cost(count, len(body), p.Declaration.Consumers)
	p.next++
	p.Sent = max(p.Sent, p.next)
	return f
}

func (p *peer) records(channel int, values ...string) (body []byte) {
	for _, value := range values {
		if selector.Partitioner(p.Declaration.Partitioner) == selector.Custom {
			body = binary.LittleEndian.AppendUint16(body, uint16(channel))
		}
		body = frame.AppendRecord(body, nil, []byte(value))
	}
	return body
}

// send sends one batch of records for a channel.
func (p *peer) send(channel int, values ...string) {
	p.d.t.Helper()
	p.write(p.batch(frame.KindRecords, len(values), p.records(channel, values...)))
}

// ask announces a batch of one record, and returns its cost.
func (p *peer) ask(value string) int {
	p.d.t.Helper()
	cost := frame.Cost(1, len(p.records(0, value)), p.Declaration.Consumers)
	p.say(frame.TypeBacklog, uint64(cost), uint64(cost))
	return cost
}

func (p *peer) event(kind frame.Kind, value uint64) {
	p.d.t.Helper()
	p.write(p.batch(kind, 0, binary.LittleEndian.AppendUint64(nil, value)))
}

func (p *peer) end() { p.d.t.Helper(); p.event(frame.KindEnd, 0) }

func (p *peer) done(consumers ...int) {
	p.d.t.Helper()
	p.tell(frame.TypeDone, transcript.Set(consumers...))
}

// at is the producer's position after so many batches.
func (p *peer) at(next uint64) frame.Position {
	position := p.Position
	position.Next = next
	return position
}

// atEnd is its position after an End that is the last batch that it has sent.
func (p *peer) atEnd() frame.Position {
	position := p.at(p.next)
	position.Ended = true
	return position
}

// gone is atEnd once the producer knows of the confirmation.
func (p *peer) gone() frame.Position {
	position := p.atEnd()
	position.Done = true
	return position
}

func (p *peer) confirm(position frame.Position) {
	p.d.t.Helper()
	p.tell(frame.TypeConfirm, position)
}

// hears checks all that the peer has heard since the last check.
func (p *peer) hears(patterns ...string) {
	p.d.t.Helper()
	check.Lines(p.d.t, p.heard, patterns...)
	p.heard = nil
}

// hearsLast checks only the last of it.
func (p *peer) hearsLast(patterns ...string) {
	p.d.t.Helper()
	p.heard = p.heard[max(0, len(p.heard)-len(patterns)):]
	p.hears(patterns...)
}

// isIn checks that the peer has been welcomed and is still connected.
func (p *peer) isIn() *peer {
	p.d.t.Helper()
	if p.conn.closed || len(p.frames) == 0 {
		p.d.t.Fatalf("%s is not connected: %q", p.Label, p.heard)
	}
	p.heard = nil
	return p
}

func (p *peer) exclusive() int {
	n, _ := rules.ProducerCredit(p.Declaration)
	return n
}

// setRoom says how many more bytes the connection takes.
func (p *peer) setRoom(bytes int) {
	p.d.t.Helper()
	p.conn.room = bytes
	p.link.Writable()
	p.d.flush()
}

func (p *peer) receive(h frame.Header, payload []byte) {
	line := transcript.Line(h.Type, payload)
	p.frames = append(p.frames, h)
	switch h.Type {
	case frame.TypeWelcome:
		p.welcome, _ = wire.ParseWelcome(payload)
		p.Resume, p.next, p.history = true, p.welcome.Next, p.welcome.History
		if p.Consumer && !p.stingy {
			p.answers = frame.AppendNumbers(p.answers, frame.TypeCredit, 1<<30)
		}
	case frame.TypeClose:
		p.history = wire.ParseClose(payload).History
	case frame.TypeProducer:
		info, _ := frame.ParseProducer(payload)
		p.met = append(p.met, info)
	case frame.TypeCredit:
		p.credit += int(binary.LittleEndian.Uint64(payload))
		return
	case frame.TypeRelease:
		if !p.stingy {
			return
		}
	case frame.TypeHeartbeat:
		echo := append(make([]byte, frame.HeaderBytes), payload...)
		frame.Seal(echo, frame.TypeHeartbeat, true)
		p.answers, p.heartbeats = append(p.answers, echo...), append(p.heartbeats, echo[frame.HeaderBytes:])
		return
	case frame.TypeData:
		p.heard = append(p.heard, strings.Fields(line)[1:]...)
		return
	case wire.TypeOrder:
		p.order, _ = wire.ParseNote(payload)
	case wire.TypeGranted:
		p.granted, _ = wire.ParseNote(payload)
	case wire.TypeLayout:
		return
	case wire.TypeRing, wire.TypeRingData:
		p.heard = append(p.heard, p.memory.receive(h.Type, payload)...)
		return
	}
	p.heard = append(p.heard, line)
}

// conn is the daemon's end of a peer's connection.
type conn struct {
	peer   *peer
	room   int
	unread []byte
	closed bool
}

func (c *conn) Close() { c.closed = true }

func (c *conn) Writev(parts [][]byte) (n int) {
	if c.closed {
		c.peer.d.t.Fatalf("%s was written to after its connection closed", c.peer.Label)
	}
	for _, part := range parts {
		part = part[:min(len(part), c.room)]
		c.unread, c.room, n = append(c.unread, part...), c.room-len(part), n+len(part)
	}
	for {
		h, payload, err := frame.Decode(c.unread, math.MaxInt)
		if errors.Is(err, frame.ErrIncomplete) {
			return n
		} else if err != nil {
			c.peer.d.t.Fatal(err)
		}
		c.peer.receive(h, payload)
		c.unread = c.unread[frame.HeaderBytes+len(payload):]
	}
}

func text(bytes int) string { return strings.Repeat("v", bytes) }
