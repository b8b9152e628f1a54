package server

import (
	"bytes"
	"errors"
	"io"
	"maps"
	"testing"

	"github.com/shuffled-dev/shuffled/client"
	"github.com/shuffled-dev/shuffled/selector"
)

// startCounted sends that many records to one consumer, in the background.
func startCounted(j *job, addr string, o client.Options, producers int, records uint64) {
	p := newProducer(j.t, client.ProducerConfig{Addr: addr, Producers: producers, Consumers: 1, KeyType: selector.Int64, Options: o})
	j.group.Go(func() error {
		_, err := sendCounted(j.ctx, p, upTo(records))
		return err
	})
}

// count applies n records to state, or fewer if the input ends.
func count(j *job, c *client.Consumer, state counts, n int) {
	j.t.Helper()
	for n > 0 {
		r, err := c.Next(j.ctx)
		if errors.Is(err, io.EOF) {
			return
		} else if !errors.Is(err, client.ErrConfirmNeeded) {
			ok(j.t, err)
			ok(j.t, state.apply(r))
			n--
		}
	}
}

func checkpointOf(t testing.TB, c *client.Consumer) []byte {
	t.Helper()
	token, err := c.Checkpoint(0)
	ok(t, err)
	return token
}

// resuming returns the settings of a fixed consumer or a member that starts from a token.
func resuming(member bool, o client.Options, token []byte) client.ConsumerConfig {
	c := client.ConsumerConfig{Exchange: "x", ManualConfirm: true, Options: o, Checkpoint: token}
	if c.Group = member; member {
		c.Checkpoint, c.OnEvent = nil, func(e client.Event) error {
			if e.Kind == client.EventAssigned {
				return e.Restore(token)
			}
			return nil
		}
	}
	return c
}

func forFixedAndMembers(t *testing.T, test func(t *testing.T, member bool)) {
	t.Parallel()
	for name, member := range map[string]bool{"fixed": false, "member": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, member)
		})
	}
}

func TestACrashBetweenASnapshotAndConfirmCountsNothingTwice(t *testing.T) {
	forFixedAndMembers(t, func(t *testing.T, member bool) {
		for producers, o := range []client.Options{withoutID(), withNewID()} {
			s, j, state := newDaemon(t, Config{}), newJob(t), counts{}
			startCounted(j, s.Addr(), o, producers, 50_000)
			proxy, doomed := newProxy(t, s.Addr()), resuming(member, o, nil)
			if member {
				doomed.MemberTimeout = quickTimeout
			}
			first := newConsumer(t, doomed, proxy.Addr())
			count(j, first, state, 10_000)
			checkpointOf(t, first)
			first.Confirm()
			count(j, first, state, 3_300)
			snapshot, token := maps.Clone(state), checkpointOf(t, first)
			count(j, first, state, 500)
			sever(proxy)

			second := newConsumer(t, resuming(member, o, token), s.Addr())
			count(j, second, snapshot, 50_000-13_300)
			second.Confirm()
			reading := make(chan error, 1)
			go func() { reading <- nextError(j.ctx, second) }()
			ok(t, j.group.Wait())
			if err := <-reading; snapshot.total() != 50_000 {
				t.Fatalf("%d records were counted, and then came %v", snapshot.total(), err)
			}
			_ = first.Abort(nil) // it cannot reach its daemon, and need not wait to
		}
	})
}

func TestATokenOlderThanWhatWasConfirmedIsRefused(t *testing.T) {
	forFixedAndMembers(t, func(t *testing.T, member bool) {
		s, j, state := newDaemon(t, Config{}), newJob(t), counts{}
		startCounted(j, s.Addr(), withoutID(), 0, 1000)
		first := newConsumer(t, resuming(member, withoutID(), nil), s.Addr())
		count(j, first, state, 100)
		old := checkpointOf(t, first)
		count(j, first, state, 1)
		latest := checkpointOf(t, first)
		first.Confirm()
		first.Close()

		wantError(t, nextError(j.ctx, newConsumer(t, resuming(member, withoutID(), old), s.Addr())), client.ErrBadCheckpoint, "covers 100 records, and 101 have been confirmed")
		count(j, newConsumer(t, resuming(member, withoutID(), latest), s.Addr()), state, 899)
	})
}

func TestADamagedOrForeignTokenIsRefusedAndNothingIsLost(t *testing.T) {
	forFixedAndMembers(t, func(t *testing.T, member bool) {
		s, j, o := newDaemon(t, Config{}), newJob(t), withNewID()
		startCounted(j, s.Addr(), o, 0, 1000)
		elsewhere := newDaemon(t, Config{}).Addr()
		tokenOf := func(c client.ConsumerConfig) []byte {
			c.ManualConfirm = true
			token, err := newConsumer(t, c, elsewhere).Checkpoint(c.Index)
			ok(t, err)
			return token
		}
		good := tokenOf(client.ConsumerConfig{Options: o})
		for words, token := range map[string][]byte{
			"0 bytes are not a token": {},
			"damaged or cut short":    good[:len(good)-1],
			"bytes is damaged":        bytes.Replace(good, []byte("x"), []byte("y"), 1),
			"from partition 1 of":     tokenOf(client.ConsumerConfig{Index: 1, Options: o}),
			`of exchange "other"`:     tokenOf(client.ConsumerConfig{Exchange: "other", Options: o}),
			`of run "yesterday"`:      tokenOf(client.ConsumerConfig{Options: client.Options{Run: "yesterday"}}),
		} {
			config := resuming(member, o, token)
			config.Addrs = []string{s.Addr()}
			c, err := client.NewConsumer(config)
			if err == nil {
				err = nextError(j.ctx, c)
				c.Close()
			}
			wantError(t, err, client.ErrBadCheckpoint, words)
		}
		count(j, newConsumer(t, resuming(member, o, good), s.Addr()), counts{}, 1000)
	})
}

func TestWithoutRunIDsAnEarlierRunsTokenSkipsNothing(t *testing.T) {
	t.Parallel()
	var token []byte
	for range 2 {
		s, j := newDaemon(t, Config{}), newJob(t)
		p := newProducer(t, client.ProducerConfig{Addr: s.Addr(), Producers: 1, Consumers: 1, KeyType: selector.Int64})
		j.group.Go(func() error {
			err := errors.Join(p.Watermark(j.ctx, 7), p.Barrier(j.ctx, 1))
			_, sendErr := sendCounted(j.ctx, p, upTo(1000))
			return errors.Join(err, sendErr)
		})
		var c *client.Consumer
		config, state, events := resuming(false, withoutID(), token), counts{}, 0
		config.OnEvent = func(client.Event) error { events++; c.Confirm(); return nil }
		c = newConsumer(t, config, s.Addr())
		if count(j, c, state, 2000); state.total() != 1000 || events != 2 {
			t.Fatalf("%d records and %d events came", state.total(), events)
		}
		token = checkpointOf(t, c)
		c.Confirm()
		c.Close()
		ok(t, j.group.Wait())
	}
}

func TestAForfeitedPartitionConfirmsNothingMore(t *testing.T) {
	t.Parallel()
	s := newDaemon(t, Config{})
	var events []client.Event
	m := soleOwner(t, s, client.ConsumerConfig{ManualConfirm: true, OnEvent: handingOver(nil, &events)}, s.Addr())
	m.Forfeit(0)
	m.Confirm()
	if wantRedelivered(t, m); len(events) != 3 || events[1].Kind != client.EventLost || events[2].Epoch <= events[0].Epoch {
		t.Errorf("got %+v", events)
	}
}
