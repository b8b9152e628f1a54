package store

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/shuffled-dev/shuffled/frame"
	"github.com/shuffled-dev/shuffled/internal/exchange/budget"
	"github.com/shuffled-dev/shuffled/internal/memseg"
	"github.com/shuffled-dev/shuffled/internal/store/disk"
	"github.com/shuffled-dev/shuffled/internal/testkit/check"
	"github.com/shuffled-dev/shuffled/internal/testkit/fakedisk"
	"github.com/shuffled-dev/shuffled/internal/wire"
	"github.com/shuffled-dev/shuffled/selector"
)

// rig is a store on a fake disk and clock, with clients that speak frames as an engine's would.
type rig struct {
	*Store
	t            testing.TB
	now          time.Time
	disk         *fakedisk.Disk
	incarnations uint64
}

func newRig(t testing.TB) *rig {
	pool, err := memseg.NewPool(16 << 20)
	check.Equal(t, err, nil)
	t.Cleanup(func() { pool.Close() })
	r := &rig{t: t, now: time.Unix(17e8, 0)}
	r.disk = fakedisk.New(func() time.Time { return r.now })
	r.open(Config{Dir: r.disk.Mount(), Keep: 24 * time.Hour, Sorters: 1, Pool: pool, Demand: new(budget.Demand)})
	return r
}

func (r *rig) open(c Config) {
	var err error
	r.Store, err = Open(r.now, c)
	check.Equal(r.t, err, nil)
}

func (r *rig) restartOn(dir disk.Dir) {
	c := r.Config
	c.Dir = dir
	r.Close()
	r.open(c)
}

func (r *rig) restart() { r.restartOn(r.disk.Mount()) }

func (r *rig) wait(d time.Duration) {
	r.now = r.now.Add(d)
	r.Tick(r.now)
}

// hello is for an open exchange of 4 channels, whose writers pick them.
func (r *rig) hello(s wire.StoreHello) wire.Hello {
	r.incarnations++
	return wire.Hello{Run: "app", Hello: frame.Hello{
		Features: wire.FeatureRuns, Exchange: "shuffle", Timeout: time.Minute, Grace: time.Minute, Position: frame.Position{Incarnation: r.incarnations},
		Declaration: frame.Declaration{Partitioner: uint8(selector.Custom), Consumers: 4, KeyGroups: 1, MaxRecordBytes: 100},
	}}.ForStore(s)
}

// transcript is a Conn that describes each frame in a line.
type transcript struct{ lines []string }

func (c *transcript) Wake() {}

func (c *transcript) Interrupt(word *frame.Error) {
	c.lines = append(c.lines, "interrupt "+word.Error())
}

func (c *transcript) SendFile(from disk.File, offset, bytes int64) error {
	b := make([]byte, bytes)
	_, err := from.ReadAt(b, offset)
	return errors.Join(err, c.Write(b))
}

func (c *transcript) Write(frames []byte) error {
	for len(frames) > 0 {
		h, payload, err := frame.Decode(frames, len(frames))
		if err != nil {
			return err
		}
		frames, c.lines = frames[frame.HeaderBytes+len(payload):], append(c.lines, describe(h.Type, payload))
	}
	return nil
}

func describe(t frame.Type, payload []byte) string {
	switch t {
	case frame.TypeData:
		b, _ := wire.ParseBlock(payload)
		return fmt.Sprintf("block %d/%d %q", b.Producer, b.Channel, b.Body)
	case wire.TypeOutcome:
		o, _ := wire.ParseOutcome(payload)
		return fmt.Sprint("outcome ", o.Producer, o.Blocks, o.Fault)
	case wire.TypeAttempt:
		a, _ := wire.ParseAttempt(payload)
		return fmt.Sprint("attempt ", a.Producer, a.Records, a.Fault)
	case wire.TypeSizes:
		s, _ := wire.ParseSizes(payload)
		return fmt.Sprint("sizes ", s.First, len(s.Channels), s.Channels[:4])
	}
	return map[frame.Type]string{frame.TypeConfirmed: "confirmed", frame.TypeDeclaration: "declaration", wire.TypeListed: "listed"}[t]
}

func batch(b frame.Batch) []byte {
	payload := append(make([]byte, frame.BatchHeaderBytes), b.Body...)
	b.PutHeader(payload)
	return payload
}

// records returns a batch. Each value starts with the digit of its channel.
func records(seq uint64, values ...string) []byte {
	var body []byte
	for _, v := range values {
		body = frame.AppendRecord(append(body, v[0]-'0', 0), nil, []byte(v))
	}
	return batch(frame.Batch{Count: len(values), Seq: seq, Body: body})
}

func end(seq uint64) []byte {
	return batch(frame.Batch{Kind: frame.KindEnd, Seq: seq, Body: make([]byte, 8)})
}

// write sends batches on one connection, and returns what it was told.
func (r *rig) write(hello wire.Hello, batches ...[]byte) []string {
	c := &transcript{}
	w, refusal := r.NewWriter(r.now, hello, c, 0)
	if refusal != nil {
		return []string{refusal.Error()}
	}
	defer w.Close(r.now)
	err := w.Start()
	for ; err == nil && len(batches) > 0; batches = batches[1:] {
		err = w.Receive(frame.TypeBatch, batches[0])
	}
	return append(c.lines, fmt.Sprint(err))
}

func (r *rig) commit(producer uint64, values ...string) {
	r.t.Helper()
	check.Lines(r.t, r.write(r.hello(wire.StoreHello{Producer: producer}), records(0, values...), end(1)), "finished*")
}

type reading struct {
	*Reader
	transcript
}

func (r *rig) connect(hello wire.Hello) *reading {
	c := &reading{}
	hello.Consumer, hello.Resume = true, true
	var refusal *frame.Error
	c.Reader, refusal = r.NewReader(r.now, hello, &c.transcript, 0)
	check.Equal(r.t, refusal, nil)
	return c
}

// ask returns all that the daemon has to say after a frame.
func (c *reading) ask(t frame.Type, payload []byte) (lines []string) {
	err := c.Receive(t, payload)
	for worked := true; worked && err == nil; {
		worked, err = c.Work()
	}
	if lines, c.lines = c.lines, nil; err != nil {
		return append(lines, err.Error())
	}
	return lines
}

func (c *reading) read(first, last int, wanted ...wire.Wanted) []string {
	return c.ask(wire.TypeRead, wire.Read{First: first, Last: last, Wanted: wanted}.Append(nil))
}

func (r *rig) reader() *reading { return r.connect(r.hello(wire.StoreHello{})) }

func of(producer uint64) wire.Wanted { return wire.Wanted{Producer: producer} }

func TestAnEngineReadsAnyAttemptsByAnyRange(t *testing.T) {
	const large = 1<<64 - 1
	r := newRig(t)
	r.commit(0, "0a", "1b", "3c", "1d")
	r.commit(large, "1e", "2f")
	c := r.reader()
	check.Lines(t, c.ask(wire.TypeList, nil), "declaration", "attempt 0 4 <nil>", "attempt 18446744073709551615 2 <nil>", "listed")
	check.Lines(t, c.read(1, 2, of(large), of(7), of(0)),
		"block 1844*/1 *1e*", "block 1844*/2 *2f*", "outcome 1844* 2 <nil>", "outcome 7 0 missing data: *producer 7*", "block 0/1 *1b*1d*", "outcome 0 1 <nil>")
	r.commit(7, "2g") // after reading has begun
	check.Lines(t, c.read(2, 2, of(7), of(0)), "attempt 7 1 <nil>", "block 7/2 *2g*", "outcome 7 1 <nil>", "outcome 0 0 <nil>")
	check.Lines(t, c.read(0, 3, wire.Wanted{Incarnation: 1, Skip: 2}, wire.Wanted{Incarnation: 99, Skip: 1}),
		"block 0/3 *3c*", "outcome 0 3 <nil>", "outcome 0 0 missing data: *another has its place*")
}

func TestThousandsOfSmallAttemptsHoldNoFilesOpen(t *testing.T) {
	const attempts = 2 * wire.MaxWanted
	r := newRig(t)
	r.disk.Ignored = fakedisk.OpSyncDir // the fake's takes time for every name
	wanted := make([]wire.Wanted, attempts)
	for i := range wanted {
		wanted[i] = of(uint64(i) << 32)
		r.commit(wanted[i].Producer, "0a", "3b")
	}
	r.restart()
	c := r.reader()
	check.Equal(t, len(c.read(3, 3, wanted[:wire.MaxWanted]...))+len(c.read(3, 3, wanted[wire.MaxWanted:]...)), 2*attempts)
	check.Equal(t, r.disk.OpenFiles, 0)
	check.Prints(t, r.Cancel("shuffle", "app", "driver"), "finished*")
	r.Sweep()
	check.Lines(t, r.disk.Names())
}

func TestAWriterLearnsItsSizesEvenIfItMissedItsCommit(t *testing.T) {
	r := newRig(t)
	hello := r.hello(wire.StoreHello{Sizes: true})
	hello.Declaration.Consumers = wire.MaxSizes + 10
	want := []string{"sizes 0 4096 [{0 0} {2 9} {0 0} {1 4}]", "sizes 4096 10 *", "finished*"}
	check.Lines(t, r.write(hello, records(0, "1a", "3b", "1cc"), end(1)), want...)
	r.restart()
	hello.Resume, hello.Sent = true, 2
	check.Lines(t, r.write(hello), want...)
}

func TestAnOutcomeNamesTheAttemptThatIsDamaged(t *testing.T) {
	r := newRig(t)
	r.commit(5, "0a")
	r.commit(6, "0b")
	r.disk.Alter(r.disk.Names()[0], func(b []byte) []byte { return []byte(strings.Replace(string(b), "0a", "0A", 1)) })
	check.Lines(t, r.reader().read(0, 0, of(5), of(6)), "outcome 5 0 damaged data: *producer 5*checksum*", "block 6/0 *0b*", "outcome 6 1 <nil>")
	check.Prints(t, r.Status(r.now).Runs[0].Damaged, "[5]")
}

func TestAnyConnectionRenewsALeaseAndARestartDoesNot(t *testing.T) {
	const lease = 32 * time.Minute
	r := newRig(t)
	check.Lines(t, r.write(r.hello(wire.StoreHello{Lease: lease}), end(0)), "finished*")
	for range 3 {
		r.wait(lease - time.Second)
		r.reader().Close(r.now)
	}
	r.wait(lease / 2)
	r.restart()
	r.wait(lease/2 - time.Second)
	check.Equal(t, len(r.disk.Names()), 2)
	r.wait(lease * 2 / 3)
	check.Lines(t, r.disk.Names())
}

func TestALeaseThatRanOutDuringAnOutageCanStillBeRenewed(t *testing.T) {
	r := newRig(t)
	r.commit(0, "0a")
	r.restart()
	check.Equal(t, r.Status(r.now).Runs[0].ExpiresSeconds, r.Keep.Seconds())
	r.now = r.now.Add(100 * time.Hour)
	r.restart()
	r.wait(reprieve)
	check.Equal(t, len(r.disk.Names()), 2)
	r.wait(time.Second)
	check.Lines(t, r.disk.Names())
}

func TestANewRunWaitsUntilTheOldOnesDeletionIsOnTheDisk(t *testing.T) {
	r := newRig(t)
	hello := func() wire.Hello { h := r.hello(wire.StoreHello{}); h.Run = ""; return h }
	check.Lines(t, r.write(hello(), records(0, "0old"), end(1)), "finished*")
	r.disk.Before = func(fakedisk.Op) error { return syscall.EIO }
	check.Prints(t, r.Cancel("shuffle", "", "me"), "not admitted yet*")
	check.Lines(t, r.write(hello(), end(0)), "not admitted yet: *still deleting*")
	r.disk.Before = nil
	check.Prints(t, r.Cancel("shuffle", "", "me"), "finished*")
	check.Lines(t, r.write(hello(), records(0, "0new"), end(1)), "finished*")
	r.restart() // with the old files and their tombstone still there
	check.Lines(t, r.connect(hello()).read(0, 0, of(0)), "block 0/0 *0new*", "outcome 0 1 <nil>")
	check.Equal(t, len(r.disk.Names()), 2)
}

func TestBorrowedMemoryComesBackForAClaim(t *testing.T) {
	r, c := newRig(t), &transcript{}
	w, _ := r.NewWriter(r.now, r.hello(wire.StoreHello{WindowBytes: 2 * maxRegionBytes}), c, 0)
	check.Equal(t, w.Start(), nil)
	value := "0" + strings.Repeat("v", 99)
	for seq := uint64(0); r.Pool.Stats().Lent < 4<<20; seq++ {
		check.Equal(t, w.Receive(frame.TypeBatch, records(seq, strings.Fields(strings.Repeat(value+" ", 500))...)), nil)
	}
	check.Equal(t, w.Idle(), nil)
	check.Lines(t, c.lines)
	other, wanted := r.newHolding(), r.Pool.Stats().Free()+1<<20
	check.Prints(t, other.grow(r.now, "another", 0, wanted), "not enough memory*")
	check.Equal(t, w.Idle(), nil)
	check.Lines(t, c.lines, "confirmed")
	check.Equal(t, other.grow(r.now, "another", 0, wanted), nil)
}

func TestBadRequestsAreRefused(t *testing.T) {
	r := newRig(t)
	r.commit(0, "0a")
	check.Lines(t, r.reader().read(2, 1, of(0)), "invalid: *channels 2 to 1*")
	check.Lines(t, r.reader().read(0, 4, of(0)), "invalid: consumer index 4 is out of range*")
	check.Lines(t, r.reader().read(0, 0), "invalid: *0 attempts*1024")
	check.Lines(t, r.reader().read(0, 0, wire.Wanted{Skip: 1}), "invalid: *must then name the incarnation*")
	check.Lines(t, r.reader().read(0, 0, wire.Wanted{Incarnation: 1, Skip: 2}), "invalid: *skips 2 blocks*has 1*")
	check.Lines(t, r.reader().ask(frame.TypeCredit, nil), "malformed*type 5")
	for want, payload := range map[string][]byte{
		"malformed*batch 1 arrived where 0*": records(1, "0a"),
		"invalid*names channel 9*":           records(0, "9a"),
		"invalid*no watermarks*":             batch(frame.Batch{Kind: frame.KindWatermark, Body: make([]byte, 8)}),
	} {
		check.Lines(t, r.write(r.hello(wire.StoreHello{Producer: 1}), payload), want)
	}
	counted := r.hello(wire.StoreHello{Producer: 1})
	counted.Declaration.Producers = 2
	check.Lines(t, r.write(counted), "invalid*index 0*stored as 1*")
	check.Equal(t, len(r.disk.Names()), 2)
	check.Equal(t, r.Status(r.now).Runs[0].DamagedCount, 0)
}

func TestTheGoldenDirectoryOpens(t *testing.T) {
	r, path := newRig(t), t.TempDir()
	check.Equal(t, os.CopyFS(path, os.DirFS("testdata/v1")), nil)
	dir, err := disk.Open(path)
	check.Equal(t, err, nil)
	r.now = time.Now()
	r.restartOn(dir)
	defer r.Close()
	hello := r.hello(wire.StoreHello{Producer: 1})
	hello.Exchange, hello.Run, hello.Sent, hello.Position = "visits", "mönday", 2, frame.Position{Index: 1, Incarnation: 9, Next: 2}
	hello.Declaration = frame.Declaration{Partitioner: 7, KeyType: 3, Producers: 2, Consumers: 3, KeyGroups: 32768, MaxRecordBytes: 1000, Schema: "who,where", CSVHeader: true}
	check.Lines(t, r.write(hello, records(2, "1more"), end(3)), "confirmed", "finished*")
	check.Lines(t, r.connect(hello).read(0, 1, of(0), of(1)),
		"block 0/0 *ann,/home*ann,/cart*", "outcome 0 1 <nil>", "block 1/1 *bo,/home*", "block 1/1 *1more*", "outcome 1 2 <nil>")
	files, _ := os.ReadDir(path)
	check.Equal(t, len(files), 4) // the tombstone is gone, with what it covered
}

// FuzzClients sends any frames as a writer and as a reader. Neither may harm what is stored.
func FuzzClients(f *testing.F) {
	f.Add(uint8(frame.TypeBatch), records(0, "1a", "2b"), uint8(frame.TypeBatch), end(1))
	f.Add(uint8(wire.TypeList), []byte{}, uint8(wire.TypeRead), wire.Read{Last: 3, Wanted: []wire.Wanted{{Incarnation: 1, Skip: 1}}}.Append(nil))
	f.Fuzz(func(t *testing.T, firstType uint8, first []byte, secondType uint8, second []byte) {
		r := newRig(t)
		r.commit(0, "0a", "1b")
		before := r.Pool.Stats()
		w, _ := r.NewWriter(r.now, r.hello(wire.StoreHello{}), &transcript{}, 0)
		if w.Start() == nil && len(first)+len(second) <= w.MaxPayload() && w.Receive(frame.Type(firstType), first) == nil {
			_ = w.Receive(frame.Type(secondType), second)
		}
		w.Close(r.now)
		c := r.reader()
		c.ask(frame.Type(firstType), first)
		c.ask(frame.Type(secondType), second)
		c.Close(r.now)
		r.wait(time.Hour)
		check.Equal(t, r.Pool.Stats(), before)
		check.Lines(t, r.reader().read(1, 1, of(0)), "block 0/1 *1b*", "outcome 0 1 <nil>")
	})
}
