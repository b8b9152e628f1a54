package sim

import (
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/rs/zerolog"

	"github.com/shuffled-dev/shuffled/frame"
	"github.com/shuffled-dev/shuffled/internal/exchange"
	"github.com/shuffled-dev/shuffled/internal/rules"
	"github.com/shuffled-dev/shuffled/internal/session"
	"github.com/shuffled-dev/shuffled/memseg"
	"github.com/shuffled-dev/shuffled/selector"
)

const (
	timeout        = time.Second
	grace          = 20 * time.Second
	longestHandler = 3 * time.Minute
	maxRuns        = 12 // producer incarnations in a job
)

// job is one exchange and its clients.
type job struct {
	name        string
	declaration frame.Declaration
	routing     selector.Config
	producers   []*producer // every incarnation
	consumers   []*consumer
	slots       []*slot

	records, burst, bigEvery int
	events, skipsBarriers    bool

	replaced    bool // a producer was killed and replaced
	doomed      bool // a producer was killed and not replaced
	lingeredOut bool // a consumer may have left without its producers knowing
}

type world struct {
	*rand.Rand
	now     time.Time
	log     zerolog.Logger
	daemons []*daemon
	jobs    []*job
	actors  []func() bool
	started int64
	scratch []byte

	socketBytes int
	features    frame.Features
	faults      []func(*world)
	faulty      bool
	daemonLost  bool
	steps       int
	readAt      time.Time // when any consumer last got a record
}

type failure struct{ error }

func (w *world) failf(format string, args ...any) {
	panic(failure{fmt.Errorf("at %v: %s", w.now.Sub(time.Unix(0, 0)), fmt.Sprintf(format, args...))})
}

func (w *world) check(err error) {
	if err != nil {
		w.failf("%v", err)
	}
}

func (w *world) chance(oneIn int) bool              { return w.IntN(oneIn) == 0 }
func (w *world) upTo(d time.Duration) time.Duration { return time.Duration(w.Int64N(int64(d))) }
func (w *world) soon() time.Time                    { return w.now.Add(w.upTo(1 + w.upTo(60*time.Millisecond))) }

func pick[T any](w *world, from ...T) T { return from[w.IntN(len(from))] }

func (w *world) build() {
	w.socketBytes = pick(w, 700, 20_000, 200_000, 200_000)
	w.features = pick(w, 0, frame.FeatureChecksum)
	for range pick(w, 1, 1, 2, 3) {
		w.daemons = append(w.daemons, &daemon{startAt: w.soon()})
	}
	poolBytes := pick(w, 0, 0, 100<<10, 4<<20) // often the least that admits the jobs
	for i := range pick(w, 1, 1, 2, 3) {
		var upstream *job
		if i > 0 && w.jobs[i-1].routing.Producers > 0 && len(w.jobs[i-1].slots) <= maxRuns && w.chance(2) {
			upstream = w.jobs[i-1]
		}
		w.jobs = append(w.jobs, w.newJob(fmt.Sprint("job", i), upstream))
		poolBytes += w.jobs[i].minimumBytes(w)
	}
	if len(w.jobs) > 1 || w.jobs[0].routing.Producers == 0 {
		poolBytes *= 2 // latecomers must be admitted although half may have been lent
	}
	for _, d := range w.daemons {
		var err error
		d.pool, err = memseg.NewPool(poolBytes + memseg.SegmentBytes - 1)
		w.check(err)
		w.actors = append(w.actors, func() bool { return d.step(w) })
	}
	for _, f := range allFaults { // each run has its own mix, so rare ones get their turn
		for range pick(w, 0, 0, 1, 3) {
			w.faults = append(w.faults, f)
		}
	}
}

func (w *world) newJob(name string, upstream *job) *job {
	j := &job{name: name, records: pick(w, 3, 40, 200), burst: pick(w, 1, 4, 50), bigEvery: 1 << 30}
	d := frame.Declaration{
		Partitioner: uint8(w.IntN(8)), KeyType: uint8(selector.Int64), Unbounded: w.chance(4),
		Producers: w.IntN(5), Consumers: 1 + w.IntN(4), KeyGroups: 128, MaxRecordBytes: pick(w, 100, 300, 300, 9000, 70_000, 200_000),
	}
	if d.MaxRecordBytes > 300 {
		j.bigEvery = max(1, j.records/pick(w, 2, 8)*min(d.MaxRecordBytes, 70_000)/70_000)
		w.socketBytes = max(w.socketBytes, 20_000)
	}
	if d.MaxRecordBytes == 200_000 && w.chance(300) { // wide enough for large batches and held frames
		d.Consumers, j.records, j.burst, j.bigEvery = 64, 30, 50, 3
	}
	if upstream != nil {
		d.Producers = len(upstream.slots)
	}
	switch selector.Partitioner(d.Partitioner) {
	case selector.Forward:
		d.Producers = max(1, d.Producers)
		d.Consumers = d.Producers
	case selector.Rescale:
		d.Producers = max(1, d.Producers)
	}
	j.declaration, j.routing = d, rules.Routing(d)
	j.events, j.skipsBarriers = d.Producers > 0 && w.chance(2), w.chance(4)
	for i := range d.Consumers {
		j.slots = append(j.slots, &slot{watermark: math.MinInt64})
		j.addConsumer(w, i)
	}
	for i := range max(d.Producers, 1) {
		if p := j.addProducer(w, i, false, w.anyDaemon()); upstream != nil {
			p.upstream, upstream.slots[i].downstream = upstream.slots[i], p
		}
	}
	return j
}

// minimumBytes asks a daemon what it claims for the job.
func (j *job) minimumBytes(w *world) int {
	pool, err := memseg.NewPool(16 << 20)
	w.check(err)
	defer pool.Close()
	hub := exchange.NewHub(&exchange.Shared{Pool: pool, MaxExchanges: 1})
	seats := 1
	if j.routing.Producers == 0 {
		seats = maxRuns
	}
	for range seats {
		hello := (&process{job: j}).hello(w)
		hello.Declaration = j.declaration
		hub.Attach(w.now, &conn{}, hello, 0)
	}
	return pool.Stats().Total - pool.Stats().Free()
}

// round gives every actor a turn. Time passes quickly once nothing has happened for a few.
func (w *world) round(quiet *int) {
	w.Shuffle(len(w.actors), func(i, j int) { w.actors[i], w.actors[j] = w.actors[j], w.actors[i] })
	*quiet++
	for _, act := range w.actors {
		if act() {
			*quiet = 0
			w.steps++
		}
	}
	w.now = w.now.Add(time.Millisecond << min(7, max(0, *quiet-1)*2))
}

// run returns whether any job ended in one of the documented ways that are not success.
func (w *world) run() (excused bool) {
	w.build()
	quiet, every := 0, pick(w, 3, 10, 40)
	w.faulty = len(w.faults) > 0
	for stop := w.now.Add(grace / 3); w.faulty && w.now.Before(stop) && !w.settled(); w.round(&quiet) {
		if quiet == 0 && w.chance(every) {
			pick(w, w.faults...)(w)
		}
		if w.chance(20) {
			joinOpenExchange(w)
		}
	}
	w.faulty = false
	for w.readAt = w.now; !w.settled() && w.now.Sub(w.readAt) < longestHandler+3*grace; {
		w.round(&quiet)
	}
	for i, d := range w.daemons {
		if d.hub != nil && *trace {
			status, _ := d.hub.Status(w.now)
			w.log.Info().Int("daemon", i).Interface("status", status).Send()
		}
	}
	for _, j := range w.jobs {
		excused = j.judge(w, excused) || excused
	}
	w.windDown()
	return excused
}

func (w *world) settled() bool {
	for _, j := range w.jobs {
		if slices.ContainsFunc(j.producers, (*producer).running) ||
			j.routing.Producers > 0 && slices.ContainsFunc(j.slots, func(s *slot) bool { return s.current.running() }) {
			return false
		}
	}
	return true
}

// judge checks how the job ended. One that is fed by an excused job may be stuck too.
func (j *job) judge(w *world, upstreamExcused bool) (excused bool) {
	killedLate := slices.ContainsFunc(j.slots, func(s *slot) bool { return s.killedLate })
	// An End is forgotten if its consumer and the daemons that knew of it are all gone.
	excused = upstreamExcused && j.producers[0].upstream != nil || w.daemonLost && (killedLate || j.lingeredOut) || killedLate && len(w.daemons) > 1
	problem := j.problem()
	if problem != nil && !excused {
		w.check(problem)
	}
	return problem != nil || j.doomed || slices.ContainsFunc(j.slots, func(s *slot) bool { return s.downstream != nil && s.current.running() })
}

func (j *job) problem() error {
	for _, p := range j.producers {
		if !p.dead && !p.finished && !j.doomed {
			return fmt.Errorf("%v did not finish: %s; waiting for %q", p, fmt.Sprint(p.err), p.core.WaitingFor())
		}
	}
	for _, s := range j.slots {
		c := s.current
		witness := slices.ContainsFunc(c.inputs(), func(p *producer) bool { return p.dead && !p.replacement && c.next[p.run] > 0 })
		switch {
		case j.routing.Producers == 0 && c.err == nil:
		case j.doomed && witness && !errors.Is(c.err, frame.CodeProducerLost):
			return fmt.Errorf("%v read from a producer that died, and ended with: %w", c, c.err)
		case j.doomed || c.finished:
		case s.killedLate && (c.err == nil || errors.Is(c.err, session.ErrUnavailable) || j.replaced && errors.Is(c.err, frame.CodeProducerLost)):
			// Its predecessor finished the exchange, so it waits for the name's next run. The
			// delayed Hello of a dead producer can pass for one.
		default:
			return fmt.Errorf("%v did not finish: %s; waiting for %q", c, fmt.Sprint(c.err), c.core.WaitingFor())
		}
	}
	return nil
}

// windDown ends the clients, after which each daemon must free everything by itself.
func (w *world) windDown() {
	for _, j := range w.jobs {
		for _, p := range j.producers {
			p.kill(w)
		}
		for _, c := range j.consumers {
			c.kill(w)
		}
	}
	for _, d := range w.daemons {
		for stop := w.now.Add(4 * grace); d.hub != nil && d.pool.Stats().Free() < d.pool.Stats().Total; w.now = w.now.Add(timeout) {
			if d.step(w); w.now.After(stop) {
				w.failf("with every client gone, the pool is still %+v", d.pool.Stats())
			}
		}
		if d.hub != nil {
			d.stop(w)
		}
	}
}
