package server

import (
	"slices"
	"testing"
	"time"

	"github.com/shuffled-dev/shuffled/client"
	"github.com/shuffled-dev/shuffled/internal/exchange"
)

func TestSettingsThatDoNotFitAGroupAreRefused(t *testing.T) {
	t.Parallel()
	two := []string{"unix:/nonexistent/a", "unix:/nonexistent/b"}
	for words, c := range map[string]client.ConsumerConfig{
		"a group with 2 daemons needs one of them to coordinate it": {Group: true, Addrs: two},
		"takes no index":                 {Group: true, Index: 1},
		"cannot be fresh":                {Group: true, Fresh: true},
		"member timeout is 1ms":          {Group: true, MemberTimeout: time.Millisecond},
		"MaxStateBytes is -1":            {Group: true, MaxStateBytes: -1},
		"nowhere":                        {Group: true, Coordinator: "nowhere"},
		"set Group":                      {Coordinator: two[0]},
		"call Restore":                   {Group: true, ManualConfirm: true, Checkpoint: []byte{}},
		"checkpoints need ManualConfirm": {Checkpoint: []byte{}},
	} {
		c.Exchange = "x"
		if c.Addrs == nil {
			c.Addrs = two[:1]
		}
		_, err := client.NewConsumer(c)
		wantError(t, err, client.ErrInvalid, words)
	}
}

func TestAMemberThatNamesAnotherCoordinatorIsRefused(t *testing.T) {
	t.Parallel()
	other := newDaemon(t, Config{})
	addrs := []string{newDaemon(t, Config{}).Addr(), other.Addr()}
	m, stop := newCounters(t, client.ConsumerConfig{Coordinator: addrs[0]}, addrs...).join(), load(newJob(t), addrs...)
	m.await(t, "it reads from both", func() bool {
		return slices.ContainsFunc(statusOf(other, "x").Consumers, func(c exchange.ConsumerStatus) bool { return c.ConfirmedRecords > 0 })
	})
	stray := newConsumer(t, client.ConsumerConfig{Group: true, Coordinator: addrs[1]}, addrs...)
	wantError(t, nextError(testContext(t), stray), client.ErrConflict, "different coordinators", addrs[0], addrs[1])
	wantTotal(t, stop(), m)
}

func TestMembersMayNameOneCoordinatorByDifferentAddresses(t *testing.T) {
	t.Parallel()
	s := newDaemon(t, Config{})
	g, stop := newCounters(t, client.ConsumerConfig{}, s.Addr()), load(newJob(t), s.Addr())
	a := g.join()
	g.config.Coordinator = newProxy(t, s.Addr()).Addr()
	b := g.join()
	b.await(t, "both have records", func() bool { return a.records.Load() > 0 && b.records.Load() > 0 })
	wantTotal(t, stop(), a, b)
}

func TestAFixedConsumerIsRefusedAmongMembers(t *testing.T) {
	t.Parallel()
	s := newDaemon(t, Config{})
	m, stop := newCounters(t, client.ConsumerConfig{Options: client.Options{Label: "ann"}}, s.Addr()).join(), load(newJob(t), s.Addr())
	m.await(t, "it has records", func() bool { return m.records.Load() > 0 })
	wantError(t, nextError(testContext(t), newConsumer(t, client.ConsumerConfig{Index: 3}, s.Addr())), client.ErrConflict, `member "ann"`, "cannot be mixed")
	wantTotal(t, stop(), m)
}

func TestAMemberIsRefusedUntilTheFixedConsumersHaveLeft(t *testing.T) {
	t.Parallel()
	s, ctx := newDaemon(t, Config{}), testContext(t)
	fixed := newConsumer(t, client.ConsumerConfig{}, s.Addr())
	ok(t, newProducer(t, client.ProducerConfig{Addr: s.Addr(), Consumers: 1}).Send(ctx, nil, []byte("a")))
	_, err := fixed.Next(ctx)
	ok(t, err)
	wantError(t, nextError(ctx, newConsumer(t, client.ConsumerConfig{Group: true}, s.Addr())), client.ErrConflict, "consumer 0", "cannot be mixed")
	fixed.Close()
	wantRedelivered(t, newConsumer(t, client.ConsumerConfig{Group: true}, s.Addr()))
}

func TestStateOverItsLimitFailsTheMemberAndLosesNoRecord(t *testing.T) {
	t.Parallel()
	s := newDaemon(t, Config{})
	first := soleOwner(t, s, client.ConsumerConfig{OnEvent: handingOver(make([]byte, 16<<20+1), new([]client.Event))}, s.Addr())
	second := successor(t, s, client.ConsumerConfig{})
	wantError(t, first.Leave(testContext(t)), client.ErrTooLarge, "16777217 bytes, limit 16777216", "MaxStateBytes")
	wantRedelivered(t, second)
}

func TestStateOverTheReceiversLimitStaysWithItsSender(t *testing.T) {
	t.Parallel()
	s, ctx := newDaemon(t, Config{}), testContext(t)
	var events []client.Event
	first := soleOwner(t, s, client.ConsumerConfig{OnEvent: handingOver(make([]byte, 1001), &events)}, s.Addr())
	second := successor(t, s, client.ConsumerConfig{MaxStateBytes: 1000})
	wantError(t, first.Leave(ctx), client.ErrStateNotTaken)
	wantError(t, nextError(ctx, second), client.ErrTooLarge, "1001 bytes, limit 1000")
	if state := events[len(events)-1].State(); len(state) != 1001 {
		t.Errorf("the sender got %d bytes back", len(state))
	}
}

func TestHandOverAndRestoreBelongToTheirEvents(t *testing.T) {
	t.Parallel()
	s := newDaemon(t, Config{})
	var events []client.Event
	m := soleOwner(t, s, client.ConsumerConfig{ManualConfirm: true, OnEvent: handingOver(nil, &events)}, s.Addr())
	token, err := m.Checkpoint(0)
	ok(t, err)
	wantError(t, events[0].Restore(token), client.ErrInvalid, "only while its EventAssigned")
	wantError(t, events[0].HandOver(nil), client.ErrInvalid, "only while its EventRevoked")
	wantError(t, client.Event{}.HandOver(nil), client.ErrInvalid)
	_, err = m.Checkpoint(1)
	wantError(t, err, client.ErrInvalid, "does not own it")
}

func TestMembersAreChargedToTheCoordinatorsMemory(t *testing.T) {
	t.Parallel()
	s := newDaemon(t, withPool(4<<20))
	soleOwner(t, s, client.ConsumerConfig{}, s.Addr())
	var extra []*client.Consumer
	for range 16 { // each needs room for the state that it may be sent
		extra = append(extra, newConsumer(t, client.ConsumerConfig{Group: true}, s.Addr()))
	}
	var err error
	until(t, "one is refused", func() bool {
		return slices.ContainsFunc(extra, func(m *client.Consumer) bool { _, err = m.TryNextBatch(); return err != nil })
	})
	wantError(t, err, client.ErrNoMemory, "--memory")
}

func TestAnOlderDaemonNamesGroupsAndCheckpointsAsLacking(t *testing.T) {
	t.Parallel()
	addr, ctx := newOlderDaemon(t), testContext(t)
	wantError(t, nextError(ctx, newConsumer(t, client.ConsumerConfig{Group: true}, addr)), client.ErrUnsupported, addr, "too old for groups")
	c := newConsumer(t, client.ConsumerConfig{ManualConfirm: true}, addr)
	saysItWaitsFor(t, c, "a producer to declare")
	_, err := c.Checkpoint(0)
	wantError(t, err, client.ErrUnsupported, "too old for checkpoints")
	token, err := newConsumer(t, client.ConsumerConfig{ManualConfirm: true}, newDaemon(t, Config{}).Addr()).Checkpoint(0)
	ok(t, err)
	wantError(t, nextError(ctx, newConsumer(t, client.ConsumerConfig{ManualConfirm: true, Checkpoint: token}, addr)), client.ErrUnsupported, "too old to restore")
}
