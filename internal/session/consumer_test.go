package session_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/shuffled-dev/shuffled/frame"
	"github.com/shuffled-dev/shuffled/internal/rules"
	"github.com/shuffled-dev/shuffled/internal/testkit/check"
	"github.com/shuffled-dev/shuffled/internal/wire"
)

func TestAConsumerFromDeclarationToEnd(t *testing.T) {
	c := idleConsumer(t, 1, 1)
	c.shape.Schema = "a,b"
	c.a.connect()
	check.Prints(t, fmt.Sprint(c.Schema(c.now)), "false")
	check.Equal(t, c.a.credit, 0)
	c.a.tell(frame.TypeDeclaration, c.shape)
	c.wasNotified(true)
	check.Prints(t, fmt.Sprint(c.Schema(c.now)), "a,btrue")
	check.Equal(t, c.a.credit, rules.ConsumerCredit)

	p := c.a.producer(1, 0)
	c.wasNotified(true)
	p.send("a", "b")
	c.wasNotified(true)
	p.send("c")
	c.reads("a", "b")
	check.Equal(t, c.Buffered(), 30+27)
	c.reads("c")
	c.a.hears()
	c.reads("empty")
	c.a.hears("confirm #1 next=2")
	check.Prints(t, []int{c.Buffered(), c.a.credit}, "[0 65536]")

	p.end()
	c.reads("empty")
	c.a.hears("confirm #1 next=3 ended")
	p.introduce(done)
	c.reads("empty")
	c.a.hears("confirm #1 next=3 ended done", "close finished*")
	c.notified = false
	c.pass(tick)
	c.wasNotified(false)
	c.a.close(frame.CodeFinished)
	c.wasNotified(true)
	c.reads("EOF", "EOF")
}

func TestRepeatsAreDroppedAndTheDaemonIsBroughtUpToDate(t *testing.T) {
	c := readyConsumer(t, 1, 2)
	p := c.a.producer(1, 0)
	p.send("a")
	p.send("b")
	c.a.cut() // whole frames are kept
	c.reads("a", "b", "empty")
	c.reconnect(c.a)
	c.a.hears("confirm #1 next=2")

	p = c.b.producer(1, 0)
	c.b.hears("confirm #1 next=2")
	c.b.data(p.records("a"), p.records("b"), c.b.unmet(2, 0).records("of nobody"), p.records("c"))
	c.reads("c", "empty")
	c.b.hears("confirm #1 next=3")
	c.a.hears()
}

func TestAConfirmationThatMissedItsConnectionDoesNotBlockLaterOnes(t *testing.T) {
	c := readyConsumer(t, 1, 1)
	p := c.a.producer(1, 0)
	c.a.stalled = true
	p.send("a")
	c.reads("a", "empty")
	c.a.cut()
	c.a.stalled = false
	c.reconnect(c.a)
	c.a.hears("confirm #1 next=1")
	p.introduce(func(p *frame.Producer) { p.Position.Next = 1 }).send("b")
	c.reads("b", "empty")
	c.a.hears("confirm #1 next=2")
}

func TestAReplacementStartsInsideAFragmentAndMarksPossibleRepeats(t *testing.T) {
	c := readyConsumer(t, 1, 1)
	p := c.a.producer(1, 0, func(p *frame.Producer) { p.Position.Skip, p.Inherited = 2, 2 })
	p.send("a", "b", "c")
	p.send("d")
	p.send("e")
	c.reads("Inherited 0 #1", "c?", "d?", "e", "empty")
}

func TestWhatCountsAsInherited(t *testing.T) {
	for _, change := range []func(*frame.Producer){
		func(p *frame.Producer) { p.Position.Next = 1 },
		func(p *frame.Producer) { p.Position.Skip = 1 },
		func(p *frame.Producer) { p.Position.Ended = true },
		func(p *frame.Producer) { p.Inherited = 1 },
	} {
		c := readyConsumer(t, 2, 1)
		c.a.producer(1, 0, change)
		c.reads("Inherited 0 #1*", "empty")

		c = readyConsumer(t, 2, 1, fresh)
		c.a.producer(2, 1)
		c.a.producer(1, 0, change)
		c.reads("daemon at a: conflict: a fresh start * has read from producer 0*")
	}
}

func TestAReplacementIsToldOfProducersThatStartedBeforeIt(t *testing.T) {
	c := idleConsumer(t, 2, 1)
	c.a.welcome(wire.Welcome{Welcome: frame.Welcome{Replaced: true}}).tell(frame.TypeDeclaration, c.shape)
	c.a.producer(1, 0, func(p *frame.Producer) { p.Position.Started = c.now.UnixNano() })
	c.a.producer(2, 1)
	c.reads("Inherited 1 #2", "empty")
}

func TestTheTimerConfirmsWhatTheApplicationHasPassedInAFragment(t *testing.T) {
	c := readyConsumer(t, 1, 1)
	p := c.a.producer(1, 0)
	filler := slices.Repeat([]string{"x"}, 124) // to make a fragment just long enough to follow closely
	p.send(append([]string{"one", "two", "three"}, filler...)...)
	p.send(append([]string{"a", "b", "c", "d"}, filler...)...)
	p.send(append([]string{"e", "f", "g", "h"}, filler...)...)
	c.reads("one", "two")
	c.pass(tick)
	c.a.hearsLast("confirm #1 skip=1")
	check.Prints(t, []any{c.hurried, c.again}, "[0 250ms]")
	c.reads(append([]string{"three"}, filler...)...)
	c.reads("a", "b")
	check.Equal(t, c.hurried, 1)
	c.pass(time.Second)
	c.a.hearsLast("confirm #1 next=1 skip=1")
	c.reads("c")
	c.pass(tick)
	c.a.hears("confirm #1 next=1 skip=2")
	c.pass(time.Second)
	check.Equal(t, c.again < tick, true)
	c.pass(tick)
	check.Equal(t, c.again, tick)
	c.reads(slices.Concat([]string{"d"}, filler, []string{"e"})...)
	check.Equal(t, c.hurried, 2)
	c.reads("f")
	c.Close(c.now)
	c.a.hearsLast("confirm #1 next=2 skip=1", "close leaving: client is closed")
	c.reads("client is closed")
}

func TestClosingDropsTheRecordsAtHand(t *testing.T) {
	c := readyConsumer(t, 1, 1)
	c.a.producer(1, 0).send("a", "b")
	c.reads("a")
	c.Close(c.now)
	c.Confirm()
	c.reads("client is closed")
	c.a.hears("close leaving*")
}

func TestAManualConsumerConfirmsOnlyWhenItSaysSo(t *testing.T) {
	c := readyConsumer(t, 2, 1, manual)
	p, q := c.a.producer(1, 0), c.a.producer(2, 1)
	q.send("z")
	p.send("a", "b", "c")
	c.reads("z", "a", "b")
	c.pass(time.Second)
	check.Prints(t, []any{c.hurried, c.again}, "[0 250ms]")
	c.a.hears()
	c.Confirm()
	c.a.hears("confirm #2 next=1", "confirm #1 skip=2")
	c.reads("c", "empty")
	c.a.hears()
	c.Confirm()
	c.a.hears("confirm #1 next=1")

	p.send("d")
	p.end()
	q.end()
	c.reads("d", "EOF")
	c.Close(c.now)
	c.a.hears("close leaving*")
}

func TestAManualConsumerIsAskedToConfirmOnlyWhileItHoldsSomething(t *testing.T) {
	c := readyConsumer(t, 1, 1, manual)
	p := c.a.producer(1, 0)
	c.notified = false
	c.a.say(frame.TypeWaiting)
	c.wasNotified(true)
	c.reads("empty")
	p.send("a")
	c.a.say(frame.TypeWaiting)
	c.reads("a", "producers are waiting*", "empty")
	c.a.say(frame.TypeWaiting)
	c.Confirm()
	p.send("b")
	c.reads("b", "empty")
}

func TestAManualConsumerThatHoldsNothingConfirmsEventsByItself(t *testing.T) {
	c := readyConsumer(t, 1, 1, manual)
	c.a.producer(1, 0).end()
	c.reads("empty")
	c.a.hears("confirm #1 next=1 ended")
}

func TestADaemonsMistakeFailsAConsumer(t *testing.T) {
	for want, mistake := range map[string]func(*consumer){
		"*credit overrun: the daemon sent 70028 bytes*": func(c *consumer) { c.a.producer(1, 0).send(text(70_000)) },
		"*Data frame ends inside a fragment":            func(c *consumer) { c.a.data([]byte("short")) },
		"*Producer frame ends*":                         func(c *consumer) { c.a.say(frame.TypeProducer) },
		"*Declaration frame ends*":                      func(c *consumer) { c.a.say(frame.TypeDeclaration) },
		"*unexpected frame of type 6":                   func(c *consumer) { c.a.say(frame.TypeBacklog, 1<<30, 1<<30) },
		"*an unexpected frame of type 6":                func(c *consumer) { c.a.say(frame.TypeBacklog, 1) },
		"*unexpected frame of type 7":                   func(c *consumer) { c.a.say(frame.TypeRelease, 1<<30) },
		"*an unexpected frame of type 7":                func(c *consumer) { c.a.say(frame.TypeRelease) },
		"*unexpected frame of type 15":                  func(c *consumer) { c.a.cut(); c.a.connect().data() },
		"*producers 1 according to the daemon at a, but producers 2 according to the daemon at b*": func(c *consumer) { c.b.tell(frame.TypeDeclaration, shape(2, 1)) },
	} {
		c := readyConsumer(t, 1, 2)
		mistake(c)
		c.reads(want)
	}
}

func TestAConsumerChecksTheFirstDeclaration(t *testing.T) {
	readyConsumer(t, 1, 1, func(h *wire.Hello) { h.Position.Index = 1 }).reads("*consumer index 1 is out of range*")
	c := idleConsumer(t, 1, 1)
	c.a.connect().tell(frame.TypeDeclaration, frame.Declaration{})
	c.reads("*invalid: 0 consumers*")
}

// twoLargeSources returns a consumer that has lent its reserve to daemon a for a largest
// record, while b waits its turn with another. The clock never moves in the tests that use
// it, so no timer can make up for a missing wake-up.
func twoLargeSources(t *testing.T) (c *consumer, fragment []byte) {
	c = readyConsumer(t, 2, 2)
	fragment = c.a.producer(1, 0).records(text(maxRecord))
	for _, d := range c.daemons {
		d.say(frame.TypeBacklog, uint64(len(fragment)), 0)
	}
	check.Equal(t, [2]int{c.a.credit, c.b.credit}, [2]int{len(fragment), rules.ConsumerCredit})
	return c, fragment
}

func TestAConsumersReserveMovesOnWhenItsRecordIsRead(t *testing.T) {
	for _, cut := range []bool{false, true} {
		c, fragment := twoLargeSources(t)
		if c.a.data(fragment); cut {
			c.a.cut()
		}
		c.reads("<200000>")
		check.Equal(t, c.b.credit, rules.ConsumerCredit)
		c.reads("empty")
		check.Equal(t, c.b.credit, len(fragment))
	}
}

func TestAConsumersReserveMovesOnWhenItsHolderIsCut(t *testing.T) {
	c, fragment := twoLargeSources(t)
	c.a.cut()
	check.Equal(t, c.b.credit, len(fragment))
}

func TestCreditThatOneDaemonHandsBackGoesToAnother(t *testing.T) {
	c := readyConsumer(t, 1, 2)
	c.a.say(frame.TypeBacklog, 1, 1<<20)
	check.Equal(t, c.a.credit, rules.ConsumerCredit+consumerBuffer)
	c.a.say(frame.TypeRelease, consumerBuffer)
	c.b.say(frame.TypeBacklog, 1, 1<<20)
	check.Equal(t, c.b.credit, rules.ConsumerCredit+consumerBuffer)
}

func TestCreditReturnsWhenThatIsWorthItOrOnTheNextTick(t *testing.T) {
	c := readyConsumer(t, 1, 1)
	p := c.a.producer(1, 0)
	for _, size := range []int{5000, 40_000, 100, 100} {
		p.send(text(size))
	}
	spent := c.a.credit
	c.reads("<5000>", "<40000>")
	check.Equal(t, c.a.credit, spent)
	c.reads("<100>")
	check.Equal(t, c.a.credit, rules.ConsumerCredit-2*126)
	c.reads("<100>")
	check.Equal(t, c.a.credit, rules.ConsumerCredit-2*126)
	c.pass(tick)
	check.Equal(t, c.a.credit, rules.ConsumerCredit-126)
}

func TestCreditForRepeatsReturnsThoughThereIsNothingToConfirm(t *testing.T) {
	c := readyConsumer(t, 1, 2)
	p, nobody := c.a.producer(1, 0), c.b.unmet(2, 0)
	nobody.send("a")
	c.reads("empty")
	check.Equal(t, c.b.credit, rules.ConsumerCredit)

	nobody.send("b")
	p.send("c")
	nobody.send("d")
	c.reads("c")
	c.pass(tick)
	check.Equal(t, c.b.credit, rules.ConsumerCredit-27)
}

func TestTheSchemaIsUnknownWhileOnlyEmptyCSVInputsHaveBeenDeclared(t *testing.T) {
	awaiting := func(options ...option) (*consumer, *feed) {
		c := idleConsumer(t, 2, 2, options...)
		c.shape.CSVHeader = true
		c.reconnect(c.a)
		return c, c.a.producer(1, 0)
	}
	schema := func(c *consumer) string { return fmt.Sprint(c.Schema(c.now)) }

	c, p := awaiting(manual)
	p.end()
	check.Equal(t, schema(c), "false")
	c.a.hears("confirm #1 next=1 ended")
	check.Prints(t, []int{c.a.credit, c.Buffered()}, "[65536 0]")
	c.shape.Schema, c.notified = "a,b", false
	c.reconnect(c.b)
	c.wasNotified(true)
	check.Equal(t, schema(c), "a,btrue")

	c, p = awaiting()
	c.a.data(p.marker(frame.KindEnd, 0), c.a.producer(2, 1).marker(frame.KindEnd, 0))
	check.Equal(t, schema(c), "true")

	c, _ = awaiting()
	c.a.close(frame.CodeFinished)
	check.Equal(t, schema(c), "true")

	c, p = awaiting()
	p.send("1,2")
	check.Prints(t, []any{schema(c), c.Err()}, "[false *sent records or events before their CSV header]")

	c, p = awaiting()
	c.a.data(p.marker(frame.KindEnd, 0)[:30])
	check.Prints(t, []any{schema(c), c.Err()}, "[false *ends inside a fragment]")
}

func TestAFragmentThatIsBegunAndNotTakenIsNotConfirmed(t *testing.T) {
	c := readyConsumer(t, 1, 1)
	p := c.a.producer(1, 0)
	c.a.data(p.records(make([]string, 200)...), p.records(make([]string, 200)...))
	c.reads(make([]string, 200)...)
	_, err := c.Advance(func() time.Time { return c.now })
	check.Prints(t, []any{err, c.hurried}, "[<nil> 1]")
	c.pass(tick)
	c.a.hears("confirm #1 next=1")
}

func TestAFragmentThatAPredecessorReadToItsEndIsPassedOver(t *testing.T) {
	c := readyConsumer(t, 1, 1)
	p := c.a.producer(1, 0, func(p *frame.Producer) { p.Position.Skip = 2 })
	c.a.data(p.records("a", "b"), p.records("c"))
	c.reads("Inherited*", "c")
}

func TestAConfirmationGoesToTheProducersPresentDaemon(t *testing.T) {
	c := readyConsumer(t, 1, 2)
	c.a.producer(1, 0).send("a")
	c.b.producer(1, 0)
	c.reads("a", "empty")
	c.b.hears("confirm #1 next=1")

	c = idleConsumer(t, 0, 2)
	c.shape.CSVHeader = true
	c.reconnect(c.a)
	c.a.producer(1, 0).end()
	c.b.connect().producer(1, 0)
	c.Schema(c.now)
	c.b.hears("confirm #1 next=1 ended")
}

func TestTheTimerDoesNotTakeBackAnAutomaticConsumersConfirm(t *testing.T) {
	c := readyConsumer(t, 1, 1)
	p := c.a.producer(1, 0)
	p.send("a")
	c.reads("a")
	c.Confirm()
	c.pass(tick)
	p.introduce(done)
	c.Close(c.now)
	check.Equal(t, c.Err(), nil)
}

func TestClosingConfirmsNeitherTheLastBatchNorWhatAManualConsumerHolds(t *testing.T) {
	c := readyConsumer(t, 1, 1)
	c.a.producer(1, 0).send("a", "b")
	c.batch()
	c.Close(c.now)
	c.a.hears("close leaving*")

	c = readyConsumer(t, 1, 1, manual)
	c.a.producer(1, 0).send("a", "b")
	c.reads("a", "b")
	c.Close(c.now)
	c.a.hears("close leaving*")
}
