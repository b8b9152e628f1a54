package server

import (
	"context"
	"encoding/binary"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/shuffled-dev/shuffled/client"
	"github.com/shuffled-dev/shuffled/frame"
	"github.com/shuffled-dev/shuffled/internal/testkit/faultproxy"
	"github.com/shuffled-dev/shuffled/internal/wire"
	"github.com/shuffled-dev/shuffled/selector"
)

// answered returns a function that reports whether a daemon has said anything through p.
func answered(p *faultproxy.Proxy) func() bool {
	var first atomic.Pointer[faultproxy.Link]
	p.OnLink(func(l *faultproxy.Link) { first.CompareAndSwap(nil, l) })
	return func() bool { return first.Load() != nil && first.Load().Bytes(faultproxy.ToClient) > 0 }
}

func TestAnEndConfirmedAtOnlyOneDaemonStillReachesItsProducer(t *testing.T) {
	withAndWithoutIDs(t, func(t *testing.T, launch func() client.Options) {
		a, b, o := newDaemon(t, Config{}), newDaemon(t, Config{}), launch()
		toA, toB := newProxy(t, a.Addr()), newProxy(t, b.Addr())
		atA, atB := newJob(t), newJob(t)
		atA.produce(startSender(t, a, o, 0, 2).Producer, 0, 1, 8)
		atB.produce(startSender(t, b, o, 1, 2).Producer, 0, 1, 8)
		killed := newConsumer(t, client.ConsumerConfig{ManualConfirm: true, Options: o}, toA.Addr(), toB.Addr())
		defer toB.SetTarget(b.Addr()) // it lingers until it hears that it was replaced
		readToEnd(t, killed)
		sever(toA)
		killed.Confirm()
		ok(t, atB.group.Wait())
		consumerIs(t, b, "finished")
		sever(toB)

		late, early := newProxy(t, ""), newProxy(t, b.Addr())
		heardB := answered(early)
		successor := startReaderBehind(t, client.ConsumerConfig{Options: o}, late, early)
		until(t, "the successor has heard the daemon that knows", heardB)
		late.SetTarget(a.Addr())
		ok(t, atA.group.Wait())
		<-successor.done
		ok(t, successor.err)
	})
}

func TestAReplacementStartsInsideTheFragmentWhereItsPredecessorWas(t *testing.T) {
	t.Parallel()
	s, ctx := newDaemon(t, Config{}), testContext(t)
	records := make([]client.Record, 5000)
	for i := range records {
		records[i].Value = binary.BigEndian.AppendUint16(nil, uint16(i))
	}
	_, err := newProducer(t, client.ProducerConfig{Addr: s.Addr(), Consumers: 1}).SendBatch(ctx, records)
	ok(t, err)
	var reported atomic.Bool
	first := newConsumer(t, client.ConsumerConfig{}, newRelay(t, s, dropping(func(_ faultproxy.Direction, f wire.Frame) bool {
		if at, _ := frame.ParsePosition(f.Payload); f.Type == frame.TypeConfirm && at.Skip == 3999 {
			reported.Store(true)
		}
		return false
	})))
	for range 4000 {
		_, err := first.Next(ctx)
		ok(t, err)
	}
	until(t, "it has reported its place, without another call", reported.Load)
	first.Close()
	consumerIs(t, s, "away")
	r, err := newConsumer(t, client.ConsumerConfig{}, s.Addr()).Next(ctx)
	if ok(t, err); binary.BigEndian.Uint16(r.Value) != 3999 || !r.Redelivered {
		t.Fatalf("the replacement starts with %+v", r)
	}
}

func TestTheLaterConsumerWinsThoughItWasAwayWhenTheEarlierFirstCame(t *testing.T) {
	withAndWithoutIDs(t, func(t *testing.T, launch func() client.Options) {
		// The earlier one's Hello either is new when it comes, or has been held up on the way.
		for _, heldUp := range []bool{false, true} {
			s, o := newDaemon(t, Config{}), launch()
			gate := newProxy(t, "")
			holding, release := context.WithCancel(t.Context())
			var held atomic.Bool
			if heldUp {
				gate.SetTarget(newRelay(t, s, dropping(func(faultproxy.Direction, wire.Frame) bool {
					held.Store(true)
					<-holding.Done()
					return false
				})))
			}
			o.Label = "earlier"
			earlier := startReaderBehind(t, client.ConsumerConfig{Options: o}, gate)
			until(t, "its Hello is on the way", func() bool { return held.Load() == heldUp })
			o.Label = "later"
			later := startReader(t, client.ConsumerConfig{Options: o}, s)
			p := startSender(t, s, o, 0, 1, "1").flush()
			sever(later.proxies[0])
			consumerIs(t, s, "away")

			release()
			gate.SetTarget(s.Addr())
			until(t, "the earlier one is let in or refused", func() bool {
				select {
				case <-earlier.done:
					return true
				default:
					return statusOf(s, "x").Consumers[0].Label == "earlier"
				}
			})
			later.proxies[0].SetTarget(s.Addr())
			earlier.fails(client.ErrFenced, `"later"`)
			p.send("2").finish()
			later.got("1", "2")
		}
	})
}

// A daemon repeats "finished" to a consumer whose connection was lost. If all else that it
// was told was lost too, that one word must not pass for an empty input.
func TestAReplacementThatHearsOnlyThatAllIsFinishedIsNotLeftInTheDark(t *testing.T) {
	withAndWithoutIDs(t, func(t *testing.T, launch func() client.Options) {
		for _, lost := range [][]frame.Type{{frame.TypeProducer}, {frame.TypeProducer, frame.TypeDeclaration}} {
			s, o, j := newDaemon(t, Config{}), launch(), newJob(t)
			j.produce(newProducer(t, client.ProducerConfig{Addr: s.Addr(), Consumers: 2, Partitioner: selector.Broadcast, Options: o}), 0, 3, 8)
			var leaving atomic.Bool
			toFirst := newProxy(t, newRelay(t, s, dropping(func(d faultproxy.Direction, f wire.Frame) bool {
				return d == faultproxy.ToTarget && f.Type == frame.TypeClose && !leaving.Swap(true)
			})))
			first := startReaderBehind(t, client.ConsumerConfig{Options: o}, toFirst)
			until(t, "the first has confirmed everything", leaving.Load)
			first.kill()

			o.Label = "second"
			second := startReaderBehind(t, client.ConsumerConfig{Options: o}, newProxy(t, newRelay(t, s, dropping(func(_ faultproxy.Direction, f wire.Frame) bool {
				return slices.Contains(lost, f.Type)
			}))))
			until(t, "the second has the index", func() bool { return statusOf(s, "x").Consumers[0].Label == "second" })
			j.consume(newConsumer(t, client.ConsumerConfig{Index: 1, Options: o}, s.Addr()))
			j.wantClean(3)
			if slices.Contains(lost, frame.TypeDeclaration) {
				second.fails(client.ErrAlreadyFinished)
			} else {
				second.got().inherited(client.Event{Producer: 0, Ended: true})
			}
		}
	})
}
