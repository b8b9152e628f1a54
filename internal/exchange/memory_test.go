package exchange_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/shuffled-dev/shuffled/frame"
	"github.com/shuffled-dev/shuffled/internal/exchange/budget"
	"github.com/shuffled-dev/shuffled/internal/testkit/check"
	"github.com/shuffled-dev/shuffled/selector"
)

func TestARunThatDoesNotFitIsRefusedAndLeavesNothing(t *testing.T) {
	d := newDaemon(t, 1, 100)
	d.producer(0).hears(`close not enough memory: run "r" of exchange "x" with 1 producers and 100 consumers needs *raise the daemon's --memory*`)
	d.producer(0, resuming).hears("retry not enough memory*")
	check.Equal(t, d.free(), poolBytes)
	check.Equal(t, d.totals().Refused, 2)
	d.logged(`"exchange":"x","client":"#1"*refused a client`)
	d.lists("refused * needs *")

	d.consumer(0).isIn()
	d.producer(0).hears("close not enough memory*")
	d.lists("refused *", "waiting")
	d.shape.Consumers = 1
	d.producer(0).isIn()
	d.lists("running")
}

func TestACountedRunClaimsForAllItsClientsAtOnce(t *testing.T) {
	d := newDaemon(t, 2, 2)
	d.LayerBytes = 1000
	d.producer(0, layered(1000))
	d.leaveFree(0)
	d.producer(1, layered(1000)).isIn()
	d.consumer(1, layered(1000)).isIn()
	d.consumer(0, layered(1001)).hears("retry not enough memory*")
	d.peers[1].layerBytes, d.peers[1].Resume = 1001, false
	d.peers[1].connect().hears("retry not enough memory*")
	d.lists("running")
}

func TestAWaitingConsumerClaimsOnlyForItself(t *testing.T) {
	d := newDaemon(t, 1, 1)
	first := d.consumer(0)
	one := d.free()
	c := d.consumer(25_000, layered(5000))
	check.Equal(t, one-d.free(), budget.LinkBytes+5000)
	c.link.Released()
	c.cut()
	check.Equal(t, d.free(), one)

	undo := d.leaveFree(0)
	d.consumer(1).hears("close not enough memory*")
	d.consumer(1, resuming).hears("retry not enough memory*")
	undo()
	first.cut()
	check.Equal(t, d.free(), poolBytes)
}

func TestAConsumerBeyondTheDeclarationIsTurnedAway(t *testing.T) {
	d := newDaemon(t, 2, 1)
	early := d.consumer(1, layered(5000)).isIn()
	early.confirm(d.elsewhere(1).atEnd())
	d.producer(0)
	early.hears("close invalid: consumer index 1 is out of range*")
	early.link.Released()
	d.consumer(1).hears("close invalid: consumer index 1 is out of range*")

	plain := newDaemon(t, 2, 1)
	plain.producer(0)
	check.Equal(t, d.free(), plain.free())
}

func TestCompressionIsClaimedOnceAndChargedUntilItIsReleased(t *testing.T) {
	d := newDaemon(t, 1, 1)
	d.producer(0)
	before := d.free()
	c := d.consumer(0, layered(10_000))
	c.cut()
	c.link.Released()
	c.link.Released()
	check.Equal(t, before-d.free(), 10_000)

	first := c.connect().isIn().link
	check.Equal(t, before-d.free(), 10_000)
	c.cut()
	second := c.connect().isIn().link
	check.Equal(t, before-d.free(), 20_000)
	c.cut()
	c.connect().hears("retry not enough memory: this client's earlier connections*")
	first.Released()
	check.Equal(t, before-d.free(), 10_000)

	d.leaveFree(0)
	c.connect().hears("retry not enough memory: this client's earlier connections*")
	second.Released()
	c.connect().isIn()
}

func TestAProducerThatLeftAnOpenExchangeKeepsOnlyWhatItSent(t *testing.T) {
	d := newDaemon(t, 0, 1)
	_, c := d.pair()
	before := d.free()
	p := d.producer(0, layered(5000))
	check.Equal(t, before-d.free() > p.exclusive(), true)
	p.send(0, text(10_000))
	p.send(0, text(10_000))
	p.leave(frame.CodeProducerLost)
	p.link.Released()
	p.hearsLast("close producer lost*")
	d.logged("producer lost")
	check.Equal(t, (before-d.free())/10_000, 2)
	c.confirm(p.at(1))
	check.Equal(t, (before-d.free())/10_000, 1)
	c.confirm(p.at(2))
	check.Equal(t, d.free(), before)
	c.hears("producer #3", "#3/0:<10000>", "#3/1:<10000>", "producer #3 next=2 gone")

	d.leaveFree(0)
	d.producer(0).hears("close not enough memory*")
	d.lists("running")
}

func TestTheLimitOnExchangesIsGivenBackWhenOneEnds(t *testing.T) {
	d := newDaemon(t, 1, 1)
	d.MaxExchanges = 1
	c := d.consumer(0).isIn()
	d.name = "y"
	d.consumer(0).hears("close limit reached: *limit of 1 exchanges*")
	d.consumer(0, resuming).hears("retry limit reached*")
	d.lists("refused *limit of 1*", "waiting")
	c.cut()
	d.consumer(0).isIn()
}

// lendingDaemon lends each run up to 256 KiB.
func lendingDaemon(t *testing.T, producers, consumers int) *daemon {
	d := newDaemon(t, producers, consumers)
	d.FloatingBuffers = 8
	return d
}

func (p *peer) borrow() {
	p.d.t.Helper()
	p.say(frame.TypeBacklog, 100, 128<<10)
	check.Equal(p.d.t, p.credit > p.exclusive(), true)
}

// demand has a consumer of another exchange refused for want of memory that is on loan, and
// lets the time for repayment pass.
func (d *daemon) demand() *peer {
	d.t.Helper()
	d.leaveFree(0)
	d.name += "y"
	c := d.consumer(0)
	c.hears("retry not enough memory: * until other exchanges give back*")
	d.pass(50 * time.Millisecond)
	return c
}

const recalled = "retry not enough memory: the daemon has taken back*"

func TestAnUnboundedRunMayBorrowHalfThePool(t *testing.T) {
	d := newDaemon(t, 1, 1)
	d.shape.Unbounded = true
	d.producer(0).say(frame.TypeBacklog, 100, 2*poolBytes)
	check.Equal(t, d.Pool.Stats().Lent, poolBytes/2)
}

func TestUnspentCreditIsRecalledWithoutDisturbingOthers(t *testing.T) {
	d := lendingDaemon(t, 2, 1)
	frugal := d.producer(1)
	p, c := d.pair()
	p.borrow()
	p.send(0, text(frame.MaxBatchBytes-6))
	newcomer := d.demand()
	p.hears(recalled)
	c.isIn()
	frugal.isIn()
	p.connect().hears("welcome next=1", "consumers present=0")
	p.say(frame.TypeBacklog, 100, 1<<20)
	check.Equal(t, p.credit, 0)
	newcomer.connect().isIn()
}

func TestOnlyAsManyRunsAsNeededAreRecalled(t *testing.T) {
	d := lendingDaemon(t, 1, 1)
	first := d.producer(0)
	first.borrow()
	d.name = "second"
	second := d.producer(0)
	second.borrow()
	d.demand()
	first.hearsLast(recalled)
	second.isIn()
}

func TestRecalledBatchesAreDroppedAndSentAgain(t *testing.T) {
	d := lendingDaemon(t, 2, 2)
	frugal := d.producer(1)
	p, c := d.pair()
	p.borrow()
	p.send(0, "first")
	c.confirm(p.at(1))
	p.send(0, text(60_000))
	frugal.send(0, text(40_000))
	p.send(1, text(60_000))
	frugal.send(1, "kept")
	p.end()
	newcomer := d.demand()
	p.hearsLast(recalled)
	c.hearsLast(recalled)
	d.logged("took back lent memory")
	newcomer.connect().isIn()

	d.name = "x"
	c.connect().hearsLast("producer #2 next=1", "#1/0:<40000>")
	d.consumer(1).hearsLast("producer #2", "#1/1:kept")
	p.connect().hearsLast("welcome next=1", "confirmed 1 0", "consumers present=0,1")
	p.send(0, text(60_000))
	c.hears("#2/1:<60000>")
	all, totals := d.Status(d.now)
	check.Equal(t, totals.Records, 5)
	check.Equal(t, all[1].Consumers[0].Records, 3)
}

func TestARecalledBarrierCanBeSentAgain(t *testing.T) {
	d := lendingDaemon(t, 1, 1)
	p, _ := d.pair()
	p.borrow()
	p.send(0, text(60_000))
	p.send(0, text(60_000))
	p.event(frame.KindBarrier, 1)
	d.demand()
	p.connect().hearsLast("welcome", "consumers")
	p.send(0, "a")
	p.event(frame.KindBarrier, 1)
	p.isIn()
}

func TestRecallKeepsEachBroadcastConsumersPlace(t *testing.T) {
	d := lendingDaemon(t, 2, 2)
	d.shape.Partitioner = uint8(selector.Broadcast)
	frugal, fast := d.producer(1), d.consumer(1)
	p, slow := d.pair()
	p.borrow()
	frugal.send(0, "a")
	p.send(0, text(60_000))
	frugal.send(0, "b")
	p.send(0, text(60_000))
	fast.confirm(frugal.at(1))
	fast.confirm(p.at(1))
	d.demand()
	fast.connect().hearsLast("producer #3 next=1", "#1/1:b")
	slow.connect().hearsLast("producer #3", "#1/0:a", "#1/1:b")
	all, _ := d.Status(d.now)
	check.Equal(t, all[1].Consumers[1].ConfirmedRecords, 2)
	slow.confirm(frugal.at(2))
	fast.confirm(frugal.at(2))
	frugal.hearsLast("confirmed 2 0")
}

func TestTheBatchesOfAProducerThatIsAwayAreNeverRecalled(t *testing.T) {
	d := lendingDaemon(t, 1, 1)
	p, c := d.pair()
	p.borrow()
	p.send(0, text(60_000))
	p.send(0, text(60_000))
	p.cut()
	d.demand()
	c.hears("#1/0:<60000>", "#1/1:<60000>")
}

func TestNoCreditIsLentUntilTheClientsOfAnEarlierDaemonHaveHadTimeToReturn(t *testing.T) {
	d := lendingDaemon(t, 1, 1)
	p := d.producer(0, resuming)
	p.say(frame.TypeBacklog, 100, 128<<10)
	d.pass(2 * time.Second)
	d.name = "y"
	d.consumer(0, resuming).isIn() // only the first starts the wait
	p.say(frame.TypeWaiting)
	check.Equal(t, p.credit, p.exclusive())

	d.pass(1)
	p.say(frame.TypeWaiting)
	check.Equal(t, p.credit > p.exclusive(), true)
}

func TestAClientThatResumesAtTheSameDaemonStopsNoLending(t *testing.T) {
	d := lendingDaemon(t, 1, 1)
	p := d.producer(0)
	p.cut()
	p.Resume = true
	p.connect().borrow()
}

func TestAProducerIsRecalledOnceForEachDemand(t *testing.T) {
	d := lendingDaemon(t, 2, 1)
	away := d.producer(1)
	p, _ := d.pair()
	away.borrow()
	away.send(0, text(60_000))
	away.send(0, text(60_000))
	away.cut()
	p.ask(text(maxRecord))
	d.leaveFree(0)
	d.name = "y"
	d.consumer(0, layered(d.Pool.Stats().Lent-20_000)).hears("retry not enough memory*")
	d.pass(tick)
	p.hears(recalled)
	p.connect().ask(text(maxRecord))
	d.pass(tick)
	p.isIn()
}

func TestARunWithNoLoansIsNotDisturbedByARecall(t *testing.T) {
	d := newDaemon(t, 1, 1)
	bystander := d.producer(0)
	bystander.ask(text(maxRecord))
	d.name, d.FloatingBuffers = "second", 8
	d.producer(0).borrow()
	d.demand()
	bystander.isIn()
}

func TestALinkKeepsABufferForLargeBatchesWhileItUsesItAndMemoryIsSpare(t *testing.T) {
	const kib = 1 << 10
	d := lendingDaemon(t, 1, 1)
	d.shape.MaxRecordBytes = 1025 * kib
	p, c := d.pair()
	before := d.Pool.Stats().Charged
	keeps := func(bytes int) { t.Helper(); check.Equal(t, d.Pool.Stats().Charged-before, bytes) }
	gather := func(payload int, meanwhile func()) {
		t.Helper()
		value := text(payload - frame.BatchHeaderBytes - 6)
		p.ask(value)
		batch := p.batch(frame.KindRecords, 1, p.records(0, value))
		p.write(batch[:100])
		meanwhile()
		p.write(batch[100:])
		c.hears(fmt.Sprint("*<", len(value), ">"))
		c.confirm(p.at(p.next))
	}
	gather(128*kib, func() { check.Equal(t, d.status().UsedBytes, 0); d.pass(2 * tick); keeps(128 * kib) })
	gather(129*kib, func() { keeps(256 * kib) })
	gather(100*kib, func() {})
	d.pass(tick)
	keeps(256 * kib)
	d.pass(tick)
	keeps(0)
	gather(1025*kib, func() { keeps(0) })
	gather(100*kib, func() {})
	p.say(frame.TypeRelease, uint64(p.credit-p.exclusive()))
	d.demand().connect().isIn()
	p.isIn()
}
