package exchange_test

import (
	"fmt"
	"math"
	"slices"
	"testing"

	"github.com/shuffled-dev/shuffled/frame"
	"github.com/shuffled-dev/shuffled/internal/rules"
	"github.com/shuffled-dev/shuffled/internal/testkit/check"
)

// ownerOf returns a producer, and a member that has claimed every partition under epoch 1.
func ownerOf(t *testing.T, partitions int, options ...option) (d *daemon, p, m *peer) {
	d = newDaemonOfSize(t, 64<<20, 1, partitions)
	p, m = d.producer(0), d.groupMember(options...)
	for partition := range partitions {
		m.claim(partition, 1)
	}
	d.forget()
	return d, p, m
}

func TestAMembersFrameHoldsAsManyPartitionsAsItsConnectionHasEarned(t *testing.T) {
	_, p, m := ownerOf(t, 8, stingy)
	for partition := range 8 {
		p.send(partition, "a")
	}
	m.frames = nil
	m.say(frame.TypeCredit, 1<<20)
	var fragments []int
	for _, h := range m.frames {
		if h.Type == frame.TypeData {
			fragments = append(fragments, h.Length/oneByte)
		}
	}
	check.Prints(t, fragments, "[1 1 2 4]")
}

func TestAMembersFrameHoldsNoMorePartitionsThanOneWriteTakes(t *testing.T) {
	const partitions = 257
	_, p, m := ownerOf(t, partitions)
	m.setRoom(0)
	p.send(0, text(20_000)) // so that the next frame's size is no limit
	var body []byte
	for partition := range partitions {
		body = append(body, p.records(partition, "a")...)
	}
	p.write(p.batch(frame.KindRecords, partitions, body))
	m.setRoom(math.MaxInt)
	data := slices.DeleteFunc(m.frames, func(h frame.Header) bool { return h.Type != frame.TypeData })
	check.Equal(t, data[1].Length/oneByte, 256)
}

func TestAnAnnouncementIsTakenBackWhenItsPartitionMoves(t *testing.T) {
	_, p, m := ownerOf(t, 2, stingy)
	m.say(frame.TypeCredit, 1)
	p.send(0, "a")
	p.send(1, "bb")
	m.hears(fmt.Sprint("backlog ", oneByte, " *"))
	m.yield(0, 1)
	m.hears("backlog 0 0", fmt.Sprint("backlog ", oneByte+1, " *"))

	// The credit that answers a later announcement is for that one, and is not handed back.
	m.say(frame.TypeCredit, 2*rules.ConsumerCredit)
	m.hears("#1/1:bb")
}

func TestCreditForAFragmentThatWillNotComeIsHandedBackAtOnce(t *testing.T) {
	_, p, m := ownerOf(t, 1, stingy)
	m.say(frame.TypeCredit, rules.ConsumerCredit)
	p.ask(text(100_000))
	p.send(0, text(100_000))
	m.hears("backlog *")
	m.yield(0, 1)
	m.hears("backlog 0 0")
	m.say(frame.TypeCredit, 50_000)
	m.hears("release 50000")
}

func TestSurplusCreditIsKeptWhileOtherPartitionsCanSpendIt(t *testing.T) {
	d, p, m := ownerOf(t, 2, stingy)
	m.say(frame.TypeCredit, 1)
	p.send(0, "a")
	m.hears("backlog *")
	p.send(1, "a")
	d.late = true
	m.yield(0, 1)
	m.say(frame.TypeCredit, rules.ConsumerCredit+oneByte+99)
	d.late = false
	d.flush()
	m.hears("backlog 0 0", "#1/1:a", "release 100")
}

func TestAPartitionMovesOnlyOnceTheFrameBeingWrittenIsWhole(t *testing.T) {
	d, p, m := ownerOf(t, 1)
	next := d.groupMember().isIn()
	m.setRoom(100)
	p.send(0, text(1000))
	next.claim(0, 2)
	next.hears()
	m.setRoom(math.MaxInt)
	m.hears("#1/0:<1000>", "denied 0@1 for 2")
	next.hears("granted 0@2 *", "input 0 *", "#1/0:<1000>")
}

func TestConfirmationsAreCountedInOrderAmongManyFragments(t *testing.T) {
	d := newDaemon(t, 1, 1)
	p, c := d.pair()
	for range 100 {
		p.send(0, "a")
	}
	c.confirm(p.at(10))
	p.send(0, "b", "c", "d")
	c.confirm(p.at(100))
	s := d.status().Consumers[0]
	check.Prints(t, []any{s.ConfirmedRecords, s.UnconfirmedBytes}, fmt.Sprint([]any{100, oneByte + 6}))
}
