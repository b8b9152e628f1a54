package exchange_test

import (
	"slices"
	"testing"
	"time"

	"github.com/rs/zerolog"

	"github.com/shuffled-dev/shuffled/frame"
	"github.com/shuffled-dev/shuffled/internal/exchange"
	"github.com/shuffled-dev/shuffled/internal/memseg"
	"github.com/shuffled-dev/shuffled/internal/rules"
	"github.com/shuffled-dev/shuffled/internal/testkit/check"
)

func TestFramesSurviveAnySplitInEitherDirection(t *testing.T) {
	d := newDaemon(t, 1, 1)
	p, c := d.pair()
	c.setRoom(0)
	before := d.totals()
	batch := p.batch(frame.KindRecords, 2, p.records(0, "one", "two"))
	for b := range slices.Chunk(batch, 1) {
		p.write(b)
	}
	size := frame.HeaderBytes + frame.RunHeaderBytes + 10
	for range size {
		c.hears()
		c.setRoom(1)
	}
	c.hears("#1/0:one,two")
	after := d.totals()
	check.Equal(t, after.Reads-before.Reads, uint64(len(batch)))
	check.Equal(t, after.BytesIn-before.BytesIn, uint64(len(batch)))
	check.Equal(t, after.BytesCarried, uint64(len(batch)))
	check.Equal(t, after.BytesOut-before.BytesOut, uint64(size))
	check.Equal(t, after.Writes-before.Writes, uint64(size+1))
}

func TestALargeBatchIsGatheredInThePool(t *testing.T) {
	d := newDaemon(t, 1, 1)
	p, c := d.pair()
	for _, completes := range []bool{false, true} {
		p.connect().ask(text(maxRecord))
		batch := p.batch(frame.KindRecords, 1, p.records(0, text(maxRecord)))
		p.write(batch[:100])
		check.Equal(t, d.status().UsedBytes, len(batch)-frame.HeaderBytes)
		if completes {
			p.write(batch[100:])
			c.hears("#1/0:<200000>")
			c.confirm(p.at(1))
		} else {
			p.cut()
		}
		check.Equal(t, d.status().UsedBytes <= memseg.SegmentBytes, true)
	}
}

func TestAFrameThatMayNotBeSentIsRefusedByItsHeader(t *testing.T) {
	const limit = 4<<10 + 64
	sized := func(kind frame.Type, bytes int) []byte {
		f := make([]byte, frame.HeaderBytes+bytes)
		frame.Seal(f, kind, false)
		return f
	}
	d := newDaemon(t, 1, 1)
	p, c := d.pair()
	for _, split := range []int{0, 20} {
		f := sized(frame.TypeHeartbeat, limit)
		p.write(f[:split])
		p.write(f[split:])
		p.isIn()
	}
	p.write(sized(frame.TypeHeartbeat, limit+1))
	p.hears("close too large*")
	p.connect().isIn().write(sized(frame.TypeHeartbeat, limit+1)[:20])
	p.hears("close too large*")
	p.connect().isIn().write(sized(frame.TypeBatch, 70_000)[:20])
	p.hears("close credit overrun*")
	c.write(sized(frame.TypeBatch, limit+1)[:20])
	c.hears("close too large*")
}

func TestABatchMaySpendAllTheCredit(t *testing.T) {
	for _, split := range []int{0, 20} {
		p, c := newDaemon(t, 1, 1).pair()
		batch := p.batch(frame.KindRecords, 1, p.records(0, text(frame.MaxBatchBytes-6)))
		check.Equal(t, p.credit, 0)
		p.write(batch[:split])
		check.Equal(t, p.d.status().UsedBytes, 0) // it is gathered outside the segments
		p.write(batch[split:])
		c.hears("#1/0:<*>")
	}
}

func TestADamagedFrameAsksForAReconnect(t *testing.T) {
	p, _ := newDaemon(t, 1, 1).pair()
	f := frame.AppendNumbers(nil, frame.TypeBacklog, 1, 1)
	f[len(f)-1]++
	p.write(f)
	p.hears("retry corrupt frame*")
}

func TestAQuietLinkGetsHeartbeatsAndASilentOneIsDropped(t *testing.T) {
	d := newDaemon(t, 1, 1)
	p, c := d.pair(released)
	d.pass(timeout*2/5 - 1)
	check.Equal(t, len(p.heartbeats), 0)
	d.pass(1)
	check.Prints(t, p.heartbeats, "[[0 148 53 119 0 0 0 0]]") // two seconds
	check.Prints(t, c.heartbeats, "[[]]")

	c.silent = true
	d.pass(timeout)
	check.Equal(t, len(c.heartbeats), 3)
	c.hears()
	d.pass(tick)
	c.hears("retry timed out: the daemon heard nothing from the client for 5.25s")
	p.hears("consumers")
}

func TestHeartbeatsDoNotPileUpBehindAFullSocket(t *testing.T) {
	d := newDaemon(t, 1, 1)
	p, _ := d.pair()
	p.setRoom(0)
	for range 4 {
		d.pass(timeout)
		p.say(frame.TypeHeartbeat)
	}
	p.setRoom(1000)
	check.Equal(t, len(p.heartbeats), 2) // one begun, and one queued
}

func TestTheHubTicksAsOftenAsItsLinksNeed(t *testing.T) {
	d := newDaemon(t, 1, 1)
	check.Equal(t, d.Tick(d.now), tick)
	d.consumer(0, func(c *peer) { c.Timeout = 80 * time.Millisecond })
	check.Equal(t, d.Tick(d.now), 10*time.Millisecond)
	check.Equal(t, exchange.TickFor(0), rules.MinTimeout/8)
}

func TestDirtySaysWhetherThereIsSomethingToFlush(t *testing.T) {
	d := newDaemon(t, 1, 1)
	p, _ := d.pair()
	check.Equal(t, d.Dirty(), false)
	d.late = true
	p.send(0, "a")
	check.Equal(t, d.Dirty(), true)
}

func TestAClientThatNeverReadsIsDroppedBeforeItsQueueGrowsWithoutBound(t *testing.T) {
	d := newDaemon(t, 0, 1)
	d.Log = zerolog.Nop()
	_, c := d.pair()
	c.setRoom(0)
	perProducer := 2 * len(frame.Append(nil, frame.TypeProducer, frame.Producer{Label: text(frame.MaxLabelBytes)}))
	queued := 0
	for n := uint64(100); !c.conn.closed && queued < 3*frame.MaxControlBytes; n, queued = n+1, queued+perProducer {
		d.producer(1, func(p *peer) { p.Position.Incarnation, p.Label = n, text(frame.MaxLabelBytes) }).leave(frame.CodeProducerLost)
		d.peers = d.peers[:2]
	}
	if !c.conn.closed || queued < 2*frame.MaxControlBytes {
		t.Fatalf("closed is %v after %d bytes", c.conn.closed, queued)
	}
	check.Equal(t, d.totals().LinkErrors, 1)
	c.connect().isIn()
}

func TestAConsumerMayBeToldOfThousandsOfReportedEndsAtOnce(t *testing.T) {
	const producers = 2500
	d := newDaemon(t, producers, 1)
	c, position := d.consumer(0), d.elsewhere(0).atEnd()
	var reports []byte
	for i := range producers {
		position.Index, position.Incarnation = i, uint64(100+i)
		reports = frame.Append(reports, frame.TypeConfirm, position)
	}
	c.write(reports)
	check.Equal(t, len(d.consumer(0).isIn().met), producers)
}

func TestALastWordIsNeverWrittenIntoTheMiddleOfAFrame(t *testing.T) {
	for _, room := range []int{5, frame.HeaderBytes + 5} {
		d := newDaemon(t, 1, 1)
		p, c := d.pair()
		c.setRoom(room)
		p.send(0, "a")
		c.conn.room = 1000
		p.leave(frame.CodeProducerLost)
		check.Equal(t, len(c.conn.unread), room)
		check.Equal(t, c.conn.closed, true)
		c.connect().hears("close producer lost*")
	}
}

func TestFramesAfterTheOneThatEndsARunAreIgnored(t *testing.T) {
	d := newDaemon(t, 1, 1)
	p, c := d.pair()
	p.write(append(frame.Append(nil, frame.TypeClose, frame.Errorf(frame.CodeProducerLost, "no")), p.batch(frame.KindRecords, 1, p.records(0, "a"))...))
	c.hears("close producer lost*")
	p.send(0, "b")
	check.Equal(t, d.totals().Records, 0)
}

func TestClosingTheHubWritesWhatIsDueAndSaysGoodbye(t *testing.T) {
	d := newDaemon(t, 1, 1)
	p, c := d.pair()
	d.late = true
	p.send(0, "a")
	d.Close(d.now)
	c.hears("#1/0:a", "retry leaving*")
	p.hears("retry leaving*")
}
