package exchange_test

import (
	"testing"
	"time"

	"github.com/shuffled-dev/shuffled/frame"
	"github.com/shuffled-dev/shuffled/internal/exchange/history"
	"github.com/shuffled-dev/shuffled/internal/testkit/check"
	"github.com/shuffled-dev/shuffled/internal/wire"
	"github.com/shuffled-dev/shuffled/selector"
)

// These tests are of runs without an id.

// withLeftovers returns a daemon on which producer 0 of 2 has sent a record and its End, and
// has been away for a second.
func withLeftovers(t *testing.T) (*daemon, *peer) {
	d := newDaemonWithoutID(t, 2, 2)
	old := d.producer(0)
	old.send(0, "old")
	old.end()
	old.cut()
	d.pass(time.Second)
	d.forget()
	return d, old
}

// withReport returns one on which a consumer has only reported the End of producer 0.
func withReport(t *testing.T) (d *daemon, far, old *peer) {
	d = newDaemonWithoutID(t, 2, 2)
	far, old = d.elsewhere(0), d.consumer(0)
	old.confirm(far.atEnd())
	old.cut()
	d.pass(time.Second)
	d.forget()
	return d, far, old
}

func told(h wire.History) option { return func(p *peer) { p.History = h } }

func TestANameIsFreeOnceItsRunHasFinished(t *testing.T) {
	d := newDaemonWithoutID(t, 1, 1)
	d.finish(d.pair())
	d.pass(time.Second)
	p, c := d.producer(0).isIn(), d.consumer(0)
	c.hears("welcome", "declaration", "producer #3")
	check.Prints(t, c.history, "{1000000000000 [2 1] []}")
	check.Prints(t, p.history, "{0 [] []}")
	p.leave(frame.CodeProducerLost)
	check.Prints(t, d.consumer(0).history, "{1001000000000 [2 1] [4 3]}")
}

func TestALivingProducerVouchesForALaterConsumer(t *testing.T) {
	d := newDaemonWithoutID(t, 1, 1)
	p := d.producer(0)
	p.send(0, "a")
	d.pass(time.Second)
	c := d.consumer(0)
	c.hears(toldToWait)
	check.Equal(t, d.totals().Refused, 0)
	c.connect().hears("welcome", "declaration", "producer #1", "#1/0:a")
}

func TestAProducerThatCannotEchoVouchesByBeingConnected(t *testing.T) {
	d := newDaemonWithoutID(t, 2, 2)
	p := d.producer(0, released)
	d.pass(time.Second)
	d.consumer(0).isIn().cut()
	d.pass(time.Second)
	p.say(frame.TypeWaiting)
	p.cut()
	d.consumer(1).isIn()
}

func TestAConsumerThatWasAliveWithTheProducerBelongs(t *testing.T) {
	d, _ := withLeftovers(t)
	d.consumer(0, aged(time.Second-1)).hears(toldToWait)
	d.consumer(0, aged(time.Second)).hearsLast("producer #1", "#1/0:old", "#1/1:End")
}

func TestAConsumerThatHasMetTheProducerBelongsAndVouchesForOthers(t *testing.T) {
	d, old := withLeftovers(t)
	d.consumer(0, having(old)).hearsLast("producer #1", "#1/0:old", "#1/1:End")
	d.consumer(1).isIn()
}

func TestOnlyAnHonestEchoProvesLife(t *testing.T) {
	d := newDaemonWithoutID(t, 1, 1)
	p := d.producer(0)
	p.silent = true
	d.pass(time.Second)
	c := d.consumer(0)
	c.connect().hears(toldToWait)
	check.Equal(t, len(p.heartbeats), 2) // on its welcome, and once since
	p.say(frame.TypeHeartbeat)
	p.say(frame.TypeHeartbeat, uint64(time.Second+1))
	c.connect().hears(toldToWait)
	p.say(frame.TypeHeartbeat, uint64(time.Second))
	c.connect().isIn()
}

func TestAClientsFirstFrameProvesThatItLivedUntilItsWelcome(t *testing.T) {
	d := newDaemonWithoutID(t, 1, 1)
	p := d.producer(0, aged(time.Second), silent)
	d.pass(time.Second)
	p.send(0, "a")
	p.send(0, "b")
	p.cut()
	d.consumer(0, aged(time.Second-1)).hears(toldToWait)
	d.consumer(0, aged(time.Second)).isIn()
}

func TestOnlyAFewLinksAreAskedForProofOfLife(t *testing.T) {
	d := newDaemonWithoutID(t, 12, 1)
	for i := range 12 {
		d.producer(i)
	}
	d.pass(time.Second)
	d.consumer(0)
	asked := 0
	for _, p := range d.peers[:12] {
		asked += len(p.heartbeats) - 1
	}
	check.Equal(t, asked, 8)
}

func TestConsumersThatAreNotScreened(t *testing.T) {
	d, _ := withLeftovers(t)
	d.consumer(0, released).isIn()

	d = newDaemonWithoutID(t, 0, 1)
	d.producer(0).cut()
	d.pass(time.Second)
	d.consumer(0).isIn()
	check.Equal(t, len(d.peers[1].heartbeats), 0)
}

func TestAStrangerWaitsUntilAProducerOfItsOwnTimeHasWorkedForAWhile(t *testing.T) {
	d, _ := withLeftovers(t)
	c := d.consumer(0)
	check.Equal(t, c.keepsTrying(5*time.Second), 5*time.Second)
	p := d.producer(1, aged(5*time.Second))
	p.send(0, "new")
	check.Equal(t, c.keepsTrying(time.Minute), history.Doubt)
	c.hears("welcome", "declaration", "producer #1 inherited=2", "producer #3", "#1/0:old", "#1/1:End", "#3/0:new")
	d.logged("took over what earlier clients left")
	d.consumer(1, aged(time.Second)).hearsLast("producer #1 inherited=2", "producer #3", "#1/1:End")

	// The next run may have been meant to have the producer that was left out.
	d.cancel()
	d.pass(time.Minute - 1)
	next := d.producer(0)
	next.hears("welcome", "notice * has just ended with progress that an earlier run had left*", "consumers")
	d.cancel()
	d.producer(0).hears("welcome", "consumers")
}

func TestAStrangerWaitsForItsOtherDaemonsBeforeItTakesOver(t *testing.T) {
	d, _ := withLeftovers(t)
	c := d.consumer(0, having(d.elsewhere(1)), unanswered)
	check.Equal(t, c.keepsTrying(time.Minute), grace/2-tick+history.Doubt)
	c.isIn()
}

func TestOfTwoStrangersTheLaterTakesOver(t *testing.T) {
	d, _ := withLeftovers(t)
	far := d.elsewhere(1)
	earlier := d.consumer(0, having(far))
	d.pass(time.Second)
	later := d.consumer(0, having(far))
	for range history.Doubt / tick {
		later.hears(toldToWait)
		d.pass(tick)
		earlier.connect().hears(toldToWait)
		later.connect()
	}
	later.isIn()
}

func TestAStrangerThatStopsAskingGivesUpItsPlace(t *testing.T) {
	d, _ := withLeftovers(t)
	far := d.elsewhere(1)
	d.consumer(0, having(far), skewed(time.Hour))
	check.Equal(t, d.consumer(0, having(far)).keepsTrying(time.Minute), 2*history.Doubt)
}

func TestAStrangerIsToldIfTheRunFailsWhileItWaits(t *testing.T) {
	d, _ := withLeftovers(t)
	c, p := d.consumer(0), d.producer(1)
	p.leave(frame.CodeProducerLost)
	c.connect().hears("close producer lost: * its reason")
}

func TestAStrangerIsToldOfTheLeftoversFailureOnlyIfNobodyCouldVouchForIt(t *testing.T) {
	d := newDaemonWithoutID(t, 1, 1)
	d.producer(0).cut()
	d.pass(grace)
	c := d.consumer(0)
	d.pass(tick)
	c.connect().hears("close producer lost*")

	d = newDaemonWithoutID(t, 1, 1)
	old := d.producer(0, silent)
	d.pass(time.Second)
	c = d.consumer(0)
	old.leave(frame.CodeProducerLost)
	c.connect().hears(toldToWait)
	d.producer(0).isIn() // a rerun
	c.connect().isIn()
}

func TestAStrangerOnAnotherIndexJoinsReportsOnlyWithAProducer(t *testing.T) {
	d, _, _ := withReport(t)
	c := d.consumer(1, fresh)
	check.Equal(t, c.keepsTrying(2*grace), 2*grace)
	d.lists("waiting") // kept for as long as somebody asks

	d.pass(history.Doubt + 1)
	check.Equal(t, d.consumer(1, having(d.elsewhere(1))).keepsTrying(time.Minute), history.Doubt)
}

func TestAStrangerDoesNotKeepAbandonedRecordsAlive(t *testing.T) {
	d, _ := withLeftovers(t)
	check.Equal(t, d.consumer(0).keepsTrying(time.Minute), grace-time.Second+tick)
	d.lists("failed * 1 records unconfirmed*")
}

func TestAFreshStrangerIsRefused(t *testing.T) {
	left, _ := withLeftovers(t)
	reported, _, _ := withReport(t)
	for _, d := range []*daemon{left, reported} {
		c := d.consumer(0, fresh)
		check.Equal(t, c.keepsTrying(time.Minute), history.Doubt)
		c.hears("close conflict: a fresh start * an earlier run has left its progress here*")
	}
}

func TestAStrangersWaitCountsFromWhenItFirstAsks(t *testing.T) {
	d, _ := withLeftovers(t)
	d.pass(2 * history.Doubt)
	check.Equal(t, d.consumer(0, fresh, aged(history.Doubt)).keepsTrying(time.Minute), history.Doubt)
}

func TestAFreshConsumerWaitsForASilentHolderToAnswer(t *testing.T) {
	d := newDaemonWithoutID(t, 1, 1)
	d.consumer(0)
	d.pass(time.Second)
	c := d.consumer(0, fresh)
	c.hears("retry not admitted yet: * is connected and silent*")
	c.connect().hears("close conflict: * is connected*")
}

func TestARivalProducerAndAStrangerTogetherStartANewRun(t *testing.T) {
	d, old := withLeftovers(t)
	early := d.producer(1).isIn()
	p := d.producer(0)
	p.hears("retry not admitted yet: * waiting for a consumer to show*two producers claim index 0*")
	c := d.consumer(0)
	c.hears("welcome")
	early.hears("retry not admitted yet: the daemon has dropped*")
	old.connect().hears("close fenced: a new run * has taken the name*")
	p.connect().isIn()
	early.connect().isIn()
}

func TestARivalOfALivingProducerIsRefused(t *testing.T) {
	d := newDaemonWithoutID(t, 1, 1)
	d.producer(0)
	d.pass(time.Second)
	p := d.producer(0)
	p.hears(toldToWait)
	p.connect().hears("close conflict*")
}

func TestARivalWaitsLongOnlyWhereAConsumerHasBeen(t *testing.T) {
	d, _ := withLeftovers(t)
	d.producer(0, released).hears("close conflict*")
	d.shape.Schema = "other"
	p := d.producer(1)
	check.Equal(t, p.keepsTrying(time.Minute), history.Doubt)
	p.hears("close conflict*")
	d.pass(history.Doubt)
	d.consumer(0).hears(toldToWait)
	p.connect().hears(toldToWait)

	d, _, _ = withReport(t)
	check.Equal(t, d.producer(0).keepsTrying(5*time.Second), 5*time.Second)
}

func TestAStrangerThatHasMetARivalDropsTheLeftovers(t *testing.T) {
	d, far, old := withReport(t)
	d.consumer(0, having(d.elsewhere(0))).hears("welcome")
	old.connect().hears("close fenced: a new run*")
	far.connect().isIn()
}

func TestLeftoversWithAnOpenLinkAreGivenTimeToAnswer(t *testing.T) {
	d := newDaemonWithoutID(t, 1, 1)
	old := d.producer(0, silent)
	d.pass(time.Second)
	c := d.consumer(0, having(d.elsewhere(0)))
	check.Equal(t, c.keepsTrying(time.Minute), history.Doubt)
	c.hears("welcome")
	old.hearsLast("close fenced*")
}

func TestLeftoversFromBeforeAnotherRunsEndAreDropped(t *testing.T) {
	d, old := withLeftovers(t)
	c := d.consumer(0, having(d.elsewhere(1)), told(wire.History{EndedAt: old.Position.Started}))
	check.Equal(t, c.keepsTrying(time.Minute), history.Doubt)
	c.hears("welcome")
	old.connect().hearsLast("welcome", "consumers present=0")
}

func TestADoomedRunsFailureIsNotPassedToAStranger(t *testing.T) {
	d, old := withLeftovers(t)
	c := d.consumer(0)
	c.History.EndedAt = old.Position.Started
	c.connect().hears(toldToWait)
	d.consumer(1, released).leave(frame.CodeProducerLost)
	d.pass(11 * time.Second)
	c.connect().isIn()
}

func TestAReplacementWaitsAMomentForItsOtherDaemons(t *testing.T) {
	d := newDaemonWithoutID(t, 1, 3)
	d.pair()
	d.consumer(1, unanswered).isIn()
	check.Equal(t, d.consumer(0, unanswered).keepsTrying(time.Minute), time.Second)
	d.peers[2].cut()
	c := d.consumer(2, unanswered, aged(time.Second-1))
	c.connect().hears("retry not admitted yet: another daemon may know*")
	c.Unanswered = false
	c.connect().isIn()
}

func TestARunThatEndedAtAnotherDaemonEndsHere(t *testing.T) {
	for _, tt := range []struct {
		history       wire.History
		named, others string
		remembered    string
	}{
		{wire.History{EndedAt: 1000e9, Finished: []uint64{1}, Failed: []uint64{78}}, "close finished*", "close already finished*", "{1000000000000 [2 1] []}"},
		{wire.History{EndedAt: 1000e9, Failed: []uint64{1}}, "close producer lost: * at another daemon", "close producer lost*", "{1000000000000 [] [2 1]}"},
	} {
		d := newDaemonWithoutID(t, 3, 2)
		p, c := d.pair()
		d.pass(time.Second)
		later, apart := d.producer(1).isIn(), d.producer(2, aged(time.Hour), skewed(2*time.Hour)).isIn()
		d.consumer(1, told(wire.History{EndedAt: 1000e9, Finished: []uint64{77}, Failed: []uint64{78}})).isIn().cut()
		d.peers = d.peers[:4]
		newcomer := d.consumer(0, told(tt.history), func(c *peer) { c.Position.Incarnation = 50 })
		newcomer.hears("welcome")
		check.Prints(t, newcomer.history, tt.remembered)
		p.hearsLast(tt.named)
		c.hearsLast(tt.others)
		later.hearsLast(toldToWait)
		apart.hearsLast(toldToWait)
		d.logged("ended at another daemon")
	}
}

func TestAReportIsEnoughToRecognizeARunThatIsOver(t *testing.T) {
	d, far, old := withReport(t)
	d.consumer(0, released, told(wire.History{EndedAt: d.now.UnixNano(), Finished: []uint64{far.Position.Incarnation}})).hears("welcome")
	old.connect().hears("close already finished*")
	far.connect().hears("close finished*")
}

func TestTheFailureOfLeftoversDoesNotFailALaterProducer(t *testing.T) {
	d := newDaemonWithoutID(t, 3, 1)
	d.producer(0).cut()
	d.pass(time.Second)
	p := d.producer(1)
	d.pass(grace)
	p.hearsLast("retry not admitted yet: the daemon has dropped*")
}

func TestAFailureReachesEveryClientWhereOneCannotProveItsLife(t *testing.T) {
	for _, options := range [][2][]option{{{released}, nil}, {nil, {released}}} {
		d := newDaemonWithoutID(t, 3, 1)
		d.producer(0, options[0]...).cut()
		d.pass(time.Second)
		p := d.producer(1, options[1]...)
		d.pass(grace)
		p.hearsLast("close producer lost*")
	}
}

func TestALateClientOfAFailedRunIsToldAndARerunIsNot(t *testing.T) {
	d := newDaemonWithoutID(t, 3, 2)
	p, _ := d.pair()
	d.pass(2 * time.Second)
	p.leave(frame.CodeProducerLost)
	d.producer(1, aged(time.Second)).hears("close producer lost: * its reason")
	d.pass(tick)
	late := d.consumer(1)
	check.Prints(t, late.history, "{1002000000000 [] [2 1]}")
	check.Equal(t, late.keepsTrying(time.Minute), history.Doubt)
	late.hears("close producer lost: * taken for a late one*")
	late.connect().hears("close producer lost*")
	d.producer(0).isIn()
	d.producer(2).isIn()
	d.producer(1, aged(5*time.Second)).hears("close producer lost: * its reason")
}

func TestCancelReachesAClientThatWasJustToldToStartAgain(t *testing.T) {
	d := newDaemonWithoutID(t, 1, 1)
	c := d.consumer(0, silent).isIn()
	d.pass(100 * time.Millisecond)
	p := d.producer(0).isIn()
	c.leave(frame.CodeCancelled) // another daemon's word, before the two are known to overlap
	p.hearsLast("retry * has dropped *")
	d.cancel().hears("close finished: * is cancelled")
	p.connect().hears("close cancelled*")
	d.cancel().hears("close already finished*")
	d.producer(0).isIn()
}

func TestCancelDoesNotReachAClientThatWasAwayWhenAnotherRunEnded(t *testing.T) {
	d := newDaemonWithoutID(t, 1, 1)
	c := d.consumer(0, silent)
	d.pass(100 * time.Millisecond)
	p := d.producer(0)
	p.cut()
	c.leave(frame.CodeCancelled)
	d.cancel().hears("close already finished*")
	p.connect().isIn()
}

func TestCancelFreesTheNameOfAFailedRun(t *testing.T) {
	d := newDaemonWithoutID(t, 2, 1)
	d.producer(0).leave(frame.CodeProducerLost)
	d.cancel().hears("close already finished*")
	d.producer(1).isIn()
}

func TestOnlyTheClientsOfTheLeftoversTimeAreFencedWithThem(t *testing.T) {
	d := newDaemonWithoutID(t, 1, 3)
	p, complete := d.pair()
	p.end()
	complete.confirm(p.atEnd())
	p.cut()
	complete.cut()
	d.pass(time.Second)
	between := d.consumer(1, released).isIn()
	between.cut()
	d.pass(time.Second)
	d.consumer(2, having(d.elsewhere(0))).hears("welcome")
	complete.connect().hears("close fenced*")
	between.connect().isIn()
}

func TestAProducerThatIsAwayIsNotAtWork(t *testing.T) {
	d, _ := withLeftovers(t)
	d.producer(1).cut()
	check.Equal(t, d.consumer(0).keepsTrying(5*time.Second), 5*time.Second)
}

func TestATakeoverCoversTheLeftoversOfEveryEarlierTime(t *testing.T) {
	d := newDaemonWithoutID(t, 3, 2)
	for i := range 2 {
		d.producer(i).cut()
		d.pass(time.Second)
	}
	d.producer(2)
	d.consumer(0).keepsTrying(time.Minute)
	d.consumer(1, aged(time.Second)).isIn()
}

func TestAFreshStrangerIsNotRefusedForAnotherChannelsLeftovers(t *testing.T) {
	d := newDaemonWithoutID(t, 2, 2)
	d.shape.Partitioner = uint8(selector.Forward)
	d.producer(0).cut()
	d.pass(time.Second)
	c := d.consumer(1, fresh)
	d.pass(time.Second)
	d.producer(1, aged(time.Second))
	c.keepsTrying(time.Minute)
	c.isIn()
}

func TestAProducerThatSeveralConsumersReportedIsRememberedOnce(t *testing.T) {
	d := newDaemonWithoutID(t, 1, 2)
	far := d.elsewhere(0)
	for i := range 2 {
		d.consumer(i).confirm(far.atEnd())
	}
	d.cancel()
	check.Prints(t, d.consumer(0).history.Failed, "[2 3 1]")
}
