package session_test

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/shuffled-dev/shuffled/frame"
	"github.com/shuffled-dev/shuffled/internal/batching"
	"github.com/shuffled-dev/shuffled/internal/session"
	"github.com/shuffled-dev/shuffled/internal/session/produce"
	"github.com/shuffled-dev/shuffled/internal/testkit/check"
	"github.com/shuffled-dev/shuffled/internal/testkit/transcript"
	"github.com/shuffled-dev/shuffled/selector"
)

// Which parts of a record the application leaves where the lane says.
const (
	keyInPlace = 1 << iota
	valueInPlace
	inPlace = keyInPlace | valueInPlace
)

// write sends a record through a lane, as the client's Writer does. It reports whether that
// needed no lock.
func (p *producer) write(l *produce.Lane, r session.Record, how int) (lockFree bool) {
	p.t.Helper()
	key, value := r.Key, r.Value
	if how&keyInPlace != 0 {
		key = append(l.KeySpace(), key...)
	}
	key, space := l.ValueSpace(key)
	if how&valueInPlace != 0 {
		value = append(space, value...)
	}
	if l.Commit(key, value) {
		return true
	}
	key, value = l.Unsent(key, value)
	p.untilAccepted(func() error { return p.AppendFrom(l, key, value) })
	return false
}

// untilAccepted calls add, and once more after a confirmation of everything if there was no room.
func (p *producer) untilAccepted(add func() error) {
	p.t.Helper()
	for range 3 {
		err := add()
		if !errors.Is(err, produce.ErrFull) && !errors.Is(err, produce.ErrPaced) {
			check.Equal(p.t, err, nil)
			return
		}
		p.confirmAll()
	}
	p.t.Fatal("an empty buffer has no room")
}

func (p *producer) confirmAll() {
	p.settle()
	p.d.say(frame.TypeConfirmed, uint64(len(p.d.batches)), 0)
}

// hasSent checks that the batches are numbered in order, and hold exactly the records.
func (p *producer) hasSent(records []session.Record) {
	p.t.Helper()
	p.settle()
	var n int
	for seq, b := range p.d.batches {
		check.Equal(p.t, [2]uint64{b.Seq, b.First}, [2]uint64{uint64(seq), uint64(n)})
		if b.Kind != frame.KindRecords {
			continue
		}
		var want []byte
		for _, r := range records[n : n+b.Count] {
			want = frame.AppendRecord(want, r.Key, r.Value)
		}
		if n += b.Count; !bytes.Equal(b.Body, want) || len(want) > frame.MaxBatchBytes && b.Count > 1 {
			p.t.Fatalf("batch %d has %d records in %d bytes: %.80q, want %.80q", seq, b.Count, len(b.Body), b.Body, want)
		}
	}
	check.Equal(p.t, n, len(records))
}

// someRecords makes records of sizes around those at which the encoding changes.
type someRecords struct {
	*rand.Rand
	noise []byte
	all   []session.Record
}

func newRecords(seed uint64) *someRecords {
	s := &someRecords{Rand: rand.New(rand.NewPCG(seed, 0)), noise: make([]byte, 80_000)}
	_, _ = rand.NewChaCha8([32]byte{}).Read(s.noise)
	return s
}

func (s *someRecords) next() session.Record {
	pick := func(sizes ...int) []byte { return s.noise[s.IntN(1000):][:sizes[s.IntN(len(sizes))]] }
	r := session.Record{Key: pick(0, 1, 7, 8, 16, 17, 127), Value: pick(0, 1, 8, 16, 17, 127, 128, 300)}
	switch s.IntN(200) {
	case 0:
		r.Key = pick(128, 5000)
	case 1:
		r.Value = pick(4000, 5000, 16383, 16384, 70_000)
	}
	s.all = append(s.all, r)
	return r
}

func TestRecordsKeepTheirBytesAndOrderHoweverTheyAreAdded(t *testing.T) {
	for seed := range uint64(3) {
		p, s := readyProducer(t, 1), newRecords(seed)
		var lanes [2]produce.Lane
		for range 60 {
			way, batch := s.IntN(5), []session.Record(nil)
			for range 1 + s.IntN(100) {
				switch r := s.next(); way {
				case 0:
					p.untilAccepted(func() error { return p.Append(0, r.Key, r.Value) })
				case 1:
					batch = append(batch, r)
				default:
					p.write(&lanes[way%2], r, s.IntN(inPlace+1))
				}
				if n := s.IntN(60); n == 0 {
					p.confirmAll()
				} else if n == 1 {
					p.settle()
				}
			}
			for len(batch) > 0 {
				p.untilAccepted(func() error {
					n, err := p.AppendAll(batch)
					if batch = batch[n:]; n > 0 {
						return nil
					}
					return err
				})
			}
		}
		p.hasSent(s.all)

		p.confirmAll() // and the buffer is the size that it was
		p.add(text(60_000), text(60_000))
		check.Equal(t, p.Append(0, nil, make([]byte, 60_000)), produce.ErrFull)
	}
}

func TestABatchEndsAtItsLimitsOfRecordsAndBytes(t *testing.T) {
	for _, size := range []int{0, 30, 31} { // with 30, records fill a batch to its last byte
		records := slices.Repeat([]session.Record{{Value: make([]byte, size)}}, 100+min(frame.MaxBatchRecords, frame.MaxBatchBytes/(size+2)))
		for _, add := range []func(*producer){
			func(p *producer) {
				for _, r := range records {
					check.Equal(t, p.Append(0, nil, r.Value), nil)
				}
			},
			func(p *producer) { check.Prints(t, fmt.Sprint(p.AppendAll(records)), "* <nil>") },
			func(p *producer) {
				var lane produce.Lane
				for _, r := range records {
					p.write(&lane, r, inPlace)
				}
			},
		} {
			p := producerWithBuffer(t, 256<<10, shape(1, 1))
			p.reconnect(0)
			add(p)
			p.hasSent(records)
			check.Equal(t, len(p.d.batches) <= 3, true)
		}
	}
}

func TestNothingIsLostHoweverLittleRoomIsLeftInABlock(t *testing.T) {
	keyed, one := session.Record{Key: []byte(text(100))}, session.Record{Value: []byte("a")}
	filler := func(bytes int) session.Record { return session.Record{Value: make([]byte, bytes)} }
	for _, room := range []int{0, 1, 2, 3, 10, 39, 40, 41, 101, 102, 103, 110, 141, 142, 143, 144, 170, 204} {
		for way := range 5 {
			p := producerWithBuffer(t, 256<<10, shape(1, 1))
			p.reconnect(0)
			var lane produce.Lane
			var all []session.Record
			if way >= 3 { // the lane's block then holds two
				all = slices.Repeat([]session.Record{one}, p.loan(&lane)-2)
			}
			all = append(all, one, one)
			records := append(slices.Repeat([]session.Record{filler(16_000)}, 4), filler(frame.MaxBatchBytes-2*3-4*16_003-3-room), keyed, keyed, one, one)
			if way < 3 {
				p.add("a", "a")
				records[4] = filler(len(records[4].Value) - frame.HeaderBytes - frame.BatchHeaderBytes)
			}
			for i, r := range records {
				switch {
				case way >= 3:
					if way == 4 && i == 5 {
						p.settle()
					}
					p.write(&lane, r, inPlace)
				case way == 1:
					check.Prints(t, fmt.Sprint(p.AppendAll(records[i:i+1])), "1 <nil>")
				default:
					if way == 2 && i == 5 {
						check.Equal(t, p.Event(frame.KindWatermark, 1), nil)
					}
					check.Equal(t, p.Append(0, r.Key, r.Value), nil)
				}
			}
			p.hasSent(append(all, records...))
		}
	}
}

func TestARecordThatOutgrowsABlockHasABatchToItself(t *testing.T) {
	p := producerWithBuffer(t, 256<<10, shape(1, 1))
	p.reconnect(0)
	p.add(text(frame.MaxBatchBytes), "")
	p.d.hears("batch 0:<65504>", "batch 1:")
}

func TestABatchThatALockedCallFillsIsNotLentAgain(t *testing.T) {
	p := readyProducer(t, 1)
	var lane produce.Lane
	all := slices.Repeat([]session.Record{{Value: []byte("a")}}, p.loan(&lane))
	rest := append(make([]session.Record, frame.MaxBatchRecords-3), session.Record{Key: make([]byte, 128)}, session.Record{})
	for _, r := range rest {
		p.write(&lane, r, inPlace)
	}
	p.hasSent(append(all, rest...))
}

func TestALanesRecordsArePaidFor(t *testing.T) {
	p := newProducer(t, shape(1, 1))
	var lane produce.Lane
	before := p.loan(&lane) - 2
	p.d.connect().say(frame.TypeCredit, uint64(frame.Cost(before, 3*before, 1)))
	p.d.hearsLast("batch 0:*", fmt.Sprint("backlog ", frame.Cost(2, 6, 1), " *"))
}

func TestShortRecordsOfAnyKeyTypeNeedNoLock(t *testing.T) {
	for _, keyType := range []selector.KeyType{selector.String, selector.Int64} {
		d := shape(1, 1)
		d.KeyType, d.MaxRecordBytes = uint8(keyType), 16
		p, lockFree := newProducer(t, d), false
		var lane produce.Lane
		for range 50 {
			lockFree = p.write(&lane, session.Record{Key: make([]byte, 8), Value: make([]byte, 8)}, inPlace)
		}
		check.Equal(t, lockFree, true)
	}
}

// loan writes through a lane until it needs no lock, and returns how many records that took.
func (p *producer) loan(l *produce.Lane) (n int) {
	p.t.Helper()
	for n = 1; !p.write(l, session.Record{Value: []byte("a")}, inPlace); n++ {
		check.Equal(p.t, n < 100, true)
	}
	return n
}

func TestOnlyALaneThatHasTheProducerToItselfIsLentABatch(t *testing.T) {
	p := readyProducer(t, 1)
	var lanes [2]produce.Lane
	for i := range 200 {
		check.Equal(t, p.write(&lanes[i%2], session.Record{}, inPlace), false)
	}
	p.d.hears("batch 0:200 records")
	p.loan(&lanes[0])
	p.d.hearsLast("batch 2:a,a") // with no flush
	check.Equal(t, p.loan(&lanes[0]), 2)
}

func TestALanesRecordsAreCountedInAFailureAndNoneIsTakenAfterIt(t *testing.T) {
	p := readyProducer(t, 1)
	var lane produce.Lane
	n := p.loan(&lane)
	p.d.close(frame.CodeFenced)
	check.Prints(t, p.Err(), fmt.Sprint("*records 1 to ", n, " of*"))
	check.Equal(t, lane.Commit(lane.ValueSpace(nil)), false)
	check.Equal(t, p.AppendFrom(&lane, nil, nil), p.Err())
}

func TestABadRecordIsRefusedHoweverItIsAddedAndTheProducerGoesOn(t *testing.T) {
	for _, tt := range []struct {
		keyType    selector.KeyType
		most       int
		key, value int
		want       string
	}{
		{selector.Bytes, 20, 0, 20, "<nil>"}, {selector.Bytes, 20, 10, 10, "<nil>"}, {selector.Int64, 20, 8, 12, "<nil>"},
		{selector.Bytes, 20, 10, 11, "too large: the record has 21 bytes of key and value, limit 20*"},
		{selector.Bytes, 20, 21, 0, "too large*"}, {selector.Int64, 20, 8, 13, "too large*"}, {selector.Int64, 8, 8, 1, "too large*"},
		{selector.Int64, 20, 7, 13, "invalid: the key has 7 bytes, and an int64 key has 8*"},
		{selector.Int64, 20, 7, 0, "invalid*"}, {selector.Int64, 20, 9, 0, "invalid*"},
	} {
		d := shape(1, 1)
		d.KeyType, d.MaxRecordBytes = uint8(tt.keyType), tt.most
		p := newProducer(t, d)
		good, r := session.Record{Key: make([]byte, 8)}, session.Record{Key: make([]byte, tt.key), Value: make([]byte, tt.value)}
		_, err := p.AppendAll([]session.Record{good, r})
		check.Prints(t, err, tt.want)
		check.Prints(t, p.Append(0, r.Key, r.Value), tt.want)
		var lane produce.Lane
		for range 50 {
			p.write(&lane, good, inPlace)
		}
		if key, _ := lane.ValueSpace(r.Key); lane.Commit(key, r.Value) {
			check.Equal(t, tt.want, "<nil>")
		}
	}
}

func TestACustomExchangesRecordsCarryAChannelThatExists(t *testing.T) {
	d := shape(1, 3)
	d.Partitioner, d.KeyType = uint8(selector.Custom), uint8(selector.Int64)
	p := newProducer(t, d)
	p.reconnect(0)
	check.Equal(t, errors.Join(p.Append(2, nil, []byte("a")), p.Append(0, nil, []byte("b"))), nil)
	check.Prints(t, p.Append(3, nil, nil), "invalid: the partition function returned 3, and must return 0 to 2")
	check.Prints(t, p.Append(-1, nil, nil), "invalid: the partition function returned -1*")
	p.settle()
	check.Prints(t, p.d.batches[0].Body, "[2 0 0 1 97 0 0 0 1 98]")
}

// batch is one call of NextBatch, with records at hand or in the next fragment.
func (c *consumer) batch() []session.Record {
	c.t.Helper()
	if !c.AtHand() {
		_, err := c.Advance(func() time.Time { return c.now })
		check.Equal(c.t, err, nil)
	}
	records, ok := c.TakeBatch(nil)
	check.Equal(c.t, ok, true)
	return records
}

func TestRecordsKeepTheirBytesAndOrderHoweverTheyAreTaken(t *testing.T) {
	c, s := idleConsumer(t, 3, 1), newRecords(1)
	c.shape.MaxRecordBytes = 1 << 20
	c.reconnect(c.a)
	p := c.a.producer(1, 2)
	for range 8 {
		var payload []byte
		s.all = nil
		for range 3 {
			var body []byte
			count := 1 + s.IntN(200)
			for range count {
				r := s.next()
				body = frame.AppendRecord(body, r.Key, r.Value)
			}
			payload = append(payload, p.fragment(frame.KindRecords, count, body)...)
		}
		c.a.say(frame.TypeBacklog, uint64(len(payload)), 0)
		c.a.data(payload)
		for want := s.all; len(want) > 0; {
			for n := min(s.IntN(100), len(want)-1); n > 0; n, want = n-1, want[1:] {
				check.Equal(t, c.next(), transcript.Value(want[0].Value))
			}
			got := c.batch()
			check.Equal(t, len(got), min(len(want), batching.RecordsPerCall))
			for _, r := range got {
				check.Equal(t, r.Producer == 2 && bytes.Equal(r.Key, want[0].Key) && bytes.Equal(r.Value, want[0].Value), true)
				want = want[1:]
			}
		}
		c.reads("empty")
	}
}

func TestABatchOfRecordsIsConfirmedByTheNextCallAndStopsAtAnEvent(t *testing.T) {
	c := readyConsumer(t, 1, 1)
	p := c.a.producer(1, 0)
	c.a.data(p.records(make([]string, batching.RecordsPerCall+10)...), p.records("a"), p.marker(frame.KindWatermark, 5), p.records("b"))
	c.reads("")
	c.batch()
	c.pass(tick)
	c.a.hears("confirm #1 skip=1")
	check.Equal(t, len(c.batch()), 10)
	c.pass(tick)
	c.a.hears(fmt.Sprint("confirm #1 skip=", batching.RecordsPerCall+1))
	c.reads("Watermark 5", "b")
}

func TestABatchOfRecordsDoesNotRunPastAWaitingEventOrABadFragment(t *testing.T) {
	c := readyConsumer(t, 0, 1)
	p := c.a.producer(1, 0)
	c.a.data(p.records("a", "b"), p.records("c", "d"), make([]byte, 5))
	c.reads("a")
	c.a.producer(2, 0).introduce(gone)
	check.Equal(t, len(c.batch()), 1)
	c.reads("Lost 0 #2", "c")
	check.Equal(t, len(c.batch()), 1)
	c.reads("*ends inside a fragment")
}

func TestAFragmentThatEndsInsideARecordFailsTheConsumer(t *testing.T) {
	for _, batches := range []bool{false, true} {
		c := readyConsumer(t, 1, 1)
		p := c.a.producer(1, 0)
		c.a.data(p.records("a"), p.fragment(frame.KindRecords, 2, []byte{0, 1, 'b', 0, 2, 'c'}), p.records("d"))
		if c.reads("a"); batches {
			_, ok := c.TakeBatch(nil)
			check.Equal(t, ok, false)
		} else {
			c.reads("rejected", "malformed frame")
		}
	}
}
