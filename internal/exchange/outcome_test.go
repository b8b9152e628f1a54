package exchange_test

import (
	"strings"
	"testing"
	"time"

	"github.com/shuffled-dev/shuffled/frame"
	"github.com/shuffled-dev/shuffled/internal/exchange"
	"github.com/shuffled-dev/shuffled/internal/testkit/check"
	"github.com/shuffled-dev/shuffled/internal/testkit/transcript"
	"github.com/shuffled-dev/shuffled/selector"
)

// finish runs a job of one producer and one consumer to its end.
func (d *daemon) finish(p, c *peer) {
	d.t.Helper()
	p.end()
	c.confirm(p.atEnd())
	p.done(0)
	c.hearsLast("close finished*")
}

func (d *daemon) cancel() *peer {
	d.t.Helper()
	return d.consumer(0, func(p *peer) { p.Cancel = true })
}

func TestAFinishedRunAnswersItsOwnClientsAndRefusesOthers(t *testing.T) {
	d := newDaemon(t, 1, 1)
	p, c := d.pair()
	d.finish(p, c)
	p.connect().hears("close finished*")
	c.connect().hears("close finished*")
	check.Equal(t, d.totals().Refused, 0)
	d.jump(time.Hour)
	late := d.consumer(0)
	late.hears("close already finished: * give it a new run id*")
	d.jump(1)
	late.connect().hears("close already finished*")
	d.consumer(0).isIn()
}

func TestAProducersAbortFailsTheRunForEverybody(t *testing.T) {
	const word = `close producer lost: producer 0 ("#3") of run "r" of exchange "x" failed: its reason`
	d := newDaemon(t, 2, 2)
	away, other := d.consumer(1), d.producer(1)
	p, c := d.pair()
	away.cut()
	p.leave(frame.CodeProducerLost)
	c.hears(word)
	other.hearsLast(word)
	away.connect().hears(word)
	d.consumer(0).hears(word)
	d.lists("failed producer 0 * failed: its reason")
	d.logged("its reason*exchange failed")
	check.Equal(t, d.totals().Failed, 1)
	check.Equal(t, d.free(), poolBytes)
}

func TestAProducerThatAsksToReconnectHasNotFailed(t *testing.T) {
	p, c := newDaemon(t, 1, 1).pair()
	p.write(frame.Append(nil, frame.TypeClose, frame.Retryf(frame.CodeCorrupt, "damaged")))
	check.Equal(t, p.conn.closed, true)
	c.isIn()
}

func TestAConsumerWithAllItsInputSucceedsThoughTheRunFails(t *testing.T) {
	d := newDaemon(t, 1, 2)
	other := d.consumer(1)
	p, c := d.pair()
	p.end()
	c.confirm(p.atEnd())
	other.leave(frame.CodeConsumerLost)
	p.hearsLast("close consumer lost: its reason")
	c.hearsLast("close finished*")
}

func TestWhichWordsOfAConsumerFailTheRun(t *testing.T) {
	for _, tt := range []struct {
		code      frame.Code
		producers int
		options   []option
		state     string
	}{
		{frame.CodeLeaving, 1, nil, "running"},
		{frame.CodeCancelled, 0, nil, "failed its reason"},
		{frame.CodeConsumerLost, 0, nil, "failed its reason"},
		{frame.CodeConsumerLost, 1, []option{released}, "running"},
		{frame.CodeProducerLost, 1, nil, "failed its reason"},
		{frame.CodeProducerLost, 0, nil, "running"},
	} {
		d := newDaemon(t, tt.producers, 1)
		_, c := d.pair(tt.options...)
		c.leave(tt.code)
		c.hears("close *: its reason")
		d.lists(tt.state)
	}
}

func TestAProducerIsWaitedForUntilItsGraceEnds(t *testing.T) {
	d := newDaemon(t, 1, 1)
	p, c := d.pair()
	d.pass(2 * grace)
	p.cut()
	d.pass(grace)
	c.hears()
	d.pass(1)
	c.hears("close producer lost: * did not return within 20s")
}

func TestTwoProducersLostAtOnceFailTheRunOnce(t *testing.T) {
	d := newDaemon(t, 2, 1)
	d.producer(0).cut()
	d.producer(1).cut()
	d.jump(grace + 1)
	d.lists("failed producer 0 *")
	check.Equal(t, d.totals().Failed, 1)
}

func TestAProducerWhoseEndHasArrivedIsNotNeeded(t *testing.T) {
	d := newDaemon(t, 1, 1)
	p, c := d.pair()
	p.end()
	p.cut()
	d.pass(2 * grace)
	c.confirm(p.atEnd())
	c.hears("#1/0:End")
	d.pass(tick)
	c.hears("producer #1 next=1 ended done", "close finished*")
}

func TestAProducerBringsWhatItKnowsOfItsEndToANewDaemon(t *testing.T) {
	d := newDaemon(t, 1, 2)
	p := d.producer(0, replaying(0, 1), func(p *peer) { p.Finished = transcript.Set(0) })
	p.hearsLast("consumers finished=0")
	d.consumer(0).hearsLast("producer #1 next=1 ended done replayed=1")
	p.end()
	d.consumer(1).confirm(p.atEnd())
	p.cut()
	p.Finished = transcript.Set(0, 1)
	p.connect().hearsLast("close finished*")
	d.lists()
}

func TestAProducerLostFromAnOpenExchangeDoesNotFailIt(t *testing.T) {
	d := newDaemon(t, 0, 1)
	_, c := d.pair()
	p := d.producer(0, func(p *peer) { p.Grace = time.Second })
	check.Equal(t, c.met[1].Grace, timeout)
	p.send(0, "a")
	p.cut()
	d.pass(timeout)
	check.Equal(t, d.status().Producers[1].State, exchange.StateAway)
	d.pass(time.Second)
	check.Equal(t, strings.Count(d.log.String(), `"producer lost"`), 1)
	p.connect().hears("close producer lost*")
	c.confirm(p.at(1))
	c.hears("producer #3", "#3/0:a", "producer #3 next=1 gone")
	c.confirm(p.at(9)) // nothing is known of it now
	c.isIn().connect().hearsLast("declaration", "producer #1")
}

func TestAnOpenExchangeGoesWithItsLastClient(t *testing.T) {
	d := newDaemon(t, 0, 1)
	p, c := d.pair()
	p.end()
	c.confirm(p.atEnd())
	p.done(0)
	c.hearsLast("producer #1 next=1 ended done gone")
	d.lists("running")
	c.cut()
	d.lists()
}

func TestAReportedEndIsKeptForAReplacement(t *testing.T) {
	d := newDaemon(t, 2, 1)
	far := d.elsewhere(1)
	old := d.consumer(0)
	old.confirm(far.at(1)) // not an End, so not kept
	old.confirm(d.elsewhere(selector.MaxKeyGroups).atEnd())
	old.connect().hearsLast("welcome")
	old.confirm(far.atEnd())
	old.confirm(far.gone())
	old.cut()
	c := d.consumer(0)
	c.hears("welcome replaced", "producer #1 ended done reported")
	d.finish(d.producer(0), c)
	far.connect().hears("close finished*")
}

func TestAReportIsDroppedIfThereIsNoRoomForIt(t *testing.T) {
	d := newDaemon(t, 2, 1)
	c := d.consumer(0)
	d.leaveFree(0)
	c.confirm(d.elsewhere(1).atEnd())
	c.connect().hearsLast("welcome")
}

func TestTheReportsOfAConsumerThatFinishedElsewhereAreNotKept(t *testing.T) {
	d := newDaemon(t, 1, 1)
	c := d.consumer(0)
	c.confirm(d.elsewhere(0).gone())
	c.leave(frame.CodeFinished)
	d.lists()
}

func TestAReportCountsOnlyIfItsProducerIsLaterThanTheOneHere(t *testing.T) {
	d := newDaemon(t, 1, 1)
	_, c := d.pair()
	c.confirm(d.elsewhere(0).atEnd())
	check.Equal(t, d.status().Consumers[0].State, exchange.StateConnected)
	c.confirm(d.elsewhere(0, skewed(1)).gone())
	check.Equal(t, d.status().Consumers[0].State, exchange.StateFinished)
	c.isIn()
}

func TestAReportedProducerHoldsItsIndex(t *testing.T) {
	d := newDaemon(t, 2, 1)
	_, c := d.pair()
	c.confirm(d.elsewhere(1).atEnd())
	d.producer(1).hears("close conflict: * one that has finished and*")
	d.pass(tick)
	d.producer(1, replacing).isIn()
	c.hears("producer #5")
	p := d.peers[0]
	p.end()
	c.confirm(p.atEnd())
	check.Equal(t, d.status().Consumers[0].State, exchange.StateConnected)
}

func TestAReportedEndDoesNotKeepAnOpenExchangesProducerOut(t *testing.T) {
	d := newDaemon(t, 0, 1)
	d.consumer(0).confirm(d.elsewhere(0).atEnd())
	d.producer(0).isIn()
}

func TestARunLingersForAProducerThatMayComeToAskAboutItsEnd(t *testing.T) {
	for name, ending := range map[string]func(d *daemon, far, c *peer){
		"it comes": func(_ *daemon, far, _ *peer) {
			far.connect().hears("welcome", "consumers present=0 finished=0")
			far.done(0)
		},
		"it has heard":        func(_ *daemon, far, c *peer) { c.confirm(far.gone()) },
		"the consumer leaves": func(_ *daemon, _, c *peer) { c.leave(frame.CodeFinished) },
		"nobody comes":        func(d *daemon, _, c *peer) { c.cut(); d.jump(grace + 1) },
	} {
		t.Run(name, func(t *testing.T) {
			d := newDaemon(t, 2, 1)
			p, c := d.pair()
			far := d.elsewhere(1)
			c.confirm(far.atEnd())
			p.end()
			c.confirm(p.atEnd())
			p.done(0)
			d.lists("running")
			ending(d, far, c)
			d.lists()
			d.producer(0).hears("close already finished*")
		})
	}
}

func TestARunAbandonedWithRecordsFailsAfterTheLongestGrace(t *testing.T) {
	d := newDaemon(t, 1, 1)
	p, c := d.pair(func(c *peer) { c.Grace = 2 * grace })
	p.send(0, "a", "b", "c")
	p.send(0, "d", "e")
	c.confirm(p.at(1))
	p.end()
	d.pass(time.Second)
	p.cut()
	c.cut()
	d.jump(2 * grace)
	d.lists("running")
	d.jump(1)
	d.lists("failed * dropped with 2 records unconfirmed*")
	d.consumer(0, resuming).hears("close consumer lost*")
}

func TestARunThatExpiresUnfinishedLetsOnlyItsOwnClientsBack(t *testing.T) {
	for _, id := range []string{"r", ""} {
		d := newDaemon(t, 2, 1)
		d.runID = id
		p, c := d.pair()
		far := d.elsewhere(0)
		c.confirm(far.atEnd())
		p.end()
		c.confirm(p.atEnd())
		p.done(0)
		c.cut()
		d.jump(grace + time.Second)
		d.lists("failed * expired unfinished: no client was connected for 21s")
		d.logged("exchange expired")
		check.Equal(t, d.totals().Failed, 0)
		if id != "" {
			d.consumer(0).hears("close consumer lost: * expired*")
		}
		c.connect().hears("welcome")
		check.Equal(t, c.history.EndedAt, 0)
		d.producer(1).isIn()
	}
}

func TestReportsAloneExpireInSilence(t *testing.T) {
	d := newDaemon(t, 2, 1)
	c, far := d.consumer(0), d.elsewhere(1)
	c.confirm(far.atEnd())
	c.cut()
	d.lists("waiting")
	d.jump(grace + 1)
	d.lists()
	far.connect().isIn()
}

func TestCancelEndsARunAndFreesANameWithoutAnID(t *testing.T) {
	for _, id := range []string{"r", ""} {
		d := newDaemon(t, 2, 1)
		d.runID = id
		d.cancel().hears(`close invalid: there is no *exchange "x"`)
		p, c := d.pair()
		d.cancel().hears("close finished: * is cancelled")
		p.hears(`close cancelled: * was cancelled by "#4"`)
		c.hears("close cancelled*")
		d.lists("failed * was cancelled*")
		if id == "" {
			d.producer(1).isIn()
		} else {
			d.cancel().hears("close already finished: * has already ended")
			d.producer(1).hears("close cancelled*")
		}
	}
}

func TestACancellationThatAConsumerBringsIsRememberedOnlyWithAnID(t *testing.T) {
	for id, want := range map[string]string{"r": "close cancelled*", "": "consumers"} {
		d := newDaemon(t, 2, 1)
		d.runID = id
		_, c := d.pair()
		c.leave(frame.CodeCancelled)
		d.producer(1).hearsLast(want)
	}
}

func TestCancelNamesTheRunsThatItCouldHaveMeant(t *testing.T) {
	d := newDaemon(t, 1, 1)
	d.finish(d.pair())
	d.runID = ""
	d.finish(d.pair())
	d.cancel().hears("close already finished*")
	d.runID = "s"
	d.consumer(0)
	d.runID = "r"
	d.cancel().hears("close already finished*")
	d.runID = ""
	d.cancel().hears(`close invalid: there is no exchange "x" without a run id, but there is one with --run "s"`)
	d.consumer(0)
	d.runID = "t"
	d.cancel().hears(`close invalid: there is no run "t" of exchange "x", but there is one with --run "s", and one with no --run`)
}

func TestADaemonThatNoProducerUsedRefusesASecondClientOnlyWhereOneFinished(t *testing.T) {
	const refusal = "close already finished*"
	for _, id := range []string{"r", ""} {
		d := newDaemon(t, 3, 3)
		d.runID = id
		for i := range 2 {
			c := d.consumer(i).isIn()
			c.confirm(d.elsewhere(i).gone())
			c.leave(frame.CodeFinished)
			d.pass(time.Second)
		}
		d.consumer(2).isIn().cut()
		if id == "" {
			check.Equal(t, d.cancel().heard[0], `close invalid: there is no exchange "x"`)
			continue
		}
		d.producer(2).isIn()
		for i := range 2 {
			d.consumer(i).hears(refusal)
			d.producer(i).hears(refusal)
		}
		d.consumer(2).isIn()
		d.consumer(0, resuming).isIn()
	}
}
