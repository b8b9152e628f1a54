package sim

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/shuffled-dev/shuffled/frame"
	"github.com/shuffled-dev/shuffled/internal/exchange"
	"github.com/shuffled-dev/shuffled/internal/exchange/history"
	"github.com/shuffled-dev/shuffled/internal/memseg"
	"github.com/shuffled-dev/shuffled/internal/rules"
	"github.com/shuffled-dev/shuffled/internal/session"
	"github.com/shuffled-dev/shuffled/selector"
)

const maxProducers = 12 // incarnations in a job

// job is one run of one exchange, and its clients.
type job struct {
	name, run   string
	serial      int
	declaration frame.Declaration
	routing     selector.Config
	producers   []*producer // every incarnation
	consumers   []*consumer
	slots       []*slot
	group       *group // reads it in place of consumers, or nil
	upstream    *job   // whose consumers feed its producers

	records, burst, bigEvery int
	events, skipsBarriers    bool
	released                 bool          // its clients lack the runs feature
	fresh                    bool          // its first consumers refuse to inherit
	layerBytes               int           // that each connection pins in its daemon
	bufferBytes              int           // of every client; 0 to vary it
	startSpread              time.Duration // how much later than the others a client may start

	replaced    bool // a producer was killed and replaced
	doomed      bool // a producer was killed and not replaced, or a client aborted
	lingeredOut bool // a consumer may have left without its producers knowing
	mixed       bool // a consumer was told of another run's producer

	endSeenBy []*exchange.Hub
	endedAt   time.Time // when the first of them saw it
}

func (w *world) newJob(name string, upstream *job) *job {
	w.jobCount++
	j := &job{name: name, serial: w.jobCount, upstream: upstream, records: pick(w, 3, 20, 100), burst: pick(w, 1, 4, 50), bigEvery: 1 << 30}
	d := frame.Declaration{
		Partitioner: uint8(w.IntN(8)), KeyType: uint8(selector.Int64), Unbounded: w.chance(4),
		Producers: w.IntN(5), Consumers: 1 + w.IntN(4), KeyGroups: 128, MaxRecordBytes: pick(w, 100, 100, 300, 300, 300, 9000, 9000, 70_000, 200_000),
	}
	if d.MaxRecordBytes > 300 {
		j.bigEvery = max(1, j.records/pick(w, 1, 4)*min(d.MaxRecordBytes, 70_000)/70_000)
	}
	if d.MaxRecordBytes == 200_000 && w.chance(300) && !w.frozen { // wide enough for large batches and held frames
		d.Consumers, j.records, j.burst, j.bigEvery = 64, 30, 50, 3
	}
	if upstream != nil {
		d.Producers = upstream.declaration.Consumers
	}
	j.declare(d)
	if w.chance(3) {
		j.run = "1"
	} else {
		j.released = w.chance(4)
	}
	j.events, j.skipsBarriers = j.routing.Producers > 0 && w.chance(2), w.chance(4)
	return j
}

// declare sets the declaration, bent to fit its partitioner.
func (j *job) declare(d frame.Declaration) {
	switch selector.Partitioner(d.Partitioner) {
	case selector.Forward:
		d.Producers = max(1, d.Producers)
		d.Consumers = d.Producers
	case selector.Rescale:
		d.Producers = max(1, d.Producers)
	}
	j.declaration, j.routing = d, rules.Routing(d)
}

func (j *job) start(w *world) {
	w.log.Info().Str("job", j.name).Str("run", j.run).Interface("declaration", j.declaration).Msg("START")
	w.jobs = append(w.jobs, j)
	if j.declaration.MaxRecordBytes > 300 {
		w.socketBytes = max(w.socketBytes, 20_000)
	}
	for i := range j.declaration.Consumers {
		if j.slots = append(j.slots, &slot{watermark: math.MinInt64}); j.group == nil {
			j.addConsumer(w, i, j.startTime(w))
		}
	}
	for i := range max(j.declaration.Producers, 1) {
		if p := j.addProducer(w, i, false, w.anyDaemon(), j.startTime(w)); j.upstream != nil {
			p.upstream, j.upstream.slots[i].downstream = j.upstream.slots[i], p
		}
	}
}

func (j *job) startTime(w *world) time.Time {
	if j.startSpread > 0 && w.chance(3) {
		return w.now.Add(w.upTo(j.startSpread))
	}
	return w.soon()
}

// minimumBytes asks a daemon what it claims for the job.
func (j *job) minimumBytes(w *world) int {
	pool, err := memseg.NewPool(64 << 20)
	w.check(err)
	defer pool.Close()
	hub := exchange.NewHub(&exchange.Shared{Pool: pool, MaxExchanges: 1})
	producers := j.routing.Producers
	if producers == 0 {
		producers = maxProducers
	}
	for i := range producers + j.routing.Consumers {
		hello := (&process{job: j, index: i}).hello(w)
		if hello.Declaration = j.declaration; i >= producers {
			hello.Consumer, hello.Position.Index = true, i-producers
		}
		hub.Attach(w.now, &conn{}, hello, j.layerBytes)
	}
	return pool.Stats().Total - pool.Stats().Free()
}

func (j *job) running() bool {
	if j.group != nil {
		return slices.ContainsFunc(j.producers, (*producer).running) || j.group.running()
	}
	return slices.ContainsFunc(j.producers, (*producer).running) ||
		j.routing.Producers > 0 && slices.ContainsFunc(j.slots, func(s *slot) bool { return s.current.running() })
}

// endIsKnown reports whether a daemon that saw the job finish or fail is still up, and has
// answered c unless that is nil.
func (j *job) endIsKnown(w *world, c *consumer) bool {
	return slices.ContainsFunc(w.daemons, func(d *daemon) bool {
		return d.hub != nil && slices.Contains(j.endSeenBy, d.hub) && (c == nil || c.links[d.index].answeredBy == d.hub)
	})
}

// hadLateClients reports whether a client started after the job had ended. It began a run
// of its own, for all that anybody can tell, and nobody saw that one end.
func (j *job) hadLateClients() bool {
	return slices.ContainsFunc(j.producers, func(p *producer) bool { return !p.startAt.Before(j.endedAt) }) ||
		slices.ContainsFunc(j.consumers, func(c *consumer) bool { return !c.startAt.Before(j.endedAt) })
}

// wasToldToUseAnID reports whether a client of the job was refused in one of the documented
// ways in which a rerun can be: it came seconds before the evidence, or would have inherited.
func (j *job) wasToldToUseAnID() bool {
	told := func(p *process) bool {
		text := fmt.Sprint(p.err)
		return strings.Contains(text, "taken for a late one") || strings.Contains(text, "--fresh") || j.startSpread > history.Doubt && errors.Is(p.err, frame.CodeConflict)
	}
	return slices.ContainsFunc(j.producers, func(p *producer) bool { return told(&p.process) }) ||
		slices.ContainsFunc(j.consumers, func(c *consumer) bool { return told(&c.process) })
}

// neverFitted reports whether the job, or a consumer's codec, was refused lent memory that it had never had.
func (j *job) neverFitted() bool {
	refused := func(p *process) bool {
		return !p.links[0].Welcomed() && strings.Contains(fmt.Sprint(p.links[0].LastErr()), "give back what they have borrowed")
	}
	if slices.ContainsFunc(j.producers, func(p *producer) bool { return p.links[0].Welcomed() }) {
		return j.layerBytes > 0 && slices.ContainsFunc(j.consumers, func(c *consumer) bool { return refused(&c.process) })
	}
	return slices.ContainsFunc(j.producers, func(p *producer) bool { return refused(&p.process) })
}

// judge checks how the job ended, and reports whether that was in one of the documented
// ways that are not success.
func (j *job) judge(w *world, excused bool) bool {
	killedLate := slices.ContainsFunc(j.slots, func(s *slot) bool { return s.killedLate })
	// An End is forgotten if its consumer and the daemons that knew of it are all gone.
	excused = excused || w.daemonLost && (killedLate || j.lingeredOut)
	// Nobody can replay what a killed producer borrowed room for, so that room is not taken back for a newcomer.
	excused = excused || slices.ContainsFunc(w.producers, func(p *producer) bool { return p.dead }) && j.neverFitted()
	problem := j.problem()
	if problem != nil && !excused {
		w.check(problem)
	}
	return problem != nil || j.doomed || slices.ContainsFunc(j.slots, func(s *slot) bool { return s.downstream != nil && s.current.running() })
}

func (j *job) producerProblem() error {
	for _, p := range j.producers {
		if !p.dead && !p.finished && !j.doomed {
			return fmt.Errorf("%v did not finish: %s; waiting for %q", p, fmt.Sprint(p.err), p.core.WaitingFor())
		}
	}
	return nil
}

func (j *job) problem() error {
	if err := j.producerProblem(); err != nil {
		return err
	}
	for _, s := range j.slots {
		c := s.current
		witness := slices.ContainsFunc(c.inputs(), func(p *producer) bool { return p.dead && !p.replacement && !p.ended && c.next[p.ordinal] > 0 })
		switch {
		case j.routing.Producers == 0 && c.err == nil:
		case j.doomed && witness && c.err == nil:
			return fmt.Errorf("%v read from a producer that died, and has not failed", c)
		case j.doomed || c.finished:
		case s.killedLate && c.nothingLeft() && (c.err == nil || errors.Is(c.err, session.ErrUnavailable) || errors.Is(c.err, frame.CodeProducerLost) || errors.Is(c.err, frame.CodeConsumerLost) || errors.Is(c.err, frame.CodeAlreadyFinished)):
			// Its predecessor finished the run, so it is told that, or waits for the name's next one.
		default:
			return fmt.Errorf("%v did not finish: %s; waiting for %q", c, fmt.Sprint(c.err), c.core.WaitingFor())
		}
	}
	return nil
}
