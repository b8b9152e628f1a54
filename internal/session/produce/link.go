package produce

import (
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/shuffled-dev/shuffled/credit"
	"github.com/shuffled-dev/shuffled/frame"
	"github.com/shuffled-dev/shuffled/internal/batching"
	"github.com/shuffled-dev/shuffled/internal/buffers"
	"github.com/shuffled-dev/shuffled/internal/session"
	"github.com/shuffled-dev/shuffled/internal/wire"
)

// OnHello implements [session.Role].
func (p *Producer) OnHello() wire.Hello {
	h := p.greeting
	h.Position.Next, h.Sent, h.Finished = p.confirmed, p.sent, p.roster.finished
	return h
}

// OnWait implements [session.Role].
func (p *Producer) OnWait(time.Time, wire.History) {}

// OnWelcome implements [session.Role].
func (p *Producer) OnWelcome(now time.Time, w wire.Welcome) error {
	p.giveUpIfLate(now)
	if w.Next < p.confirmed || w.Next > p.sent {
		return frame.Errorf(frame.CodeMalformed, "the daemon asks for batch %d, and this producer holds %d to %d", w.Next, p.confirmed, p.sent)
	}
	if w.Next > p.arrived {
		p.Progressed()
	}
	p.next, p.arrived, p.credit, p.roster.known = w.Next, w.Next, credit.Window{}, false
	return nil
}

// OnFrame implements [session.Role].
func (p *Producer) OnFrame(now time.Time, t frame.Type, payload *buffers.Buffer) (kept bool, err error) {
	switch t {
	case frame.TypeCredit:
		var n uint64
		err = frame.ParseNumbers(payload.B, &n)
		p.credit.Grant(n)
	case frame.TypeConfirmed:
		var batches, resolved uint64
		if err = frame.ParseNumbers(payload.B, &batches, &resolved); err == nil {
			err = p.confirm(now, batches, resolved)
		}
	case frame.TypeConsumers:
		var c frame.Consumers
		if c, err = frame.ParseConsumers(payload.B); err == nil {
			p.review(now, c)
		}
	default:
		err = session.Unexpected(t)
	}
	if p.stuck {
		p.Wake()
	}
	return false, err
}

func (p *Producer) confirm(now time.Time, batches, resolved uint64) error {
	if batches > p.next {
		return frame.Errorf(frame.CodeMalformed, "the daemon confirmed %d batches, and was sent %d", batches, p.next)
	}
	position := &p.greeting.Position
	var b batch
	bytes := 0
	for ; p.confirmed < batches; p.confirmed++ {
		b = p.batches.Pop()
		bytes += len(b.frame)
		p.confirmedRecords += uint64(b.count)
		if b.kind != frame.KindRecords {
			session.ApplyEvent(position, b.kind, b.frame[prefixBytes:])
		}
	}
	if bytes > 0 {
		p.progressAt, p.flowingAt, p.paced = now, now, true
		p.window.Confirmed(now, bytes, now.Sub(b.sentAt))
		p.Progressed()
	}
	position.Resolved = max(position.Resolved, resolved)
	p.recycle(p.inUse)
	p.notify()
	return nil
}

// review takes in who is connected and who has confirmed the End.
func (p *Producer) review(now time.Time, c frame.Consumers) {
	if !p.endSent() {
		c.Finished = nil
	}
	if !p.roster.update(now, c) {
		return
	}
	session.Queue(&p.Link, frame.TypeDone, p.roster.finished)
	p.Wake()
	if p.roster.allFinished() {
		p.succeed()
		p.Leave(now, nil) // the daemon answers the last Done
	}
}

func (p *Producer) endSent() bool { return p.ended && p.sent == p.sealed() }

func (p *Producer) succeed() {
	p.succeeded = p.err == nil
	p.notify()
}

// OnOutput implements [session.Role].
func (p *Producer) OnOutput(now time.Time, dst [][]byte) [][]byte {
	p.written()
	if p.err != nil || p.succeeded {
		return dst
	}
	first, checksum := p.next, p.Features()&frame.FeatureChecksum != 0
	for n := 0; n < batching.ProducerWriteBytes && p.affordNext(); p.next++ {
		b := p.at(p.next)
		f := b.frame
		b.sentAt = now
		frame.Seal(f, frame.TypeBatch, checksum)
		dst, n = appendJoined(dst, f), n+len(f)
	}
	if p.next > first {
		p.inUse, p.sent = first, max(p.sent, p.next)
	}
	return dst
}

// appendJoined appends f to dst, as part of the last slice if it follows it in memory.
func appendJoined(dst [][]byte, f []byte) [][]byte {
	if n := len(dst); n > 0 {
		if last := dst[n-1]; len(last) < cap(last) && &last[:len(last)+1][len(last)] == &f[0] {
			dst[n-1] = last[:len(last)+len(f)]
			return dst
		}
	}
	return append(dst, f)
}

// written notes that the driver has let go of the last output.
func (p *Producer) written() {
	wasInUse := p.inUse
	p.inUse = math.MaxUint64
	if wasInUse < p.confirmed {
		p.recycle(p.inUse)
		p.notify()
	}
}

// affordNext spends the credit for the next batch, or announces it.
func (p *Producer) affordNext() bool {
	var next batch
	switch p.stuck = false; {
	case p.next < p.sealed():
		next = *p.at(p.next)
	case p.count > 0:
		p.collect()
		next = batch{cost: p.openCost(), after: p.barrier}
	default:
		return false
	}
	if p.stuck = next.after > p.greeting.Position.Resolved; p.stuck {
		return false
	}
	p.stuck = !p.stored && !p.credit.Spend(next.cost)
	announce := p.stuck && p.credit.Announce()
	if announce {
		p.SendNumbers(frame.TypeBacklog, uint64(next.cost), uint64(next.cost+p.held))
	}
	if p.next == p.sealed() && (announce || !p.stuck) {
		p.sealRecords() // its cost is now fixed
	}
	return !p.stuck
}

// OnDown implements [session.Role].
func (p *Producer) OnDown(_ time.Time, why error, _ bool) {
	p.written()
	p.window.Reconnected()
	switch {
	case errors.Is(why, frame.CodeFinished) && p.endSent():
		p.succeed()
	case session.Final(why):
		p.fail(p.inDoubt(fmt.Errorf("daemon at %s: %w", p.Addr, why)))
	}
}
