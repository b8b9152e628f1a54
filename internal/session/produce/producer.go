// Package produce is a producer's protocol logic: batching, credit, retention and replay.
package produce

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/shuffled-dev/shuffled/credit"
	"github.com/shuffled-dev/shuffled/frame"
	"github.com/shuffled-dev/shuffled/internal/batching"
	"github.com/shuffled-dev/shuffled/internal/rules"
	"github.com/shuffled-dev/shuffled/internal/session"
	"github.com/shuffled-dev/shuffled/internal/wire"
	"github.com/shuffled-dev/shuffled/selector"
)

// ErrFull means that the producer's buffer has no room until more is confirmed.
var ErrFull = errors.New("the buffer is full")

// ErrPaced is like ErrFull, but the buffer has room, and would take the record after
// StopPacing. Confirmations are flowing, so it is better to wait for the next. If none
// comes soon, the producer stops pacing by itself.
var ErrPaced = errors.New("the window is full")

// busyTick is how often a producer at work looks at whether it is blocked.
const busyTick = 25 * time.Millisecond

// Producer is one incarnation of a producer. Its Link talks to the daemon.
type Producer struct {
	outbox
	maxRecord int
	short     shortRule
	keyWidth  int // 0 for any
	custom    bool
	stored    bool

	session.Link
	greeting      wire.Hello // its Position is the state at the last confirmed batch
	notify, hurry func()

	idle, ended bool
	err         error
	succeeded   bool

	credit           credit.Window
	next             uint64 // the batch to send next on this connection
	sent             uint64 // batches written to any connection
	inUse            uint64 // the first batch that the driver may be writing
	arrived          uint64 // the batch that the daemon last asked for
	confirmedRecords uint64
	stuck            bool // on credit or behind a barrier

	// Waiters is the number of the application's calls that are blocked.
	Waiters                 int
	progressAt, idleCheckAt time.Time
	flowingAt               time.Time // when a batch was last confirmed, or the timer became busy
	busy                    bool      // the timer is ticking fast
	roster                  roster
}

// New returns a producer that has not connected yet. Hello must be valid.
func New(now time.Time, addr string, hello wire.Hello, bufferBytes int, driver session.Driver) *Producer {
	d, routing := hello.Declaration, rules.Routing(hello.Declaration)
	hello.Position.Watermark = math.MinInt64
	blockBytes := batching.BatchBytes(d, bufferBytes)
	p := &Producer{
		outbox:    outbox{limit: bufferBytes, window: batching.NewWindow(blockBytes, bufferBytes), paced: true, blockBytes: blockBytes, consumers: d.Consumers},
		maxRecord: d.MaxRecordBytes, custom: routing.Partitioner == selector.Custom,
		greeting: hello, notify: driver.Notify, hurry: driver.Hurry, inUse: math.MaxUint64, progressAt: now,
	}
	if routing.Partitioner == selector.Hash {
		p.keyWidth = routing.KeyType.Width()
	}
	if !p.custom {
		p.short = newShortRule(d.MaxRecordBytes, p.keyWidth)
	}
	if p.stored = hello.Stored(); p.stored { // a whole region is confirmed at once
		p.window = batching.NewWindow(bufferBytes, bufferBytes)
	}
	p.Init(p, addr, now, hello.Timeout)
	p.roster.first, p.roster.end = routing.Outputs(hello.Position.Index)
	return p
}

func (p *Producer) appendAny(lane *Lane, channel int, key, value []byte) error {
	n := len(key) + len(value)
	if n > p.maxRecord || p.keyWidth != 0 && len(key) != p.keyWidth || uint(channel) >= uint(p.consumers) {
		return p.refuse(channel, key, n)
	}
	n += frame.MaxRecordOverhead
	if p.collect(); p.lane != lane || p.count == frame.MaxBatchRecords || n > cap(p.tail)-len(p.tail) {
		if err := p.begin(n, lane, true); err != nil {
			return err
		}
	}
	if p.custom {
		p.tail = binary.LittleEndian.AppendUint16(p.tail, uint16(channel))
	}
	p.tail = frame.AppendRecord(p.tail, key, value)
	p.count++
	if prefixBytes+n > p.blockBytes {
		p.sealRecords()
	}
	return nil
}

func (p *Producer) refuse(channel int, key []byte, size int) error {
	switch {
	case size > p.maxRecord:
		return frame.Errorf(frame.CodeTooLarge, "the record has %d bytes of key and value, limit %d: raise the exchange's MaxRecordBytes (--max-record)", size, p.maxRecord)
	case channel < 0 || channel >= p.consumers:
		return frame.Errorf(frame.CodeInvalid, "the partition function returned %d, and must return 0 to %d", channel, p.consumers-1)
	}
	return frame.Errorf(frame.CodeInvalid, "the key has %d bytes, and an %v key has %d, big-endian", len(key), rules.Routing(p.greeting.Declaration).KeyType, p.keyWidth)
}

// begin opens a batch with room for n bytes. An idle producer that shows signs of
// life becomes active first.
func (p *Producer) begin(n int, lane *Lane, activate bool) error {
	switch {
	case p.err != nil:
		return p.err
	case p.ended:
		return session.ErrClosed
	case p.idle && activate:
		if err := p.Event(frame.KindActive, 0); err != nil {
			return err
		}
	}
	p.Wake()
	err := p.open(n, lane, p.inUse)
	if errors.Is(err, ErrPaced) && !p.busy {
		p.hurry()
	}
	return err
}

// StopPacing lets the producer fill its whole buffer, until confirmations flow again.
func (p *Producer) StopPacing() {
	if p.paced {
		p.paced = false
		p.notify()
	}
}

// Event adds an event after the records so far, or returns ErrFull or ErrPaced.
func (p *Producer) Event(kind frame.Kind, value uint64) error {
	switch {
	case kind == frame.KindEnd && p.ended:
		return nil
	case kind != frame.KindEnd && p.stored:
		return frame.Errorf(frame.CodeInvalid, "a stored exchange carries no watermarks or barriers")
	case kind != frame.KindEnd && p.greeting.Declaration.Producers == 0:
		return frame.Errorf(frame.CodeInvalid, "an open exchange carries no watermarks or barriers: declare a producer count")
	case kind == frame.KindBarrier && value <= p.barrier:
		return frame.Errorf(frame.CodeInvalid, "barrier id %d must be above %d: ids increase from 1", value, p.barrier)
	}
	if err := p.begin(8, nil, kind == frame.KindWatermark); err != nil {
		return err
	}
	p.sealEvent(kind, value)
	p.ended = kind == frame.KindEnd
	if kind == frame.KindIdle || kind == frame.KindActive {
		p.idle = kind == frame.KindIdle
	}
	return nil
}

// Flush returns a mark for Flushed, and lets manual consumers know of the wait.
func (p *Producer) Flush() (mark uint64) {
	if p.end() > p.confirmed && p.Up() && !p.stored {
		p.SendNumbers(frame.TypeWaiting)
	}
	return p.end()
}

// Flushed reports whether everything added before the mark has been confirmed.
func (p *Producer) Flushed(mark uint64) bool { return p.succeeded || p.confirmed >= mark }

// Succeeded reports whether every consumer has confirmed the producer's End.
func (p *Producer) Succeeded() bool { return p.succeeded }

// Err returns why the producer has failed, or nil.
func (p *Producer) Err() error { return p.err }

// Abort fails the producer with err, and tells the daemon the reason if it can. It has no
// effect on a producer that has failed or succeeded.
func (p *Producer) Abort(now time.Time, err error, reason string) {
	p.fail(err)
	p.Leave(now, frame.Errorf(frame.CodeProducerLost, "%s", reason))
}

func (p *Producer) fail(err error) {
	if p.err == nil && !p.succeeded {
		p.sealRecords() // so that the next Append looks at err
		p.err = err
		p.notify()
	}
}

// inDoubt adds to a failure the records that may or may not have been consumed. A stored attempt
// has none such, since it counts whole or not at all.
func (p *Producer) inDoubt(err error) error {
	p.collect()
	if total := p.records + uint64(p.count); total > p.confirmedRecords && !p.stored {
		return fmt.Errorf("%w; records %d to %d of this producer, counting from 1, are not confirmed", err, p.confirmedRecords+1, total)
	}
	return err
}

// Tick runs the timers, and returns how soon to call again.
func (p *Producer) Tick(now time.Time) time.Duration {
	p.giveUpIfLate(now)
	p.CheckTimers(now)
	if !p.busy {
		p.flowingAt = now
	} else if now.Sub(p.flowingAt) >= busyTick {
		p.StopPacing()
	}
	p.busy = false
	if p.end() == p.confirmed && !p.ended {
		p.progressAt = now
		p.handBack(now)
		return session.TickFor(p.greeting.Timeout)
	}
	switch {
	case !p.Up() || p.Leaving():
	case p.stored:
		p.askForWrite(now)
	default:
		p.checkConsumers(now)
	}
	if p.busy = now.Sub(p.progressAt) < time.Second || p.paced; p.busy {
		return min(busyTick, session.TickFor(p.greeting.Timeout))
	}
	return session.TickFor(p.greeting.Timeout)
}

// giveUpIfLate ends a producer that has not heard a daemon for the grace period. That
// includes one whose process was frozen: consumers may have forgotten what they saw of it.
func (p *Producer) giveUpIfLate(now time.Time) {
	patience := p.greeting.Grace
	if p.Welcomed() {
		patience = max(patience, p.greeting.Timeout) // or a quiet link would count
	}
	if now.Sub(p.HeardAt()) > patience && !p.Retired() {
		p.fail(p.inDoubt(session.Unavailable(p.Describe(), patience, p.LastErr())))
		p.Retire()
	}
}

// checkConsumers is for a producer that has something unconfirmed.
func (p *Producer) checkConsumers(now time.Time) {
	grace := p.greeting.Grace
	if index, ok := p.roster.lost(now, grace); ok && now.Sub(p.progressAt) > grace {
		err := p.inDoubt(frame.Errorf(frame.CodeConsumerLost, "consumer %d of %s left and did not return within %v", index, rules.Title(p.greeting.Exchange, p.greeting.Run), grace))
		p.Abort(now, err, err.Error())
	} else if (p.Waiters > 0 || p.stuck) && p.Quiet() {
		p.SendNumbers(frame.TypeWaiting)
	}
}

// askForWrite has the daemon write what it holds of a stored exchange, if nothing else will
// unblock the application. Asking sooner would make for small regions, which are slow to read.
func (p *Producer) askForWrite(now time.Time) {
	if p.Waiters > 0 && !p.ended && p.next == p.end() && now.Sub(p.progressAt) >= busyTick && p.Quiet() {
		p.SendNumbers(frame.TypeWaiting)
	}
}

func (p *Producer) handBack(now time.Time) {
	if !p.Up() || now.Sub(p.idleCheckAt) < session.MaxTick {
		return
	}
	p.idleCheckAt = now
	exclusive, _ := rules.ProducerCredit(p.greeting.Declaration)
	if n := p.credit.HandBack(exclusive); n > 0 {
		p.SendNumbers(frame.TypeRelease, uint64(n))
	}
}

// WaitingFor names who is absent, or returns "".
func (p *Producer) WaitingFor() string {
	switch {
	case p.Retired():
		return ""
	case !p.Connected():
		return p.Describe()
	}
	return p.Explain(p.roster.absentees())
}
