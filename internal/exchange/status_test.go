package exchange_test

import (
	"bytes"
	"fmt"
	"testing"
	"time"

	"github.com/shuffled-dev/shuffled/frame"
	"github.com/shuffled-dev/shuffled/internal/exchange"
	"github.com/shuffled-dev/shuffled/internal/testkit/check"
	"github.com/shuffled-dev/shuffled/selector"
)

func TestStatusFollowsAProducer(t *testing.T) {
	d := newDaemon(t, 3, 2)
	d.consumer(0)
	d.pass(time.Second)
	p := d.producer(1)
	p.send(0, "a", "b")
	d.pass(time.Second)
	p.send(0, "c")
	s := d.status()
	check.Equal(t, s.Producers[0], exchange.ProducerStatus{
		Index: 1, Label: "#2", State: "connected", LastConsumer: 1, Records: 3, LagSeconds: 1,
		CreditBytes: p.credit, UnconfirmedBytes: frame.Cost(1, 10, 1) + frame.Cost(1, 5, 1),
	})
	check.Prints(t, []any{s.Name, s.Run, s.Partitioner, s.AgeSeconds, s.DeclaredProducers, s.Records, s.Bytes, s.Absent}, "[x r custom 2 3 3 15 [0 2]]")
	check.Equal(t, *s.Declared, d.shape)
	check.Equal(t, s.ClaimedBytes, d.Pool.Stats().Reserved)

	state := func(want string) {
		t.Helper()
		s := d.status().Producers[0]
		check.Prints(t, fmt.Sprint(s.State, " blocked ", s.BlockedSeconds, " away ", s.AwaySeconds), want)
	}
	for range 2 {
		p.say(frame.TypeWaiting)
		d.pass(600 * time.Millisecond)
	}
	state("connected blocked 1.2 away 0")
	d.pass(1)
	state("connected blocked 0 away 0")
	p.say(frame.TypeWaiting)
	d.pass(1)
	state("connected blocked 0.001 away 0")
	p.cut()
	d.pass(time.Millisecond)
	state("away blocked 0 away 0.001")
	d.pass(time.Second)
	p.connect().end()
	state("ended blocked 0 away 0")
	p.cut()
	d.pass(time.Second)
	state("ended blocked 0 away 1")
	d.peers[0].confirm(p.atEnd())
	d.consumer(1).confirm(p.atEnd())
	state("finished blocked 0 away 0")
	d.peers[0].confirm(d.elsewhere(2).atEnd())
	check.Prints(t, d.status().Absent, "[0]")
}

func TestStatusFollowsAConsumer(t *testing.T) {
	d := newDaemon(t, 1, 1)
	p := d.producer(0)
	status := func() exchange.ConsumerStatus { return d.status().Consumers[0] }
	p.send(0, "a")
	d.pass(time.Second)
	p.send(0, "b")
	check.Equal(t, status(), exchange.ConsumerStatus{State: "missing", Records: 2, BacklogBytes: 54, UnconfirmedBytes: 54, LagSeconds: 1, StalledSeconds: 1, AwaySeconds: 1})
	c := d.consumer(0, stingy)
	c.say(frame.TypeCredit, 30)
	d.pass(time.Second)
	check.Equal(t, status(), exchange.ConsumerStatus{Label: "#2", State: "connected", Records: 2, BacklogBytes: 27, UnconfirmedBytes: 54, CreditBytes: 3, LagSeconds: 2, StalledSeconds: 1})
	c.confirm(p.at(1))
	c.cut()
	d.pass(time.Second)
	check.Equal(t, status(), exchange.ConsumerStatus{Label: "#2", State: "away", Records: 2, ConfirmedRecords: 1, BacklogBytes: 27, UnconfirmedBytes: 27, LagSeconds: 2, StalledSeconds: 1, AwaySeconds: 1})
}

func TestFailuresStayListedForAWhileAndOnlyTheLatest(t *testing.T) {
	d := newDaemon(t, 1, 1)
	for i := range 33 {
		d.runID = fmt.Sprint(i)
		p := d.producer(0)
		d.pass(time.Second)
		p.leave(frame.CodeProducerLost)
	}
	all, _ := d.Status(d.now)
	check.Prints(t, []any{len(all), all[0].Run, all[0].EndedSeconds, all[0].AgeSeconds}, "[32 1 31 32]")
	d.jump(15 * time.Minute)
	d.lists(`failed * run "32" *`)
	d.jump(1)
	d.lists()
}

func TestEachRefusedRunIsListed(t *testing.T) {
	d := newDaemonWithoutID(t, 1, 1)
	d.producer(0).leave(frame.CodeProducerLost)
	d.pass(time.Minute)
	d.MaxExchanges = 0
	for _, key := range [][2]string{{"x", ""}, {"x", "s"}, {"y", ""}, {"x", ""}} {
		d.name, d.runID = key[0], key[1]
		d.producer(0)
	}
	d.lists("failed *", "refused *", "refused *", "refused *")
}

func TestKeysAreSampledOnlyOnRequest(t *testing.T) {
	for _, want := range []string{"[]", "[{whale 1 0}]"} {
		d := newDaemon(t, 1, 1)
		d.shape.Partitioner, d.SampleKeys = uint8(selector.Hash), want != "[]"
		p := d.producer(0)
		p.write(p.batch(frame.KindRecords, 10, bytes.Repeat(frame.AppendRecord(nil, []byte("whale"), nil), 10)))
		check.Prints(t, d.status().HotKeys, want)
	}
}

func TestWorkSaysWhetherTheDaemonMayStop(t *testing.T) {
	work := func(d *daemon) (w exchange.Work) {
		d.AddWork(&w)
		return w
	}
	for _, producers := range []int{0, 2} {
		d := newDaemon(t, producers, 1)
		c := d.consumer(0)
		check.Equal(t, work(d), exchange.Work{})
		p := d.producer(0)
		check.Equal(t, work(d), exchange.Work{Started: true, Producing: true, Running: true})
		p.send(0, "a", "b")
		check.Equal(t, work(d).Undelivered, 2)
		p.end()
		c.confirm(p.atEnd())
		p.done(0)
		check.Equal(t, work(d), exchange.Work{Started: true, Running: producers > 0})
		d.cancel()
		check.Equal(t, work(d), exchange.Work{Started: true, Failed: 1})
	}

	d := newDaemon(t, 0, 1)
	p := d.producer(0)
	p.send(0, "a")
	p.leave(frame.CodeProducerLost)
	check.Equal(t, work(d), exchange.Work{Started: true, Producing: true, Running: true, Undelivered: 1})
}

func TestTotalsAddUpFieldByField(t *testing.T) {
	var sum exchange.Totals
	one := exchange.Totals{Records: 1, BytesIn: 2, BytesOut: 3, BytesCarried: 4, Reads: 5, Writes: 6, Declared: 7, Failed: 8, Refused: 9, LinkErrors: 10, BytesShared: 11}
	sum.Add(one)
	sum.Add(one)
	check.Prints(t, sum, "{2 4 6 8 22 10 12 14 16 18 20}")
}
