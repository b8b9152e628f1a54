package ledger

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"slices"
	"testing"

	"github.com/shuffled-dev/shuffled/client"
	"github.com/shuffled-dev/shuffled/loadtest/internal/workload"
	"github.com/shuffled-dev/shuffled/selector"
)

const (
	producers, consumers = 2, 2
	sample               = Sample(6)
)

// rig is a ledger, and what a faultless exchange would deliver to it.
type rig struct {
	*Ledger
	sent    []uint64
	got     [consumers][]client.Record // producer 0's, and then producer 1's
	samples int
	// oneByOne enters the records singly, and never posts them.
	oneByOne bool
}

func newRig(t testing.TB, size string, records uint64, c Config) *rig {
	var sizes workload.Sizes
	if err := sizes.UnmarshalText([]byte(size)); err != nil {
		t.Fatal(err)
	}
	w, err := workload.New(workload.Config{Sizes: sizes, KeyType: selector.Int64})
	if err != nil {
		t.Fatal(err)
	}
	r := &rig{sent: []uint64{records, records}}
	c.Routing = selector.Config{Partitioner: c.Routing.Partitioner, KeyType: selector.Int64, Producers: producers, Consumers: consumers, KeyGroups: 128}
	c.Owners, c.Sample, c.OnSample = Owners(c.Routing, w), max(sample, c.Sample), func(_, _ uint64) { r.samples++ }
	for p := range producers {
		c.Streams = append(c.Streams, w.Stream(p, producers))
		source, route := workload.NewSource(c.Streams[p]), selector.New(c.Routing, p, 7)
		for seq := range records {
			key, value := source.Record(seq)
			to := route.Select(seq, key)
			if c.Routing.Partitioner == selector.Custom {
				to = Partition(key, consumers)
			}
			for i := range r.got {
				if to == i || to < 0 {
					r.got[i] = append(r.got[i], client.Record{Key: bytes.Clone(key), Value: bytes.Clone(value), Producer: p})
				}
			}
		}
	}
	r.Ledger = New(c)
	return r
}

func (r *rig) deliver() Totals {
	for i, records := range r.got {
		for batch := range slices.Chunk(records, 256) {
			r.enter(r.Accounts[i], batch)
		}
	}
	return r.Settle(r.sent)
}

func (r *rig) enter(a *Account, batch []client.Record) {
	if !r.oneByOne {
		a.Check(batch)
		return
	}
	for i := range batch {
		a.Enter(&batch[i])
	}
}

func seqOf(r client.Record) uint64 { return binary.LittleEndian.Uint64(r.Value) >> workload.TagBits }

// pick returns a record of consumer 0 that is in the sample, or one that is not.
func (r *rig) pick(sampled bool) *client.Record {
	rest := r.got[0][10:]
	return &rest[slices.IndexFunc(rest, func(x client.Record) bool { return sample.Has(seqOf(x)) == sampled })]
}

// copyOver gives consumer 0's record i to consumer 1 as well, in its right order.
func (r *rig) copyOver(i int) {
	x := r.got[0][i]
	at := slices.IndexFunc(r.got[1], func(y client.Record) bool { return y.Producer > x.Producer || seqOf(y) > seqOf(x) })
	r.got[1] = slices.Insert(r.got[1], at, x)
}

func (r *rig) drop(from, to int) { r.got[0] = slices.Delete(r.got[0], from, to) }

func TestFaultlessDeliveryIsClean(t *testing.T) {
	for p := selector.Hash; p <= selector.Custom; p++ {
		r := newRig(t, "24", 1024, Config{Routing: selector.Config{Partitioner: p}})
		n := uint64(len(r.got[0]) + len(r.got[1]))
		if got, want := r.deliver(), (Totals{Sent: 2048, Records: n, Bytes: 24 * n}); got != want || r.samples != int(n>>sample) {
			t.Errorf("%v: got %+v and %d samples, want %+v and %d", p, got, r.samples, want, n>>sample)
		}
	}
}

func TestEachFaultIsCountedExactly(t *testing.T) {
	damaged := Faults{Corrupted: 1, Lost: 1}
	for _, c := range []struct {
		name   string
		config Config
		fault  func(*rig)
		want   Faults
	}{
		{name: "first lost", fault: func(r *rig) { r.drop(0, 1) }, want: Faults{Lost: 1}},
		{name: "three lost", fault: func(r *rig) { r.drop(20, 23) }, want: Faults{Lost: 3}},
		{name: "tail lost", fault: func(r *rig) { r.drop(len(r.got[0])-2, len(r.got[0])) }, want: Faults{Lost: 2}},
		{name: "repeated at once", fault: func(r *rig) { r.got[0] = slices.Insert(r.got[0], 20, r.got[0][19]) }, want: Faults{Duplicated: 1}},
		{name: "run replayed", fault: func(r *rig) { r.got[0] = slices.Insert(r.got[0], 30, r.got[0][10:20]...) }, want: Faults{Duplicated: 10}},
		{name: "repeat hides a loss", fault: func(r *rig) { r.got[0][20] = r.got[0][19] }, want: Faults{Lost: 1, Duplicated: 1}},
		{name: "swapped", fault: func(r *rig) { slices.Reverse(r.got[0][20:22]) }, want: Faults{Reordered: 1}},
		{name: "four reversed", fault: func(r *rig) { slices.Reverse(r.got[0][20:24]) }, want: Faults{Reordered: 3}},
		{name: "key at two consumers", fault: func(r *rig) { r.copyOver(20) }, want: Faults{Misrouted: 1, Duplicated: 1}},
		{name: "key at the wrong consumer", fault: func(r *rig) { r.copyOver(20); r.drop(20, 21) }, want: Faults{Misrouted: 1}},
		{name: "key changed", fault: func(r *rig) { r.pick(false).Key[7] ^= 1 }, want: damaged},
		{name: "tag changed", fault: func(r *rig) { r.pick(false).Value[0] ^= 4 }, want: damaged},
		{name: "value cut short", fault: func(r *rig) { x := r.pick(false); x.Value = x.Value[:len(x.Value)-1] }, want: damaged},
		{name: "value missing", fault: func(r *rig) { r.pick(false).Value = nil }, want: damaged},
		{name: "other producer named", fault: func(r *rig) { r.pick(false).Producer = 1 }, want: damaged},
		{name: "unknown producer named", fault: func(r *rig) { r.pick(false).Producer = 2 }, want: damaged},
		{name: "never sent", fault: func(r *rig) { r.sent[0] -= 5 }, want: Faults{Corrupted: 5}},
		{name: "sampled body changed", fault: func(r *rig) { r.pick(true).Value[9] ^= 1 }, want: damaged},
		{name: "any body changed", config: Config{VerifyAll: true}, fault: func(r *rig) { r.pick(false).Value[9] ^= 1 }, want: damaged},
		{
			name: "one copy of a broadcast lost", config: Config{Routing: selector.Config{Partitioner: selector.Broadcast}},
			fault: func(r *rig) { r.drop(20, 21) }, want: Faults{Lost: 1},
		},
		{
			name: "shuffled to two consumers", config: Config{Routing: selector.Config{Partitioner: selector.Shuffle}},
			fault: func(r *rig) { r.copyOver(20) }, want: Faults{Duplicated: 1},
		},
		{
			name: "forwarded to the wrong consumer", config: Config{Routing: selector.Config{Partitioner: selector.Forward}},
			fault: func(r *rig) { r.copyOver(20); r.drop(20, 21) }, want: Faults{Misrouted: 1},
		},
		{
			name: "global to the wrong consumer", config: Config{Routing: selector.Config{Partitioner: selector.Global}},
			fault: func(r *rig) { r.got[0], r.got[1] = r.got[0][7:], r.got[0][:7] }, want: Faults{Misrouted: 7},
		},
	} {
		for _, size := range []string{"32", "30-60"} {
			var totals [2]Totals
			for i := range totals {
				r := newRig(t, size, 1000, c.config)
				r.oneByOne = i == 1
				c.fault(r)
				totals[i] = r.deliver()
			}
			if totals[0].Faults != c.want || totals[1] != totals[0] {
				t.Errorf("%s, size %s: got %+v in batches and %+v singly, want %+v", c.name, size, totals[0], totals[1], c.want)
			}
		}
	}
}

func TestDuplicateInAStreakCountsNeitherAsARecordNorAsBytes(t *testing.T) {
	r := newRig(t, "32", 1000, Config{Routing: selector.Config{Partitioner: selector.Shuffle}})
	r.copyOver(20)
	if got, want := r.deliver(), (Totals{Sent: 2000, Records: 2000, Bytes: 32 * 2000, Faults: Faults{Duplicated: 1}}); got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

func TestArrivedIsNeverFarBehind(t *testing.T) {
	r := newRig(t, "16", 3*spanRecords, Config{Sample: 20})
	for i := range r.got[0] {
		r.Accounts[0].Enter(&r.got[0][i])
		if arrived := int(r.Accounts[0].Arrived()); arrived < i-spanRecords {
			t.Fatalf("%d have arrived of %d", arrived, i+1)
		}
	}
}

func TestMixedSizesAreChecked(t *testing.T) {
	r := newRig(t, "20-60", 1000, Config{})
	x := r.pick(false)
	x.Value = append(x.Value, 0)
	if got, want := r.deliver().Faults, (Faults{Corrupted: 1, Lost: 1}); got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

func TestFullPagesAreForgottenButStillCount(t *testing.T) {
	r := newRig(t, "16", 2*pageRecords+5, Config{Routing: selector.Config{Partitioner: selector.Global}})
	r.got[0] = append(r.got[0], r.got[0][3])
	if got, want := r.deliver().Faults, (Faults{Duplicated: 1}); got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
	if n := len(r.books[0][0].pages); n != 1 {
		t.Errorf("the book holds %d pages, want 1", n)
	}
}

// A script is what consumer 0 of a forward exchange sees of 6 records: their numbers,
// primed if marked as redelivered, W and a watermark, B and a barrier, A and an aborted
// one, and ! for a replacement.
func TestScripts(t *testing.T) {
	watermarks, barriers := Config{WatermarkEvery: 2}, Config{BarrierEvery: 2}
	for _, c := range []struct {
		config      Config
		script      string
		want        Faults
		redelivered uint64
	}{
		{script: "0 1 2 ! 1' 2' 3' 4 5", redelivered: 2},
		{script: "0 1 2 ! 1' ! 1' 2' 3 4 5", redelivered: 3},
		{script: "0 1 2 ! 1 2' 3 4 5", want: Faults{Duplicated: 1}, redelivered: 1},
		{script: "0 1 2 ! 2' 2' 3 4 5", want: Faults{Duplicated: 1}, redelivered: 1},
		{script: "0 1 2 ! 3' 2' 4 5", want: Faults{Duplicated: 1}},
		{script: "0 1 2 2' 3 4 5", want: Faults{Duplicated: 1}},
		{script: "0 1 2 ! 4 5", want: Faults{Lost: 1}},

		{config: watermarks, script: "0 1 W1 2 3 4 5 W5"},
		{config: watermarks, script: "0 1 W1 2 3 W3 ! W1 2' 3' W3 4 5 W5", redelivered: 2},
		{config: watermarks, script: "0 1 2 3 W3 W1 4 5 W5", want: Faults{Watermarks: 1}},
		{config: watermarks, script: "0 1 2 3 W3 W3 4 5 W5", want: Faults{Watermarks: 1}},
		{config: watermarks, script: "0 1 W3 2 3 4 5 W5", want: Faults{Watermarks: 2}},
		{config: watermarks, script: "0 1 2 W2 3 4 5 W5", want: Faults{Watermarks: 1}},
		{config: watermarks, script: "0 1 2 3 W3 4 5", want: Faults{Watermarks: 1}},
		{config: watermarks, script: "0 1 2 3 4 5 W7", want: Faults{Watermarks: 1}},
		{script: "0 1 W1 2 3 4 5", want: Faults{Watermarks: 1}},

		{config: barriers, script: "0 1 B1 2 3 B2 4 5 B3"},
		{config: barriers, script: "0 1 B1 ! 1' B1 2 3 B2 4 5 B3", redelivered: 1},
		{config: barriers, script: "0 1 B1 B1 2 3 B2 4 5 B3", want: Faults{Barriers: 1}},
		{config: barriers, script: "0 B1 1 2 3 B2 4 5 B3", want: Faults{Barriers: 1}},
		{config: barriers, script: "0 1 2 B1 3 B2 4 5 B3", want: Faults{Barriers: 1}},
		{config: barriers, script: "0 1 B1 2 3 B2 4 5", want: Faults{Barriers: 1}},
		{config: barriers, script: "0 1 B1 2 3 4 5 B3", want: Faults{Barriers: 3}},
		{config: barriers, script: "0 1 A1 B1 2 3 B2 4 5 B3", want: Faults{Barriers: 1}},
		{config: barriers, script: "0 1 B1 2 3 B2 4 5 B3 B4", want: Faults{Barriers: 1}},
	} {
		c.config.Routing.Partitioner = selector.Forward
		for _, oneByOne := range []bool{false, true} {
			r := newRig(t, "16", 6, c.config)
			r.oneByOne = oneByOne
			r.play(c.script)
			if got := r.Settle([]uint64{6, 0}); got.Faults != c.want || got.Redelivered != c.redelivered {
				t.Errorf("%s, singly %v: got %+v, want %+v and %d redelivered", c.script, oneByOne, got, c.want, c.redelivered)
			}
		}
	}
}

func (r *rig) play(script string) {
	a := r.Accounts[0]
	var batch []client.Record
	for word := range bytes.FieldsSeq([]byte(script)) {
		if seq := word[0] - '0'; seq < 10 {
			record := r.got[0][seq]
			record.Redelivered = len(word) > 1
			batch = append(batch, record)
			continue
		}
		r.enter(a, batch)
		batch = nil
		if word[0] == '!' {
			a.Replace()
			continue
		}
		kinds := map[byte]client.EventKind{'W': client.EventWatermark, 'B': client.EventBarrier, 'A': client.EventBarrierAborted}
		a.Event(client.Event{Kind: kinds[word[0]], Watermark: int64(word[1] - '0'), Barrier: uint64(word[1] - '0')})
	}
	r.enter(a, batch)
}

func TestCheckDoesNotAllocate(t *testing.T) {
	for _, size := range []string{"16", "20-60"} {
		r := newRig(t, size, 4000, Config{})
		rest := r.got[0]
		if n := testing.AllocsPerRun(10, func() { r.Accounts[0].Check(rest[:100]); rest = rest[100:] }); n != 0 {
			t.Errorf("size %s: %v allocations a batch", size, n)
		}
	}
}

func BenchmarkCheck(b *testing.B) {
	for _, size := range []string{"16", "16-100"} {
		b.Run(fmt.Sprint("size=", size), func(b *testing.B) {
			r := newRig(b, size, 2048, Config{Sample: 10})
			for b.Loop() {
				r.Ledger = New(r.config)
				r.deliver()
			}
			b.ReportMetric(float64(b.Elapsed())/float64(b.N)/(producers*2048), "ns/record")
		})
	}
}
