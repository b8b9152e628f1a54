package session_test

import (
	"testing"
	"time"

	"github.com/shuffled-dev/shuffled/frame"
)

// These are about the producers in a token that no daemon has named yet.

func graceOf(d time.Duration) change { return func(p *frame.Producer) { p.Grace = d } }

func TestEndsInATokenOfThisRunAreReportedToEveryDaemon(t *testing.T) {
	rows := []frame.Producer{local(1, 0, ended), local(2, 1, at(4, 0)), local(3, 2, ended)}
	t.Run("fixed", func(t *testing.T) {
		c := newFixed(t, token("r", 4, rows...).Encode(), manually, producers(3))
		for _, d := range c.daemons {
			d.hears("confirm #1 next=1 ended", "confirm #3 next=1 ended")
		}
	})
	t.Run("member", func(t *testing.T) {
		c := newMember(t, manually, producers(3))
		c.own(0, 1)
		c.restore(4, rows...)
		for _, d := range c.daemons {
			d.hears("confirm 0 #1 next=1 ended mark=4", "confirm 0 #3 next=1 ended mark=4")
		}
	})
}

func TestAProducerThatHadNotEndedIsLostIfNoDaemonNamesIt(t *testing.T) {
	for _, its := range []time.Duration{grace / 2, 2 * grace} {
		c := newFixed(t, token("r", 4, local(1, 0, at(4, 0), graceOf(its))).Encode(), manually)
		c.failsAfter(max(its, grace), "*producer 0 of * has not been heard of*")
	}
}

func TestAProducerThatWasReplacedIsNotMissed(t *testing.T) {
	c := newFixed(t, token("r", 4, local(1, 0, at(4, 0))).Encode(), manually)
	c.b.input(0, 2, 0, replacing)
	c.outlasts(3 * grace)
	c.covers("#2", "#1 next=4")
}

func TestAnOpenExchangeForgetsAProducerOnceNoDaemonCanRepeatIt(t *testing.T) {
	for name, test := range map[string]struct {
		grace  time.Duration // the producer's
		before func(*consumer)
		kept   time.Duration
	}{
		"twice its grace after connecting": {grace, func(*consumer) {}, 2 * grace},
		"a timeout after taking over":      {timeout / 4, func(*consumer) {}, timeout},
		"a daemon comes back": {grace, func(c *consumer) {
			c.b.cut()
			c.pass(3 * grace)
			c.reconnect(c.b)
			c.grantAll(0, 1)
		}, 2 * grace},
		"a daemon grants late": {grace, func(c *consumer) {
			c.b.cut()
			c.reconnect(c.b)
			c.pass(3 * grace)
			c.grantAll(0, 1)
		}, 0},
		"an address is only another for the same daemon": {grace, func(c *consumer) {
			c.b.cut()
			c.b.id = c.a.id
			c.reconnect(c.b)
			c.b.cut()
		}, 2 * grace},
	} {
		t.Run(name, func(t *testing.T) {
			c := newMember(t, manually, open)
			c.own(0, 1)
			c.restore(4, local(1, 0, at(4, 0), graceOf(test.grace)), local(2, 0, ended, graceOf(test.grace)))
			test.before(c)
			c.outlasts(test.kept)
			c.covers("#1 next=4", "#2 next=1 ended")
			c.outlasts(1)
			c.covers()
		})
	}
}

func TestAnOpenExchangeForgetsAProducerThatIsGone(t *testing.T) {
	c := newFixed(t, token("r", 4, local(1, 0, at(4, 0))).Encode(), manually, open)
	c.b.input(0, 1, 0, gone)
	c.covers()
}
