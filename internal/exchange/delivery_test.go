package exchange_test

import (
	"testing"
	"time"

	"github.com/shuffled-dev/shuffled/frame"
	"github.com/shuffled-dev/shuffled/internal/memseg"
	"github.com/shuffled-dev/shuffled/internal/testkit/check"
	"github.com/shuffled-dev/shuffled/selector"
)

func TestARunFromHelloToFinish(t *testing.T) {
	d := newDaemon(t, 1, 2)
	first := d.consumer(0)
	first.hears("welcome")
	check.Equal(t, first.welcome.Daemon, d.ID)
	d.lists("waiting")

	p := d.producer(0)
	p.hears("welcome", "consumers present=0")
	first.hears("declaration", "producer #2")
	check.Equal(t, p.credit, p.exclusive())
	d.lists("running")
	d.logged(`"exchange":"x","run":"r"*"producers":1,"consumers":2*exchange declared`)

	p.send(0, "a", "b")
	p.send(1, "c")
	p.end()
	first.hears("#2/0:a,b", "#2/2:End")
	second := d.consumer(1)
	second.hears("welcome", "declaration", "producer #2", "#2/1:c", "#2/2:End")
	p.hears("consumers present=0,1")

	first.confirm(p.atEnd())
	p.hears("confirmed 1 0", "consumers present=0,1 finished=0")
	p.done(0)
	first.hears("producer #2 next=3 ended done")
	second.confirm(p.atEnd())
	p.hears("confirmed 3 0", "consumers present=0,1 finished=0,1")
	check.Equal(t, p.credit, p.exclusive())
	p.done(0, 1)
	p.hears("close finished*")
	first.hears("close finished*")
	second.hears("producer #2 next=3 ended done", "close finished*")
	d.lists()
	d.logged(`"records":3*exchange finished`)
	check.Equal(t, d.free(), poolBytes)
}

func TestDoneCountsOnlyForConsumersThatHaveConfirmedTheEnd(t *testing.T) {
	d := newDaemon(t, 1, 2)
	p, c := d.pair()
	p.end()
	c.hears("#1/0:End")
	p.done(0, 1)
	c.confirm(p.atEnd())
	p.done(1)
	c.hears()
	p.done(0)
	p.done(0)
	c.hears("producer #1 next=1 ended done")
	p.isIn()
}

func TestAReconnectedConsumerIsSentOnlyWhatItHasNotConfirmed(t *testing.T) {
	d := newDaemon(t, 1, 1)
	p, c := d.pair()
	for _, value := range []string{"a", "b", "c"} {
		p.send(0, value)
	}
	c.confirm(p.at(1))
	c.cut()
	p.hearsLast("consumers")
	c.stingy = true
	c.connect().hears("welcome", "declaration", "producer #1 next=1")
	c.confirm(p.at(2)) // of the last connection, and ahead of any credit
	c.say(frame.TypeCredit, 1000)
	c.hears("#1/2:c")
}

func TestAReconnectedProducerGoesOnFromWhatArrived(t *testing.T) {
	d := newDaemon(t, 1, 1)
	p, c := d.pair()
	p.send(0, "a")
	c.confirm(p.at(1))
	p.write(p.batch(frame.KindRecords, 1, p.records(0, "torn"))[:36])
	p.cut()
	p.connect().hears("welcome next=1", "confirmed 1 0", "consumers present=0")
	check.Equal(t, p.credit, p.exclusive())
	p.send(0, "b")
	c.hears("#1/0:a", "#1/1:b")
}

func TestASecondConnectionDisplacesTheFirst(t *testing.T) {
	d := newDaemon(t, 1, 1)
	p, _ := d.pair()
	old, oldLink := p.conn, p.link
	p.connect().hears("retry fenced: the same client has connected again", "welcome", "consumers present=0")
	check.Equal(t, old.closed, true)
	oldLink.Closed(d.now)
	p.send(0, "a")
	p.isIn()
}

func TestWhatWasConfirmedBeforeItsReplayIsNotSentAgain(t *testing.T) {
	d := newDaemon(t, 1, 1)
	p := d.producer(0, replaying(1, 3))
	c := d.consumer(0)
	c.hears("welcome", "declaration", "producer #1 next=1 replayed=3")
	p.hears("welcome next=1", "confirmed 1 0", "consumers", "consumers present=0")
	c.confirm(p.at(2))
	p.send(0, "b")
	p.hears("confirmed 2 0")
	p.send(0, "c")
	c.hears("#1/2:c")
}

func TestAnAnnouncedFragmentIsSentEvenIfItIsThenConfirmed(t *testing.T) {
	d := newDaemon(t, 1, 1)
	p, c := d.pair(stingy)
	p.send(0, "a")
	c.hears()
	c.say(frame.TypeCredit, 1)
	p.send(0, "b")
	c.hears("backlog 27 27")
	c.confirm(p.at(1))
	p.hears()
	c.say(frame.TypeCredit, 26)
	c.hears("#1/0:a", "backlog 27 27")
	check.Equal(t, d.status().Consumers[0].ConfirmedRecords, 1)

	c.confirm(p.at(2))
	c.cut()
	p.hearsLast("confirmed 2 0", "consumers")
}

func TestAHalfWrittenFragmentIsFinishedEvenIfItIsThenConfirmed(t *testing.T) {
	d := newDaemon(t, 1, 1)
	p, c := d.pair()
	c.setRoom(frame.HeaderBytes + 5)
	p.send(0, "a")
	c.confirm(p.at(1))
	p.hears()
	c.setRoom(1000)
	c.hears("#1/0:a")
	p.hears("confirmed 1 0")
}

func TestDataFramesStartSmallAndHoldWholeFragmentsWithinCredit(t *testing.T) {
	const fragment = frame.RunHeaderBytes + 3
	d := newDaemon(t, 1, 1)
	p := d.producer(0)
	for range 12 {
		p.send(0, "a")
	}
	c := d.consumer(0, stingy)
	c.say(frame.TypeCredit, 11*fragment+5)
	var sizes []int
	for _, h := range c.frames {
		if h.Type == frame.TypeData {
			sizes = append(sizes, h.Length/fragment)
		}
	}
	check.Prints(t, sizes, "[1 1 2 4 3]")
	c.hearsLast("#1/10:a", "backlog 27 27")
}

func TestDataIsChecksummedOnlyOnRequest(t *testing.T) {
	for _, feature := range []frame.Features{0, frame.FeatureChecksum} {
		d := newDaemon(t, 1, 1)
		p, c := d.pair(func(c *peer) { c.Features |= feature })
		p.send(0, text(50_000))
		c.hears("#1/0:<50000>")
		check.Equal(t, c.frames[len(c.frames)-1].Checksummed, feature != 0)
	}
}

func TestABroadcastIsKeptUntilTheSlowestConsumerConfirms(t *testing.T) {
	d := newDaemon(t, 1, 2)
	d.shape.Partitioner = uint8(selector.Broadcast)
	slow := d.consumer(1)
	p, fast := d.pair()
	p.send(0, "a")
	fast.hears("#2/0:a")
	slow.hears("#2/0:a")
	fast.confirm(p.at(1))
	p.hears()
	slow.confirm(p.at(1))
	p.hears("confirmed 1 0")
}

func TestAConsumerHearsOnlyOfTheProducersWiredToIt(t *testing.T) {
	d := newDaemon(t, 2, 2)
	d.shape.Partitioner = uint8(selector.Forward)
	other, p := d.producer(0), d.producer(1)
	p.send(0, "a")
	p.end()
	other.end()
	c := d.consumer(1)
	c.hears("welcome", "declaration", "producer #2", "#2/0:a", "#2/1:End")
	c.confirm(other.at(1))
	c.hears("close malformed frame: the consumer confirmed 1 batches of producer 0*")
	d.consumer(1).hears("welcome replaced", "declaration", "producer #2 inherited=2", "#2/0:a", "#2/1:End")
}

func TestABarrierIsResolvedWhenEveryConsumerHasResolvedIt(t *testing.T) {
	d := newDaemon(t, 1, 2)
	second := d.consumer(1)
	p, first := d.pair()
	p.event(frame.KindBarrier, 7)
	first.hears("#2/0:Barrier=7")
	check.Equal(t, d.status().Producers[0].Barrier, 7)
	at := p.at(1)
	first.confirm(at)
	second.confirm(at)
	p.hears("confirmed 1 0")
	at.Resolved = 7
	first.confirm(at)
	p.hears()
	second.confirm(at)
	p.hears("confirmed 1 7")
	check.Equal(t, d.status().Producers[0].Barrier, 0)
	p.event(frame.KindBarrier, 7)
	p.hears("close invalid: barrier 7 follows barrier 7*")
}

func TestABarrierThatWasResolvedBeforeItArrivedIsReportedAtOnce(t *testing.T) {
	d := newDaemon(t, 2, 1)
	p, c := d.pair()
	at := p.at(0)
	at.Resolved = 3
	c.confirm(at)
	p.event(frame.KindBarrier, 2)
	p.hears("confirmed 0 3")
}

func TestEventsTurnAwayClientsThatLackThem(t *testing.T) {
	const refusal = "close unsupported: * did not offer the events feature*"
	d := newDaemon(t, 2, 1)
	p, c := d.pair(eventless)
	plain := d.producer(1, eventless).isIn()
	plain.event(frame.KindWatermark, 5)
	plain.hears(refusal)
	c.isIn()
	p.event(frame.KindWatermark, 5)
	c.hearsLast(refusal)
	d.consumer(0, eventless).hears(refusal)
	d.consumer(0).hearsLast("#1/0:Watermark=5")
}

func TestAProducersMistakeEndsItsLinkAndLeavesNoTrace(t *testing.T) {
	empty := func(t frame.Type) func(*peer) { return func(p *peer) { p.say(t) } }
	for want, mistake := range map[string]func(*peer){
		"malformed frame: batch 1 arrived where 0 was due":      func(p *peer) { p.next++; p.send(0, "a") },
		"malformed frame: batch 1 arrived after End":            func(p *peer) { p.end(); p.send(0, "a") },
		"malformed frame: batch 1 arrived before barrier 4*":    func(p *peer) { p.event(frame.KindBarrier, 4); p.send(0, "a") },
		"malformed frame: kind 0 cannot have 0 records*":        func(p *peer) { p.send(0) },
		"malformed frame: a producer may not send * type 16":    func(p *peer) { p.confirm(p.at(0)) },
		"malformed frame: control frame ends*":                  empty(frame.TypeBacklog),
		"malformed frame: control frame ends before*":           empty(frame.TypeRelease),
		"malformed frame: Done frame ends*":                     empty(frame.TypeDone),
		"invalid: record 0 names channel 1*":                    func(p *peer) { p.send(1, "a") },
		"too large: no batch can cost 9000000 bytes*":           func(p *peer) { p.say(frame.TypeBacklog, 9e6, 9e6) },
		"too large: batch 0 has a body of 200011 *200010":       func(p *peer) { p.write(p.batch(frame.KindRecords, 1, make([]byte, maxRecord+11))) },
		"credit overrun: a batch costs 400308 *":                func(p *peer) { p.write(p.batch(frame.KindRecords, 1, make([]byte, maxRecord+10))) },
		"credit overrun: a batch costs 200300 *":                func(p *peer) { p.send(0, text(100_000)) },
		"credit overrun: the producer handed back 70000 bytes*": func(p *peer) { p.say(frame.TypeRelease, 70_000) },
	} {
		d := newDaemon(t, 1, 1)
		p, _ := d.pair()
		mistake(p)
		p.hears("close " + want)
		check.Equal(t, p.conn.closed, true)
		check.Equal(t, d.status().Records, 0)
		check.Equal(t, d.totals().LinkErrors, 1)
		d.logged(`"client":"producer 0*dropped a connection`)
	}
}

func TestAConsumersMistakeEndsItsLink(t *testing.T) {
	for want, mistake := range map[string]func(p, c *peer){
		"the consumer confirmed 2 batches*": func(p, c *peer) { c.confirm(p.at(2)) },
		"Confirm frame ends*":               func(_, c *peer) { c.say(frame.TypeConfirm) },
		"control frame ends*":               func(_, c *peer) { c.say(frame.TypeCredit) },
		"a consumer may not send * type 8":  func(_, c *peer) { c.say(frame.TypeWaiting) },
	} {
		d := newDaemon(t, 1, 1)
		p, c := d.pair()
		p.send(0, "a")
		mistake(p, c)
		c.hears("#1/0:a", "close malformed frame: "+want)
		p.hears("consumers")
	}
}

func TestAnOpenExchangeRefusesEvents(t *testing.T) {
	p, _ := newDaemon(t, 0, 1).pair()
	p.event(frame.KindWatermark, 1)
	p.hears("close invalid: an open exchange carries no watermarks*")
}

func TestABufferTimeoutHoldsAPartFilledFrame(t *testing.T) {
	d := newDaemon(t, 1, 1)
	d.BufferTimeout = 10 * time.Millisecond
	p, c := d.pair()
	for _, first := range []string{"a", "c"} { // the second hold is a new one
		p.send(0, first)
		check.Equal(t, d.again, 10*time.Millisecond)
		d.pass(9 * time.Millisecond)
		p.send(0, "b")
		c.hears()
		check.Equal(t, d.again, time.Millisecond)
		d.pass(time.Millisecond)
		c.hears("*:"+first, "*:b")
		check.Equal(t, d.again, 0)
	}
}

func TestABufferTimeoutDoesNotHoldAFullFrame(t *testing.T) {
	d := newDaemon(t, 2, 1)
	d.BufferTimeout = time.Second
	other := d.producer(1)
	p, c := d.pair()
	p.send(0, text(40_000))
	c.hears()
	other.send(0, text(40_000))
	c.hears("#2/0:<40000>")
}

func TestFlushAsksToBeCalledForTheEarliestHold(t *testing.T) {
	d := newDaemon(t, 1, 1)
	for _, ms := range []time.Duration{20, 10, 30} {
		d.name, d.BufferTimeout = d.name+"x", ms*time.Millisecond
		d.producer(0).send(0, "a")
	}
	check.Equal(t, d.again, 10*time.Millisecond)
	d.peers[1].leave(frame.CodeProducerLost)
	check.Equal(t, d.again, 20*time.Millisecond)
}

func TestFullBatchesForManyConsumersAreHeldAndATrickleIsNot(t *testing.T) {
	d := newDaemon(t, 1, 32)
	p, c := d.pair()
	p.send(0, "a")
	c.hears("#1/0:a")
	p.send(0, text(50_000))
	c.hears()
	d.pass(d.again)
	c.hears("#1/1:<50000>")
}

func TestAnEndNeedsNoEventsFeature(t *testing.T) {
	d := newDaemon(t, 1, 1)
	d.finish(d.producer(0, eventless), d.consumer(0, eventless))
}

func TestABacklogThatJustFillsAFrameAndASegmentIsSent(t *testing.T) {
	p, c := newDaemon(t, 1, 1).pair()
	for range 2 {
		p.send(0, text(memseg.SegmentBytes-frame.RunHeaderBytes-4))
		c.hears("#1/*")
		c.confirm(p.at(p.next))
	}
}

func TestASentFragmentIsFreedThoughTheNextIsAnnounced(t *testing.T) {
	d := newDaemon(t, 1, 1)
	p, c := d.pair(stingy)
	c.say(frame.TypeCredit, 27)
	p.send(0, "a")
	p.send(0, "b")
	c.hears("#1/0:a", "backlog 27 27")
	c.confirm(p.at(1))
	check.Equal(t, d.status().Consumers[0].ConfirmedRecords, 1)
}

func TestAProducerIsForgottenAsSoonAsItsLastFragmentIsWritten(t *testing.T) {
	p, c := newDaemon(t, 0, 1).pair()
	c.setRoom(1)
	p.send(0, "a")
	p.leave(frame.CodeProducerLost)
	c.confirm(p.at(1))
	c.setRoom(1000)
	c.hears("#1/0:a", "producer #1 next=1 gone")
}

func TestALongBacklogIsFreedInOrderWhileMoreArrives(t *testing.T) {
	d := newDaemon(t, 1, 1)
	p, c := d.pair()
	for range 100 {
		p.send(0, "a")
	}
	for n := range uint64(100) {
		c.confirm(p.at(n + 1))
		p.send(0, "b", "c")
		check.Equal(t, d.status().Consumers[0].ConfirmedRecords, n+1)
	}
	c.connect().isIn().confirm(p.at(199))
	c.connect().hearsLast("producer #1 next=199", "#1/199:b,c")
}
