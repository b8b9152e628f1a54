package server

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"math/rand/v2"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/shuffled-dev/shuffled/client"
)

// item is a record whose key and value follow from its number and sizes.
type item struct{ n, keyBytes, valueBytes int }

func (it item) key() []byte { return bytes.Repeat([]byte{byte('a' + it.n%26)}, it.keyBytes) }

func (it item) value() []byte {
	return append(binary.BigEndian.AppendUint32(nil, uint32(it.n)), bytes.Repeat([]byte{byte(it.n)}, it.valueBytes)...)[:it.valueBytes]
}

var errUnwritable = errors.New("unwritable")

// senders returns every way to send an item, with functions that use dst as they should, and
// in the ways that work by accident.
func senders(ctx context.Context, p *client.Producer) []func(item) error {
	write := func(key func([]byte, item) []byte, value func([]byte, item) []byte) func(item) error {
		w := client.NewWriter(p, key, func(dst []byte, it item) ([]byte, error) {
			if it.n < 0 {
				return append(dst, "half a rec"...), errUnwritable
			}
			return value(dst, it), nil
		})
		return func(it item) error {
			if it.n%97 == 0 && !errors.Is(w.Write(ctx, item{n: -1}), errUnwritable) {
				return errors.New("a serializer's error was dropped")
			}
			return w.Write(ctx, it)
		}
	}
	return []func(item) error{
		write(func(dst []byte, it item) []byte { return append(dst, it.key()...) }, func(dst []byte, it item) []byte { return append(dst, it.value()...) }),
		write(func(_ []byte, it item) []byte { return it.key() }, func(_ []byte, it item) []byte { return it.value() }),
		write(func(dst []byte, it item) []byte { return append(append(dst, "cut"...), it.key()...)[3:] },
			func(dst []byte, it item) []byte { return append(append(dst, "c"...), it.value()...)[1:] }),
		func(it item) error { return p.Send(ctx, it.key(), it.value()) },
		func(it item) error {
			_, err := p.SendBatch(ctx, []client.Record{{Key: it.key(), Value: it.value()}})
			return err
		},
	}
}

func randomItem(random *rand.Rand, n int) item {
	size := func(usual ...int) int {
		if random.IntN(400) == 0 {
			return []int{127, 128, 4096, 16383, 16384, 70_000}[random.IntN(6)]
		}
		return usual[random.IntN(len(usual))]
	}
	return item{n, size(0, 3, 8, 8, 17), size(0, 4, 9, 16, 126, 127, 128, 129, 600)}
}

func TestWritersSendsAndEventsKeepTheOrderOfTheirCalls(t *testing.T) {
	for _, buffer := range []int{1, 0} {
		j, s := newJob(t), newDaemon(t, Config{})
		p := newProducer(t, client.ProducerConfig{Addr: s.Addr(), Consumers: 1, Options: client.Options{BufferBytes: buffer}})
		random, items := rand.New(rand.NewPCG(1, uint64(buffer))), make([]item, 40_000)
		for n := range items {
			items[n] = randomItem(random, n)
		}
		j.group.Go(func() error {
			ways := senders(j.ctx, p)
			send := ways[0]
			for n, it := range items {
				if random.IntN(1+n/1000%3*100) == 0 { // taking turns, or in long streaks
					send = ways[random.IntN(len(ways))]
				}
				if err := send(it); err != nil {
					return err
				}
				if n%500 == 0 {
					if err := p.Watermark(j.ctx, int64(n)); err != nil {
						return err
					}
				}
			}
			return p.Close(j.ctx)
		})
		n := 0
		c := newConsumer(t, client.ConsumerConfig{OnEvent: func(e client.Event) error {
			if e.Kind == client.EventWatermark && e.Watermark != int64(n-1) {
				return fmt.Errorf("watermark %d came after record %d", e.Watermark, n-1)
			}
			return nil
		}}, s.Addr())
		for n < len(items) { // single records and batches by turns, within one fragment too
			var got []client.Record
			r, err := c.Next(j.ctx)
			if got = append(got, r); err == nil && n%7 == 0 && n+1 < len(items) {
				wantItem(t, r, items[n])
				n++
				got, err = c.NextBatch(j.ctx)
			}
			ok(t, err)
			for _, r := range got {
				wantItem(t, r, items[n])
				n++
			}
		}
		for _, err := range c.Records(j.ctx) {
			t.Fatalf("after the last record came another, or %v", err)
		}
		ok(t, j.group.Wait())
	}
}

func wantItem(t *testing.T, r client.Record, want item) {
	if !bytes.Equal(r.Key, want.key()) || !bytes.Equal(r.Value, want.value()) {
		t.Fatalf("got %.20q and %.20x, want %+v", r.Key, r.Value, want)
	}
}

func TestWritersOnSeveralGoroutinesShareAProducer(t *testing.T) {
	const writers, each = 4, 50_000
	j, s := newJob(t), newDaemon(t, Config{})
	p := newProducer(t, client.ProducerConfig{Addr: s.Addr(), Consumers: 1})
	j.group.Go(func() error {
		var all errgroup.Group
		for i := range writers {
			w := client.NewWriter(p, func(dst []byte, _ uint32) []byte { return append(dst, byte(i)) },
				func(dst []byte, n uint32) ([]byte, error) { return binary.BigEndian.AppendUint32(dst, n), nil })
			all.Go(func() (err error) {
				for n := uint32(0); n < each && err == nil; n++ {
					err = w.Write(j.ctx, n)
				}
				return err
			})
		}
		return errors.Join(all.Wait(), p.Close(j.ctx))
	})
	var next [writers]uint32
	for r, err := range newConsumer(t, client.ConsumerConfig{}, s.Addr()).Records(j.ctx) {
		ok(t, err)
		if n := binary.BigEndian.Uint32(r.Value); n != next[r.Key[0]] {
			t.Fatalf("writer %d's record %d came where %d was due", r.Key[0], n, next[r.Key[0]])
		}
		next[r.Key[0]]++
	}
	if ok(t, j.group.Wait()); next != [writers]uint32{each, each, each, each} {
		t.Fatalf("got %v records", next)
	}
}

func TestAWritersRecordLeavesWithNoFlushAndNoneFollowsClose(t *testing.T) {
	ctx, s := testContext(t), newDaemon(t, Config{})
	p := newProducer(t, client.ProducerConfig{Addr: s.Addr(), Consumers: 1})
	c := newConsumer(t, client.ConsumerConfig{}, s.Addr())
	write := senders(ctx, p)[0]
	for n := 1; n < 200; n += 2 { // the second of each pair is added without the lock, or just too late for that
		pair := []item{{n, 1, 8}, {n + 1, 1, 8}}
		ok(t, errors.Join(write(pair[0]), write(pair[1])))
		for _, it := range pair {
			r, err := c.Next(ctx)
			ok(t, err)
			wantItem(t, r, it)
		}
	}
	ok(t, write(item{201, 1, 8}))
	p.Abort(nil)
	wantError(t, write(item{202, 1, 8}), client.ErrClosed)
}

func TestAProducerFillsItsWholeBufferWhenConsumersStop(t *testing.T) {
	const buffer, size = 4 << 20, 1000
	ctx, s := testContext(t), newDaemon(t, Config{})
	p := newProducer(t, client.ProducerConfig{Addr: s.Addr(), Consumers: 1, Options: client.Options{BufferBytes: buffer}})
	const fit = buffer / size * 9 / 10
	ok(t, sendNumbered(ctx, p, 0, fit, size))

	ended, cancel := context.WithCancel(ctx)
	cancel()
	q := newProducer(t, client.ProducerConfig{Addr: s.Addr(), Exchange: "y", Consumers: 1, Options: client.Options{BufferBytes: buffer}})
	ok(t, sendNumbered(ended, q, 0, fit, size))
	wantError(t, sendNumbered(ended, q, fit, 2*fit, size), context.Canceled)
}
