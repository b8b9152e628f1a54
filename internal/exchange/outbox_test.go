package exchange_test

import (
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/shuffled-dev/shuffled/frame"
	"github.com/shuffled-dev/shuffled/internal/testkit/check"
	"github.com/shuffled-dev/shuffled/internal/wire"
)

func TestBatchesAreReadFromTheOutboxInAnyMixWithTheSocket(t *testing.T) {
	d := newDaemon(t, 1, 1)
	p, c := d.producer(0, sharing), d.consumer(0).isIn()
	check.Prints(t, []any{p.shares(), p.link.UsesOutbox(), d.status().Producers[0].Transport}, "[true true shm]")
	before := d.totals()
	frames := slices.Concat(
		p.batch(frame.KindRecords, 2, p.records(0, "a", "b")),
		p.batch(frame.KindWatermark, 0, []byte{7, 0, 0, 0, 0, 0, 0, 0}),
		p.batch(frame.KindRecords, 1, p.records(0, text(1000))),
	)
	p.post(frames)
	check.Equal(t, d.totals().BytesShared, uint64(len(frames)))
	check.Equal(t, d.totals().BytesIn-before.BytesIn, uint64(len(frames)+frame.HeaderBytes+16))
	clear(p.memory.outbox)
	p.post(nil)
	p.send(0, "c")
	p.post(p.batch(frame.KindEnd, 0, make([]byte, 8)))
	c.hears("#1/0:a,b", "#1/1:Watermark=7", "#1/2:<1000>", "#1/3:c", "#1/4:End")
	p.isIn()
}

func TestAnOutboxFrameThatPointsToAnythingButBatchesEndsTheLink(t *testing.T) {
	const outside, changed = "malformed frame: * lie outside the outbox, which has 262144", "malformed frame: the outbox has changed*"
	at := func(offset, length uint64) func(*peer, []byte) {
		return func(p *peer, _ []byte) { p.say(wire.TypeOutbox, offset, length) }
	}
	for name, tt := range map[string]struct {
		mistake func(p *peer, batch []byte)
		want    string
	}{
		"no length":           {func(p *peer, _ []byte) { p.say(wire.TypeOutbox, 0) }, "malformed frame: control frame ends*"},
		"starts too late":     {at(outboxBytes+1, 0), outside},
		"ends too late":       {at(1, outboxBytes), outside},
		"overflows":           {at(2, math.MaxUint64), outside},
		"wiped":               {at(0, outboxBytes), changed},
		"part of a header":    {func(p *peer, b []byte) { p.post(b[:5]) }, changed},
		"part of a batch":     {func(p *peer, b []byte) { p.post(b[:len(b)-1]) }, changed},
		"another type":        {func(p *peer, b []byte) { frame.Seal(b, frame.TypeData, false); p.post(b) }, changed},
		"a checksum":          {func(p *peer, b []byte) { frame.Seal(b, frame.TypeBatch, true); p.post(b) }, changed},
		"a short batch":       {func(p *peer, b []byte) { frame.Seal(b[:20], frame.TypeBatch, false); p.post(b[:20]) }, "malformed frame: Batch frame ends*"},
		"a batch out of turn": {func(p *peer, b []byte) { p.post(append(p.batch(frame.KindEnd, 0, make([]byte, 8)), b...)) }, "malformed frame: batch 1 arrived where 0*"},
		"too large":           {func(p *peer, _ []byte) { p.post(p.batch(frame.KindRecords, 1, make([]byte, maxRecord+100))) }, "too large: frame of type*"},
	} {
		t.Run(name, func(t *testing.T) {
			d := newDaemon(t, 1, 1)
			p := d.producer(0, sharing).isIn()
			tt.mistake(p, p.batch(frame.KindRecords, 1, p.records(0, "a")))
			p.hears("close " + tt.want)
			check.Equal(t, d.status().Records, 0)
		})
	}
}

func TestSharedMemoryIsUsedOnlyIfItIsOfferedAndPossible(t *testing.T) {
	for name, o := range map[string]option{
		"not offered":    func(p *peer) { sharing(p); p.Features &^= wire.FeatureShared },
		"another socket": func(p *peer) { sharing(p); p.memory = nil },
	} {
		t.Run(name, func(t *testing.T) {
			d := newDaemon(t, 1, 1)
			p, c := d.producer(0, o).isIn(), d.consumer(0, o).isIn()
			check.Prints(t, []bool{p.shares(), c.shares(), p.link.UsesOutbox()}, "[false false false]")
			p.send(0, "a")
			p.say(wire.TypeOutbox, 0, 0)
			p.hears("consumers present=0", "close malformed frame: a producer may not send a frame of type 20")
			c.say(wire.TypeRingDone, 1, 0)
			c.hears("#1/0:a", "close malformed frame: a consumer may not send a frame of type 23")
		})
	}
	d := newDaemon(t, 1, 1)
	check.Equal(t, d.producer(0, sharing, func(p *peer) { p.memory.outbox = nil }).isIn().shares(), false)
	check.Equal(t, strings.Contains(d.log.String(), "cannot share"), false)
}

func TestAnOutboxIsChargedUntilItsLinkEnds(t *testing.T) {
	d := newDaemon(t, 1, 1)
	p := d.producer(0, sharing)
	d.pass(time.Second)
	check.Equal(t, d.Pool.Stats().Shared, outboxBytes)
	p.isIn().cut()
	check.Equal(t, d.Pool.Stats().Shared, 0)
	check.Equal(t, p.link.UsesOutbox(), false)
}

func TestAnOutboxThatDoesNotFitIsDeclinedAndLoggedOnceAMinute(t *testing.T) {
	d := newDaemon(t, 1, 1)
	p := d.elsewhere(0, sharing)
	p.memory.outbox = make([]byte, poolBytes/2)
	var logged []int
	for _, span := range []time.Duration{time.Minute - 1, 1, 1} {
		check.Equal(t, p.connect().isIn().shares(), false)
		logged = append(logged, strings.Count(d.log.String(), "cannot share memory"))
		d.now = d.now.Add(span)
	}
	check.Prints(t, logged, "[1 1 2]")
	d.logged(`"client":"producer 0*raise --memory*records go through the socket`)
}

func TestOnlyAsManyOutboxesAsNeededAreRecalled(t *testing.T) {
	d := newDaemon(t, 3, 1)
	plain, first, second := d.producer(0), d.producer(1, sharing), d.producer(2, sharing)
	newcomer := d.demand()
	first.hearsLast(recalled)
	second.isIn()
	plain.isIn()
	check.Equal(t, first.connect().isIn().shares(), false)
	newcomer.connect().isIn()
}
