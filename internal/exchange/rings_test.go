package exchange_test

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/shuffled-dev/shuffled/frame"
	"github.com/shuffled-dev/shuffled/internal/testkit/check"
	"github.com/shuffled-dev/shuffled/internal/wire"
	"github.com/shuffled-dev/shuffled/selector"
)

func TestAConsumerIsSentItsRecordsThroughARing(t *testing.T) {
	d := newDaemon(t, 1, 1)
	p, c := d.pair(sharing)
	check.Prints(t, []any{c.shares(), d.status().Consumers[0].Transport}, "[true shm]")
	p.send(0, "a")
	c.hears("ring 1", "1@#1/0:a")
	before := d.totals()
	d.late = true
	p.send(0, "b")
	p.send(0, "c")
	d.late = false
	d.flush()
	c.hears("1@#1/1:b", "1@#1/2:c")
	after := d.totals()
	check.Equal(t, after.BytesShared, 3*oneByte)
	check.Equal(t, after.BytesOut-before.BytesOut, 2*(oneByte+frame.HeaderBytes+24))
	check.Equal(t, after.Writes-before.Writes, 1) // for both frames
	c.confirm(p.at(3))
	check.Equal(t, d.status().Consumers[0].ConfirmedRecords, 3)

	c.say(wire.TypeRingDone, 1)
	c.hears("close malformed frame: control frame ends*")
}

func TestARingIsWrittenOverOnlyWhereItsConsumerHasLetGo(t *testing.T) {
	for _, letsGo := range []bool{true, false} {
		d := newDaemon(t, 1, 1)
		p, c := d.pair(sharing)
		for range 3 {
			p.send(0, text(50_000))
			if c.confirm(p.at(p.next)); letsGo {
				c.letGo()
			}
		}
		if letsGo {
			c.hears("ring 1", "1@#1/0:<50000>", "1@#1/1:<50000>", "1@#1/2:<50000>")
		} else {
			c.hearsLast("end of ring 1", "ring 2", "2@#1/2:<50000>")
		}
	}
}

func TestTheConsumersOfABroadcastShareOneRing(t *testing.T) {
	d := newDaemon(t, 1, 2)
	d.shape.Partitioner = uint8(selector.Broadcast)
	other := d.consumer(1, sharing)
	p, c := d.pair(sharing)
	p.send(0, "a")
	c.hears("ring 1", "1@#2/0:a")
	other.hears("ring 1", "1@#2/0:a")
}

func TestAConsumerThatCannotHaveARingIsSentItsRecordsThroughTheSocket(t *testing.T) {
	d := newDaemon(t, 1, 1)
	p, c := d.pair(sharing)
	c.link.Socket, c.memory.refusal = "unix", errors.New("too many open files")
	p.send(0, "a")
	c.hears("#1/0:a")
	check.Equal(t, d.status().Consumers[0].Transport, "unix")
	d.logged(`"client":"consumer 0*too many open files*cannot share memory`)

	c.memory.refusal = nil
	d.pass(tick)
	p.send(0, "b")
	c.hears("ring 1", "1@#1/1:b")
	check.Equal(t, d.status().Consumers[0].Transport, "shm")
}

func TestARestartedDaemonLendsOutboxesAtOnceAndRingsAfterAWhile(t *testing.T) {
	d := newDaemon(t, 1, 1)
	c, p := d.consumer(0, sharing, resuming), d.producer(0, sharing, resuming)
	d.forget()
	check.Equal(t, p.link.UsesOutbox(), true)
	p.send(0, "a")
	c.hears("#2/0:a")
	check.Equal(t, d.status().Consumers[0].Transport, c.link.Socket)
	d.pass(2*time.Second + 1)
	p.send(0, "b")
	c.hears("ring 1", "1@#2/1:b")
	check.Equal(t, strings.Contains(d.log.String(), "cannot share"), false)
}

func TestARingIsRecalledWithoutLosingRecordsOrTheLink(t *testing.T) {
	d := newDaemon(t, 1, 1)
	p, c := d.pair(sharing)
	p.send(0, "a")
	newcomer := d.demand()
	c.hearsLast("end of ring 1")
	c.connect().hearsLast("#1/0:a")
	newcomer.connect().isIn()
}

func TestARingIsChargedUntilItIsUnmappedOrTheHubCloses(t *testing.T) {
	d := newDaemon(t, 1, 1)
	p, c := d.pair(sharing)
	p.send(0, "a")
	c.memory.mapped[1].pinned = true
	c.cut()
	d.pass(tick)
	check.Equal(t, d.Pool.Stats().Shared, 128<<10)
	c.memory.mapped[1].pinned = false
	d.pass(tick)
	check.Equal(t, d.Pool.Stats().Shared, 0)

	c.connect().hearsLast("ring 2", "2@#1/0:a")
	c.memory.mapped[2].pinned = true
	d.Close(d.now)
	check.Equal(t, d.Pool.Stats().Shared, 0)
	check.Equal(t, strings.Contains(d.log.String(), "cannot share"), false)
}

func TestAMemberIsSentRecordsThroughRingsOnlyIfThePartitionsAreFew(t *testing.T) {
	for partitions, want := range map[int]string{128: "1@#1/0:a", 129: "#1/0:a"} {
		_, p, m := ownerOf(t, partitions, sharing)
		p.send(0, "a")
		m.hearsLast(want)
	}
}

func TestAFixedConsumerHasItsRingHoweverManyThereAre(t *testing.T) {
	d := newDaemonOfSize(t, 64<<20, 1, 129)
	p, c := d.pair(sharing)
	p.send(0, "a")
	c.hears("ring 1", "1@#1/0:a")
}
