package exchange_test

import (
	"testing"
	"time"

	"github.com/shuffled-dev/shuffled/frame"
	"github.com/shuffled-dev/shuffled/internal/exchange"
	"github.com/shuffled-dev/shuffled/internal/testkit/check"
	"github.com/shuffled-dev/shuffled/internal/testkit/transcript"
)

func TestABadHelloIsRefused(t *testing.T) {
	d := newDaemon(t, 1, 1)
	p := d.producer(1)
	p.hears("close invalid: producer index 1 is out of range*")
	check.Equal(t, p.conn.closed, true)
	d.lists()
}

func TestASecondDeclarationMustAgree(t *testing.T) {
	d := newDaemon(t, 2, 1)
	d.producer(0)
	d.shape.Schema = "a,b"
	d.producer(1).hears(`close conflict: * "" according to producer 0 ("#1"), but * "a,b" according to producer 1 ("#2")*`)
}

func TestAProducersIndexGoesOnlyToALaterReplacement(t *testing.T) {
	d := newDaemon(t, 1, 1)
	old, c := d.pair()
	d.pass(time.Second)
	d.producer(0).hears(`close conflict: two producers claim index 0 * "#1" and "#3"*`)
	p := d.producer(0, replacing).isIn()
	c.hears("producer #4")
	old.hears(`close fenced: this producer has been replaced by "#4"`)
	old.connect().hears(`close fenced: this producer has been replaced by "#4"`)
	d.producer(0, aged(time.Hour)).hears(`close fenced: this producer has been replaced by "#4"`)
	p.end()
	d.pass(time.Second)
	d.producer(0, replacing).hears("close conflict: * has sent all its records*")
	d.producer(0).hears("close conflict: two producers*")
}

func TestTheEndOfAReplacedProducerDoesNotCount(t *testing.T) {
	d := newDaemon(t, 1, 1)
	old := d.producer(0, replaying(0, 2))
	c := d.consumer(0)
	old.send(0, "a")
	d.pass(tick)
	d.producer(0, replacing)
	old.next++
	c.confirm(old.atEnd())
	check.Equal(t, d.status().Consumers[0].State, exchange.StateConnected)
}

func TestAProducerCannotResumeWithAnotherPast(t *testing.T) {
	d := newDaemon(t, 2, 1)
	p := d.producer(0)
	p.Position.Index = 1
	p.connect().hearsLast("close invalid: * cannot resume here*")
	p.Position.Index, p.Position.Next, p.Sent = 0, 1, 1
	p.connect().hearsLast("close invalid: * cannot resume here*")
}

func TestAProducerCannotClaimInItsHelloToHaveEnded(t *testing.T) {
	d := newDaemon(t, 1, 1)
	d.producer(0, func(p *peer) { p.Position.Ended, p.Position.Done, p.Position.Skip = true, true, 3 })
	d.consumer(0).hearsLast("producer #1")
}

func TestADrainingDaemonAdmitsOnlyTheProducersOfWorkInHand(t *testing.T) {
	const refusal = "retry leaving: *takes no new work"
	d := newDaemon(t, 2, 1)
	d.producer(0)
	d.name, d.shape.Producers = "open", 0
	known := d.producer(0)
	d.Draining.Store(true)
	known.Resume = false
	known.connect().isIn()
	d.producer(0).hears(refusal)
	d.producer(0, resuming).isIn()
	d.name, d.shape.Producers = "x", 2
	d.producer(1).isIn()
	d.name = "new"
	d.producer(0).hears(refusal)
}

func TestALaterConsumerTakesOverAndInheritsWhatIsUnconfirmed(t *testing.T) {
	d := newDaemon(t, 1, 1)
	p, old := d.pair()
	p.send(0, "a")
	p.send(0, "b")
	old.confirm(p.at(1))
	c := d.consumer(0)
	c.hears("welcome replaced", "declaration", "producer #1 next=1 inherited=2", "#1/1:b")
	old.hearsLast(`close fenced: "#3" has taken this consumer's place*`)
	c.cut()
	old.connect().hears("close fenced*")
}

func TestAnEarlierConsumerDoesNotDisplaceALaterOne(t *testing.T) {
	const fenced = "close fenced: * started later and has taken this consumer's place"
	d := newDaemon(t, 1, 1)
	_, c := d.pair()
	d.consumer(0, skewed(-time.Second)).hears(fenced)
	c.cut()
	d.consumer(0, aged(time.Second)).hears(fenced)
	d.consumer(0, skewed(-time.Second), resuming).hears(fenced)

	// One whose clock is behind may take a channel that is not in use, until its holder returns.
	behind := d.consumer(0, skewed(-time.Second)).isIn()
	c.connect().isIn()
	behind.hears("close fenced*")
}

func TestAFreshConsumerNeitherDisplacesNorInherits(t *testing.T) {
	for name, use := range map[string]func(d *daemon, p, c *peer){
		"a record":      func(_ *daemon, p, _ *peer) { p.send(0, "a") },
		"a report":      func(d *daemon, _, c *peer) { c.confirm(d.elsewhere(1).atEnd()) },
		"a past":        func(d *daemon, _, _ *peer) { d.producer(1, replaying(1, 1)) },
		"a past unread": func(d *daemon, _, _ *peer) { d.producer(1, replaying(0, 1)) },
	} {
		t.Run(name, func(t *testing.T) {
			d := newDaemon(t, 2, 1)
			p, old := d.pair()
			d.consumer(0, fresh).hears("close conflict: a fresh start * is connected*")
			old.cut()
			c := d.consumer(0, fresh).isIn()
			use(d, p, c)
			c.cut()
			d.consumer(0, fresh).hears("close conflict: a fresh start * has been sent records*")
			d.consumer(0, fresh, resuming).isIn()
			d.consumer(0, fresh, resuming).isIn()
		})
	}
}

func TestAFreshConsumerMayBeTheFirstToReadABacklog(t *testing.T) {
	d := newDaemon(t, 1, 1)
	d.producer(0).send(0, "a")
	d.consumer(0, fresh).hearsLast("#1/0:a")
}

func TestAFreshConsumerGivesWayToOneThatWasThereBeforeARestart(t *testing.T) {
	d := newDaemon(t, 1, 1)
	_, c := d.pair(fresh)
	d.consumer(0, aged(time.Second)).hears("close fenced*")
	d.consumer(0, aged(time.Second), resuming).isIn()
	c.hears(`close conflict: a fresh start * consumer 0 ("#4") was there first*`)
}

func TestAConsumerThatHasFinishedIsNotReplaced(t *testing.T) {
	for id, want := range map[string]string{"r": "close already finished: * has read all its input*", "": "retry not admitted yet: * has finished, and the rest*"} {
		d := newDaemon(t, 1, 2)
		d.runID = id
		p, c := d.pair()
		c.leave(frame.CodeFinished) // too early to be true
		c = d.consumer(0).isIn()
		p.end()
		c.confirm(p.atEnd())
		c.leave(frame.CodeFinished)
		d.consumer(0).hears(want)
	}
}

func TestRunsOfOneNameAreSeparateAndHearOfEachOther(t *testing.T) {
	d := newDaemon(t, 1, 1)
	first := d.consumer(0).isIn()
	d.runID = "s"
	second := d.producer(0)
	second.send(0, "a")
	first.hears(`notice this client has run id "r", and other clients of exchange "x" have run id "s"*`)
	second.hears("welcome", `notice this client has run id "s", * have run id "r"*`, "consumers")

	d.runID = ""
	old, third := d.consumer(1, released), d.consumer(0)
	old.hears("welcome")
	third.hears("welcome", `notice this client has no run id, * have run id "r"*`)
	first.hears("notice * have no run id*")
	second.hears("notice * have no run id*")
	first.cut()
	second.hears()
	third.hears(`notice * have run id "s"*`)
	d.runID = "t"
	d.consumer(0).hears("welcome", "notice * have no run id*")
	d.peers[4].cut()
	second.leave(frame.CodeProducerLost)
	third.hears("notice ")
}

func TestAProducerThatFinishedThroughAnEarlierDaemonIsNotReplaced(t *testing.T) {
	d := newDaemon(t, 2, 1)
	d.producer(0, replaying(0, 1), func(p *peer) { p.Finished = transcript.Set(0) }).hearsLast("close finished*")
	d.pass(tick)
	d.producer(0, replacing).hears("close conflict: * has sent all its records*")
}

func TestTheFirstCSVHeaderBecomesTheSchemaOfARunThatHadNone(t *testing.T) {
	d := newDaemon(t, 3, 1)
	d.shape.CSVHeader = true
	empty, c := d.pair()
	before := d.free()
	d.shape.Schema = "a,b"
	d.producer(1).send(0, "1,2")
	c.hears("declaration", "producer #3", "#3/0:1,2")
	check.Equal(t, d.free() < before, true)
	d.shape.Schema = "c"
	d.producer(2).hears(`close conflict: * "a,b" according to producer 1*`)
	empty.send(0, "1,2")
	empty.hears("close invalid: * declared an empty CSV header*")
	empty.connect().end()
	c.hears("#1/0:End")
}
