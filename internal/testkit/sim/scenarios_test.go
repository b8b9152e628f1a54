package sim

import (
	"fmt"
	"slices"
	"time"

	"github.com/shuffled-dev/shuffled/frame"
)

// scenario builds a world and plays it. It reports whether a job ended in one of the
// documented ways that are not success.
type scenario struct {
	name   string
	weight int
	play   func(*world) (excused bool)
}

var scenarios = []scenario{
	{"mixed", 6, mixed},
	{"reruns", 6, reruns},
	{"endings", 3, endings},
	{"pressure", 1, pressure},
	{"dead-borrowers", 1, deadBorrowers},
	{"short-links", 1, shortLinks},
	{"frozen", 2, frozenClock},
	{"groups", 4, groups},
	{"handovers", 4, handovers},
	{"timeless-groups", 1, timelessGroups},
	{"checkpoints", 1, checkpoints},
}

func (w *world) judgeAll() (excused bool) {
	for _, j := range w.jobs {
		excused = j.judge(w, excused && j.upstream != nil) || excused // one that an excused job feeds may be stuck too
	}
	return excused
}

// startJobs starts a few, some of them in a pipeline, on pools that often just admit them.
func (w *world) startJobs() {
	poolBytes := pick(w, 0, 0, 100<<10, 4<<20)
	var last *job
	for i := range pick(w, 1, 1, 1, 2, 3) {
		if last != nil && (last.routing.Producers == 0 || len(last.slots) > maxProducers || w.chance(2)) {
			last = nil
		}
		last = w.newJob(fmt.Sprint("job", i), last)
		poolBytes += last.minimumBytes(w)
		last.start(w)
	}
	w.givePools(2 * poolBytes)
}

// mixed puts any kind of job through any kind of fault.
func mixed(w *world) bool {
	w.addDaemons(pick(w, 1, 1, 2, 3))
	w.startJobs()
	w.mixFaults(allFaults...)
	w.play()
	return w.judgeAll()
}

// shortJob is a counted one that is mostly beginning and end.
func (w *world) shortJob() *job {
	j := w.newJob("job", nil)
	d := j.declaration
	d.Producers, d.Consumers, d.MaxRecordBytes = 1+w.IntN(3), 1+w.IntN(3), 100
	j.declare(d)
	j.records, j.bigEvery, j.events = 4, 1<<30, w.chance(6)
	return j
}

// endings aims faults at the last steps of a job.
func endings(w *world) bool {
	w.addDaemons(pick(w, 1, 2, 2, 3))
	w.givePools(2 << 20)
	w.shortJob().start(w)
	w.faults = []func(*world){killConsumer}
	w.mixFaults(cutLink, stallLink, halfOpenLink, killDaemon, supersedeConsumer)
	w.play()
	return w.judgeAll()
}

// reruns plays jobs back to back under one name. Each starts when the clients of the last
// have exited, which may be long before every daemon knows.
func reruns(w *world) (excused bool) {
	w.addDaemons(pick(w, 1, 2, 3, 3))
	w.givePools(4 << 20)
	w.mixFaults(cutLink, cutLink, stallLink, stallDaemon, halfOpenLink, killDaemon, killConsumer, abortProducer, abortConsumer, cancelRun)
	withIDs := w.chance(4)
	var earlier []*job
	for i := range 2 + w.IntN(2) {
		j := w.shortJob()
		if i > 0 && !w.chance(4) {
			j.declare(earlier[i-1].declaration)
		}
		if j.run, j.released, j.fresh = "", false, w.chance(8); withIDs {
			j.run = fmt.Sprint(i)
		}
		j.startSpread = pick(w, 0, 0, 0, time.Second/2, 4*time.Second)
		w.jobs, w.daemonLost = nil, false
		j.start(w)
		w.play()
		// Without a run id, what is left of a job whose end no daemon knows may pass for this one.
		undecidable := !withIDs && slices.ContainsFunc(earlier, func(e *job) bool { return !e.endIsKnown(w, nil) || e.hadLateClients() })
		undecidable = undecidable || (!withIDs && i > 0 || j.fresh && len(w.faults) > 0) && j.wasToldToUseAnID()
		excused = j.judge(w, undecidable) && !j.doomed || excused
		w.endClients()
		w.wait(pick(w, 0, 0, 0, 50*time.Millisecond, time.Second, 11*time.Second))
		earlier = append(earlier, j)
	}
	return excused
}

// startHungryJobs starts some that borrow all they can, on a pool that is just large enough for them.
func (w *world) startHungryJobs(leastProducers int) {
	w.addDaemons(1)
	poolBytes := 0
	for i := range 2 + w.IntN(3) {
		j := w.newJob(fmt.Sprint("job", i), nil)
		d := j.declaration
		d.Producers, d.Consumers, d.MaxRecordBytes, d.Unbounded = max(leastProducers, w.IntN(3)), 1+w.IntN(2), 30_000, true
		j.declare(d)
		j.records, j.bigEvery, j.burst, j.events = 24, 1, 50, j.events && j.routing.Producers > 0
		j.layerBytes, j.startSpread = pick(w, 0, 0, 200<<10), pick(w, 0, time.Second)
		poolBytes += j.minimumBytes(w)
		j.start(w)
	}
	w.socketBytes = 200_000
	w.givePools(poolBytes)
}

// pressure restarts a daemon whose pool is full. Whoever returns first would borrow the room that
// the others need.
func pressure(w *world) bool {
	w.startHungryJobs(0)
	for _, j := range w.jobs {
		if w.chance(2) {
			j.slots[0].current.pause(w, pick(w, timeout, timeout, timeout, 3*grace))
		}
	}
	w.faults = []func(*world){killDaemon}
	w.mixFaults(killProducer, cutLink)
	w.play()
	return w.judgeAll()
}

// deadBorrowers kills the producers that are first back at a restarted daemon, before the others
// can have asked for their room. Nobody confirms anything for longer than the grace.
func deadBorrowers(w *world) bool {
	w.startHungryJobs(1)
	for _, j := range w.jobs {
		for _, c := range j.consumers {
			c.pause(w, 3*grace)
		}
	}
	w.wait(3 * time.Second) // until all have been admitted
	d := w.daemons[0]
	d.kill(w)
	w.wait(d.startAt.Sub(w.now) + w.upTo(timeout/2))
	for _, p := range slices.Clone(w.producers) {
		if d.hub != nil && p.links[0].answeredBy == d.hub {
			p.crash(w)
		}
	}
	w.play()
	return w.judgeAll()
}

// shortLinks cuts each consumer's every connection soon after it could have carried one batch.
func shortLinks(w *world) bool {
	w.addDaemons(pick(w, 1, 1, 2))
	w.givePools(8 << 20)
	j := w.newJob("job", nil)
	d := j.declaration
	d.Producers, d.Consumers, d.MaxRecordBytes, d.Unbounded = 1+w.IntN(2), 1+w.IntN(2), 20_000, true
	j.declare(d)
	j.records, j.bigEvery, j.burst, j.startSpread = 40, 1, 50, time.Second/2
	j.events, j.bufferBytes = j.events && w.chance(4), pick(w, 0, 2<<20, 2<<20)
	j.start(w)
	w.socketBytes, w.linkBytes = 200_000, frame.MaxBatchBytes+2000+w.IntN(50_000)
	w.play()
	return w.judgeAll()
}

// frozenClock stops time, so that no timer can stand in for a missing wake-up.
func frozenClock(w *world) bool {
	w.frozen = true
	w.addDaemons(pick(w, 1, 1, 2, 3))
	w.startJobs()
	for !w.settled() && w.quiet < 30 {
		w.round()
	}
	return w.judgeAll()
}
