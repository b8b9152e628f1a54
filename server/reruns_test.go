package server

import (
	"errors"
	"fmt"
	"slices"
	"testing"

	"github.com/shuffled-dev/shuffled/client"
	"github.com/shuffled-dev/shuffled/internal/testkit/faultproxy"
)

func threeDaemons(t *testing.T) []*Server {
	return []*Server{newDaemon(t, Config{}), newDaemon(t, Config{}), newDaemon(t, Config{})}
}

func TestARerunAfterAFailureTakesNothingFromADaemonThatMissedIt(t *testing.T) {
	withAndWithoutIDs(t, func(t *testing.T, launch func() client.Options) {
		daemons, o := threeDaemons(t), launch()
		idle := daemons[2]
		c := startReader(t, client.ConsumerConfig{Options: o}, daemons...)
		consumerIs(t, idle, "connected")
		free := idle.shared.Pool.Stats().Free()
		failing := startSender(t, daemons[1], o, 1, 2, "old 1").flush()
		startSender(t, daemons[0], o, 0, 2, "old 0").finish()
		until(t, "the idle daemon keeps producer 0's End", func() bool { return idle.shared.Pool.Stats().Free() < free })
		sever(c.proxies[2])
		consumerIs(t, idle, "away")
		c.proxies[2].Close() // so that the consumer gives up at once on telling it
		failing.Abort(errors.New("line 7 is bad"))
		c.fails(client.ErrProducerLost, "line 7 is bad")

		o = launch()
		c = startReader(t, client.ConsumerConfig{Options: o}, daemons...)
		startSender(t, daemons[1], o, 1, 2, "new 1").finish()
		startSender(t, daemons[0], o, 0, 2, "new 0").finish()
		c.got("new 0", "new 1").inheritedNothing()
	})
}

func TestEachOfManyJobsUnderOneNameIsANewRun(t *testing.T) {
	// Each ending comes when producer 0 has finished and producer 1 has sent all but its End.
	type ending func(t *testing.T, c *reader, last sender, cancel client.CancelConfig, want []string)
	finish := func(_ *testing.T, c *reader, last sender, _ client.CancelConfig, want []string) {
		last.finish()
		c.got(want...).inheritedNothing()
	}
	finishUnheard := func(t *testing.T, c *reader, last sender, cancel client.CancelConfig, want []string) {
		for _, p := range c.proxies[:len(c.proxies)-1] { // all but producer 1's daemon
			p.SetTarget("")
			for _, l := range p.Links() {
				l.Swallow(faultproxy.ToTarget)
			}
		}
		finish(t, c, last, cancel, want)
	}
	abort := func(_ *testing.T, c *reader, last sender, _ client.CancelConfig, _ []string) {
		last.Abort(nil)
		c.fails(client.ErrProducerLost)
	}
	cancel := func(t *testing.T, c *reader, last sender, cancel client.CancelConfig, _ []string) {
		ok(t, client.Cancel(testContext(t), cancel))
		last.fails(client.ErrCancelled)
		c.fails(client.ErrCancelled)
	}
	withAndWithoutIDs(t, func(t *testing.T, launch func() client.Options) {
		for _, daemons := range [][]*Server{{newDaemon(t, Config{})}, threeDaemons(t)} {
			first, second := daemons[0], daemons[len(daemons)-1]
			for n, end := range []ending{finish, finishUnheard, abort, abort, cancel, finishUnheard, finish} {
				o, want := launch(), []string{fmt.Sprint("job ", n, " of 0"), fmt.Sprint("job ", n, " of 1")}
				c := startReader(t, client.ConsumerConfig{Options: client.Options{Run: o.Run, Timeout: brisk.Timeout}}, daemons...)
				last := startSender(t, second, o, 1, 2, want[1]).flush()
				for _, p := range c.proxies {
					p.CutAll()
				}
				startSender(t, first, o, 0, 2, want[0]).finish()
				end(t, c, last, client.CancelConfig{Addrs: []string{second.Addr()}, Exchange: "x", Options: o}, want)
			}
		}
	})
}

// killHalfway leaves a run in which producer 0 of 2 has finished, and nobody is alive.
func killHalfway(t *testing.T, s *Server, o client.Options) {
	c := startReader(t, client.ConsumerConfig{Options: o}, s)
	startSender(t, s, o, 0, 2, "old 0").finish()
	c.kill()
	consumerIs(t, s, "away")
}

func TestARerunWithANewIDIsApartFromAKilledRun(t *testing.T) {
	t.Parallel()
	s, o := newDaemon(t, Config{}), withNewID()
	killHalfway(t, s, withNewID())
	c := startReader(t, client.ConsumerConfig{Options: o}, s)
	startSender(t, s, o, 1, 2, "new 1").finish()
	startSender(t, s, o, 0, 2, "new 0").finish()
	c.got("new 0", "new 1").inheritedNothing()
}

func TestARerunWithoutAnIDIsNewIfAProducerContradictsTheKilledRun(t *testing.T) {
	t.Parallel()
	s, o := newDaemon(t, Config{}), withoutID()
	killHalfway(t, s, o)
	one, zero := startSender(t, s, o, 1, 2, "new 1"), startSender(t, s, o, 0, 2, "new 0")
	saysItWaitsFor(t, zero, "a consumer to show whether this is a new run")
	c := startReader(t, client.ConsumerConfig{}, s)
	one.finish()
	zero.finish()
	c.got("new 0", "new 1").inheritedNothing()
}

func TestARerunThatLooksLikeARestartIsToldWhatItInherits(t *testing.T) {
	t.Parallel()
	s, o := newDaemon(t, Config{}), withoutID()
	killHalfway(t, s, o)
	c := startReader(t, client.ConsumerConfig{}, s)
	saysItWaitsFor(t, c, "holds what earlier clients left")
	startSender(t, s, o, 1, 2, "new 1").finish()
	if !slices.ContainsFunc(c.got("new 1").events, func(e client.Event) bool { return e.Kind == client.EventInherited && e.Producer == 0 && e.Ended }) {
		t.Fatalf("events: %+v", c.events)
	}
	wantIdle(t, s)
	saysItWaitsFor(t, startSender(t, s, o, 0, 2, "new 0"), "start the whole job again with a run id")
}

func TestAFreshConsumerRefusesWhatAKilledRunLeft(t *testing.T) {
	withAndWithoutIDs(t, func(t *testing.T, launch func() client.Options) {
		s, o := newDaemon(t, Config{}), launch()
		killHalfway(t, s, o)
		startSender(t, s, o, 1, 2, "new 1")
		startReader(t, client.ConsumerConfig{Fresh: true, Options: o}, s).fails(client.ErrConflict, "--fresh", "shuffled cancel")
	})
}

func TestRunsWithIDsOverlap(t *testing.T) {
	t.Parallel()
	s := newDaemon(t, Config{})
	var readers []*reader
	var senders []sender
	for n, o := range []client.Options{withNewID(), withNewID(), withoutID()} {
		readers = append(readers, startReader(t, client.ConsumerConfig{Fresh: true, Options: o}, s))
		senders = append(senders, startSender(t, s, o, 0, 1, fmt.Sprint("early ", n)).flush())
	}
	senders[0].Abort(nil)
	readers[0].fails(client.ErrProducerLost)
	for n := 1; n < len(readers); n++ {
		senders[n].send(fmt.Sprint("late ", n)).finish()
		readers[n].got(fmt.Sprint("early ", n), fmt.Sprint("late ", n)).inheritedNothing()
	}
	wantIdle(t, s)
}

func TestASecondJobUnderARunningOnesNameIsRefusedOrSaysSo(t *testing.T) {
	t.Parallel()
	s, o := newDaemon(t, Config{}), withoutID()
	first := startReader(t, client.ConsumerConfig{}, s)
	running := startSender(t, s, o, 0, 1, "1").flush()

	startSender(t, s, o, 0, 1, "intruder").fails(client.ErrConflict, "two producers claim index 0")
	startReader(t, client.ConsumerConfig{Fresh: true}, s).fails(client.ErrConflict, "--fresh", "is connected")
	running.send("2").flush() // neither has disturbed the job

	second := startReader(t, client.ConsumerConfig{}, s)
	first.fails(client.ErrFenced)
	running.send("3").finish()
	second.got("3").inherited(client.Event{Producer: 0})
}

func TestAJobStartsAfreshJustAfterAWaitingProducerWasInterrupted(t *testing.T) {
	withAndWithoutIDs(t, func(t *testing.T, launch func() client.Options) {
		s := newDaemon(t, Config{})
		interrupted := startSender(t, s, launch(), 0, 1, "old")
		saysItWaitsFor(t, interrupted, "consumer 0")
		interrupted.Abort(errors.New("interrupted"))

		o := launch()
		p := startSender(t, s, o, 0, 1, "new")
		saysItWaitsFor(t, p, "consumer 0")
		c := startReader(t, client.ConsumerConfig{Options: o}, s)
		p.finish()
		c.got("new").inheritedNothing()
	})
}

func TestAReusedIDGetsTheOutcomeOfItsRun(t *testing.T) {
	t.Parallel()
	s, finished, failed := newDaemon(t, Config{}), withNewID(), withNewID()
	c := startReader(t, client.ConsumerConfig{Options: finished}, s)
	startSender(t, s, finished, 0, 1, "a").finish()
	c.got("a")
	p := startSender(t, s, failed, 0, 1)
	saysItWaitsFor(t, p, "consumer 0")
	p.Abort(errors.New("line 7 is bad"))
	wantIdle(t, s)

	for range 2 {
		startSender(t, s, finished, 0, 1, "again").fails(client.ErrAlreadyFinished, finished.Run, "new run id")
		startReader(t, client.ConsumerConfig{Options: finished}, s).fails(client.ErrAlreadyFinished, finished.Run)
		startSender(t, s, failed, 0, 1, "again").fails(client.ErrProducerLost, failed.Run, "line 7 is bad")
		startReader(t, client.ConsumerConfig{Options: failed}, s).fails(client.ErrProducerLost, "line 7 is bad")
	}
}

func TestAReusedIDIsRefusedByADaemonThatNoProducerUsed(t *testing.T) {
	t.Parallel()
	s, spare, o := newDaemon(t, Config{}), newDaemon(t, Config{}), withNewID()
	c := startReader(t, client.ConsumerConfig{Options: o}, s, spare)
	until(t, "the consumer is at the spare daemon", func() bool { return len(statusOf(spare, "x").Consumers) == 1 })
	startSender(t, s, o, 0, 1, "a").finish()
	c.got("a")
	wantIdle(t, spare)
	startSender(t, spare, o, 0, 1, "again").fails(client.ErrAlreadyFinished, o.Run)
	startReader(t, client.ConsumerConfig{Options: o}, spare).fails(client.ErrAlreadyFinished, o.Run)
	saysItWaitsFor(t, startSender(t, spare, o, 1, 2, "an index that it knows nothing of"), "consumer 0")
}

func TestClientsWithAndWithoutAnIDSayWhyTheyDoNotMeet(t *testing.T) {
	t.Parallel()
	s, o := newDaemon(t, Config{}), client.Options{Run: "monday"}
	c := startReader(t, client.ConsumerConfig{}, s)
	p := startSender(t, s, o, 0, 1, "a")
	saysItWaitsFor(t, c, `this client has no run id, and other clients of exchange "x" have run id "monday"`)
	saysItWaitsFor(t, p, `this client has run id "monday", and other clients of exchange "x" have no run id`)
	c.kill()
	until(t, "the notice is withdrawn", func() bool { return p.WaitingFor() == "consumer 0" })
}
