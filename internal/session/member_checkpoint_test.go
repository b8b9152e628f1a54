package session_test

import (
	"math"
	"testing"

	"github.com/shuffled-dev/shuffled/frame"
	"github.com/shuffled-dev/shuffled/internal/checkpoint"
	"github.com/shuffled-dev/shuffled/internal/testkit/check"
	"github.com/shuffled-dev/shuffled/internal/testkit/transcript"
	"github.com/shuffled-dev/shuffled/internal/wire"
)

// token returns one of partition 0, with a row for each producer.
func token(run string, mark uint64, rows ...frame.Producer) checkpoint.Token {
	t := checkpoint.Token{Exchange: "x", Run: run, Mark: mark, Watermark: math.MinInt64}
	for _, p := range rows {
		t.Rows = append(t.Rows, checkpoint.Row{Position: p.Position, Grace: p.Grace})
		t.Watermark, t.Barrier = max(t.Watermark, p.Position.Watermark), max(t.Barrier, p.Position.Barrier)
	}
	return t
}

func (c *consumer) restore(mark uint64, rows ...frame.Producer) {
	c.t.Helper()
	check.Equal(c.t, c.Restore(c.now, 0, token(c.hello.Run, mark, rows...).Encode()), nil)
}

// covers checks the positions in a checkpoint that is made now.
func (c *consumer) covers(patterns ...string) {
	c.t.Helper()
	token, err := checkpoint.Decode(c.checkpoint(), "x", c.hello.Run, 0)
	check.Equal(c.t, err, nil)
	var got []string
	for _, r := range token.Rows {
		got = append(got, transcript.Position(r.Position))
	}
	check.Lines(c.t, got, patterns...)
}

func TestASuccessorSkipsAllThatACheckpointCovers(t *testing.T) {
	feed := func(c *consumer) {
		f := c.b.input(0, 1, 0)
		f.event(frame.KindWatermark, 5)
		f.send("abc")
	}
	for name, options := range map[string][]choice{"with a run id": {manually}, "without": {manually, noRunID}} {
		t.Run(name, func(t *testing.T) {
			c := newFixed(t, nil, options...)
			feed(c)
			c.reads("Watermark 5", "a", "b")
			next := newFixed(t, c.checkpoint(), options...)
			feed(next)
			next.reads("c", "empty")
			next.covers("#1 next=2 watermark=5")
		})
	}
}

func TestATokenAppliesToProducersThatWereNamedBeforeItWasRestored(t *testing.T) {
	c := newMember(t, manually, noRunID)
	c.assign(0, 1)
	f := c.b.input(0, 1, 0, watermark(5), barrier(3))
	c.reads("Assigned *")
	c.forget()
	c.restore(1, local(1, 0, at(1, 0), watermark(5), barrier(3)))
	c.b.hears("confirm 0 #1 next=1 watermark=5 barrier=3 resolved=3 mark=1")
	f.send("a", "b")
	c.reads("b", "empty")
}

func TestAnEndInATokenEndsAProducerThatWasNamed(t *testing.T) {
	c, _ := newOwner(t, manually)
	c.restore(0, local(1, 0, done))
	c.reads("empty")
	c.a.hearsOf("holding", "holding 0@1 ended")
}

func TestATokenMovesOnFromAnOlderParcel(t *testing.T) {
	c, f := newOwner(t, manually)
	f.send("a")
	c.reads("a")
	c.revoke("s")
	next := c.successor()
	next.reads("Assigned *")
	next.restore(2, local(1, 0, at(2, 0)))
	next.b.input(0, 1, 0).send("a", "b", "c")
	next.b.hearsOf("confirm", "confirm 0 #1 next=2 mark=2")
	next.reads("c")
}

func TestATokenOfAnotherRunDoesNoHarm(t *testing.T) {
	rows := []frame.Producer{local(1, 0, watermark(9), ended), local(2, 1, at(4, 0))}
	for name, start := range map[string]func(*testing.T) *consumer{
		"fixed": func(t *testing.T) *consumer {
			return newFixed(t, token("", 4, rows...).Encode(), manually, noRunID, producers(2))
		},
		"member": func(t *testing.T) *consumer {
			c := newMember(t, manually, noRunID, producers(2))
			c.own(0, 1)
			c.restore(4, rows...)
			return c
		},
	} {
		t.Run(name, func(t *testing.T) {
			c := start(t)
			c.outlasts(2 * grace)
			c.b.hears()
			c.b.input(0, 3, 0, watermark(5))
			c.b.input(0, 4, 1, watermark(5)).send("a")
			c.reads("Watermark 5", "a")
		})
	}
}

func TestOnlyARunIDShowsThatAReplacementsBarrierIsInTheToken(t *testing.T) {
	for run, want := range map[string]string{"r": "empty", "": "Barrier 3"} {
		restored := token(run, 0, local(1, 0, at(1, 0), barrier(3))).Encode()
		c := newFixed(t, restored, manually, func(s *setup) { s.hello.Run = run })
		c.b.input(0, 2, 0, replacing).event(frame.KindBarrier, 3)
		c.reads("Replaced 0 #2", want)
	}
}

func TestMarksCountOnFromWhatEarlierHoldersConfirmed(t *testing.T) {
	c, f := newOwner(t)
	c.b.tell(wire.TypeGranted, wire.Note{Epoch: 1, Value: 5})
	f.send("ab")
	c.reads("a", "b", "empty")
	c.b.hears("confirm 0 #1 next=1 mark=7")
}

func TestATokenThatIsOlderThanWhatWasConfirmedIsRefused(t *testing.T) {
	for name, try := range map[string]func(t *testing.T, token []byte, confirmed uint64) error{
		"fixed": func(t *testing.T, token []byte, confirmed uint64) error {
			c := newFixed(t, token, manually)
			c.b.tell(wire.TypeGranted, wire.Note{Value: confirmed})
			return c.Err()
		},
		"restored before the grant": func(t *testing.T, token []byte, confirmed uint64) error {
			c, _ := newOwner(t, manually)
			check.Equal(t, c.Restore(c.now, 0, token), nil)
			c.b.tell(wire.TypeGranted, wire.Note{Epoch: 1, Value: confirmed})
			return c.Err()
		},
		"restored after it": func(t *testing.T, token []byte, confirmed uint64) error {
			c, _ := newOwner(t, manually)
			c.b.tell(wire.TypeGranted, wire.Note{Epoch: 1, Value: confirmed})
			return c.Restore(c.now, 0, token)
		},
	} {
		t.Run(name, func(t *testing.T) {
			is(t, try(t, token("r", 5).Encode(), 5), nil)
			is(t, try(t, token("r", 5).Encode(), 6), checkpoint.ErrBad)
		})
	}
}

func TestAFixedConsumerHasCheckpointsOnlyOfItsIndex(t *testing.T) {
	_, err := newFixed(t, nil, manually).Checkpoint(1)
	is(t, err, frame.CodeInvalid)
}

func TestATokenThatIsNotYetProvenLosesNothingInTheNextToken(t *testing.T) {
	first := token("", 0, local(1, 0, at(2, 0), watermark(5), barrier(3))).Encode()
	between := newFixed(t, first, manually, noRunID)
	c := newFixed(t, between.checkpoint(), manually, noRunID)
	f := c.b.input(0, 1, 0)
	f.event(frame.KindWatermark, 5)
	f.event(frame.KindBarrier, 3)
	f.send("a")
	c.reads("a", "empty")
}

func TestOneSurvivingProducerShowsThatABarrierIsInTheToken(t *testing.T) {
	first := token("", 0, local(1, 0, at(1, 0), barrier(3)), local(2, 1, at(1, 0), barrier(3))).Encode()
	between := newFixed(t, first, manually, noRunID, producers(2))
	between.b.input(0, 3, 0, replacing)
	c := newFixed(t, between.checkpoint(), manually, noRunID, producers(2))
	c.b.input(0, 3, 0, replacing).event(frame.KindBarrier, 3)
	c.b.input(0, 2, 1).event(frame.KindBarrier, 3)
	c.reads("Replaced 0 *", "empty")
}

func TestTheEventsOfAnotherRunDoNotPassIntoThisRunsTokens(t *testing.T) {
	foreign := token("", 0, local(1, 0, at(2, 0), watermark(9), barrier(3))).Encode()
	between := newFixed(t, foreign, manually, noRunID)
	between.b.input(0, 2, 0)
	c := newFixed(t, between.checkpoint(), manually, noRunID)
	f := c.b.input(0, 2, 0)
	f.event(frame.KindWatermark, 5)
	f.event(frame.KindBarrier, 1)
	c.reads("Watermark 5", "Barrier 1")
}

func TestProvingATokenConfirmsNoLaterBarrier(t *testing.T) {
	c := newFixed(t, token("", 0, local(1, 0, at(1, 0), barrier(3))).Encode(), manually, noRunID)
	c.b.input(0, 2, 0, replacing).event(frame.KindBarrier, 4)
	c.reads("Replaced 0 *", "Barrier 4")
	c.forget()
	c.a.input(0, 1, 0)
	c.pass(tick)
	c.b.hearsOf("confirm", "confirm #2 * resolved=3")
}

func TestAParcelDoesNotProveATokenOfAnotherRun(t *testing.T) {
	first, _ := newOwner(t, manually, noRunID)
	first.revoke("")
	c := first.successor()
	c.reads("Assigned *")
	c.restore(0, local(77, 0, at(1, 0), watermark(900)))
	next, err := checkpoint.Decode(c.checkpoint(), "x", "", 0)
	check.Equal(t, err, nil)
	check.Equal(t, next.Watermark, math.MinInt64)
	c.b.input(0, 1, 0).event(frame.KindWatermark, 5)
	c.reads("Watermark 5")
}

func TestAProvenTokensBarrierPassesIntoTheNext(t *testing.T) {
	c := newFixed(t, token("r", 0, local(1, 0, at(1, 0), barrier(3))).Encode(), manually)
	next, err := checkpoint.Decode(c.checkpoint(), "x", "r", 0)
	check.Equal(t, err, nil)
	check.Equal(t, next.Barrier, 3)
}

func TestRecordsBeyondATokenAreMarkedIfAnEarlierDaemonMayHaveSentThem(t *testing.T) {
	c := newFixed(t, token("r", 0, local(1, 0)).Encode(), manually)
	c.b.input(0, 1, 0, func(p *frame.Producer) { p.Replayed = 1 }).send("a", "b")
	c.reads("a?", "b")
}
