package main

import (
	"math/rand/v2"
	"time"
)

// ending is how a job is meant to end. In all but the first, producer plan.victim fails.
type ending string

const (
	finishes    ending = "finishes"
	badLine     ending = "a producer reads a bad line"
	interrupted ending = "a producer gets Ctrl-C"
	abandoned   ending = "a producer gets Ctrl-C, and no other client starts"
)

type faultKind string

const (
	killDaemon   faultKind = "daemon killed and restarted"
	stopDaemon   faultKind = "daemon stopped and continued"
	cutLinks     faultKind = "all links to a daemon cut"
	cutMidStream faultKind = "one link cut within its next bytes"
	stopProducer faultKind = "producer stopped and continued"
	stopConsumer faultKind = "consumer stopped and continued"
	killConsumer faultKind = "consumer killed and replaced"
)

var faultKinds = []faultKind{killDaemon, killDaemon, stopDaemon, cutLinks, cutMidStream, stopProducer, stopConsumer, killConsumer, killConsumer}

// milestone is a point in a job. Faults count from one, so that they meet the same phases
// on a fast machine and on a slow one.
type milestone int

const (
	jobStart    milestone = iota
	firstOutput           // a consumer has printed a record
	firstEnd              // a producer has had the end of its input, or its failure
	firstExit             // a client has exited
	milestones
)

// plan is all the random choices of one job.
type plan struct {
	producers []producerPlan
	consumers []time.Duration // when each starts
	faults    []fault
	gap       time.Duration // since the job before, long enough at times for daemons to forget that one

	ending      ending
	victim      int
	othersFirst bool // the victim fails only after the other producers have exited
}

type producerPlan struct {
	daemon  int
	records int
	start   time.Duration
	paced   bool          // its input goes on only once a consumer has printed a record
	pause   time.Duration // after each of the pieces in which it gets its input
}

type fault struct {
	kind       faultKind
	from       milestone
	at, length time.Duration
	target     int // taken modulo the number of candidates
}

func newPlan(r *rand.Rand, daemons int, timeout time.Duration) plan {
	upTo := func(d time.Duration) time.Duration { return time.Duration(r.Int64N(int64(d))) }
	start := func() time.Duration { return time.Duration(r.IntN(2)) * upTo(200*time.Millisecond) }

	p := plan{ending: finishes, producers: make([]producerPlan, 1+r.IntN(3)), consumers: make([]time.Duration, 1+r.IntN(3))}
	p.victim, p.othersFirst = r.IntN(len(p.producers)), r.IntN(2) == 0
	switch n := r.IntN(100); {
	case n < 8:
		p.ending = badLine
	case n < 16:
		p.ending = interrupted
	case n < 18:
		p.ending = abandoned
	}
	switch n := r.IntN(100); {
	case n < 1:
		p.gap = 10*time.Second + upTo(3*time.Second)
	case n < 6:
		p.gap = upTo(2 * timeout)
	}
	used := r.Perm(daemons)[:1+r.IntN(daemons)] // the others are spare
	for i := range p.producers {
		records := []int{0, 1, r.IntN(100), r.IntN(2000), r.IntN(2000)}[r.IntN(5)]
		if p.ending != finishes {
			records += keys // so that every consumer shows that it has met this producer
		}
		p.producers[i] = producerPlan{daemon: used[r.IntN(len(used))], records: records, start: start(), paced: r.IntN(2) == 0, pause: upTo(80 * time.Millisecond)}
	}
	for i := range p.consumers {
		p.consumers[i] = start()
	}
	if p.ending == abandoned {
		return p
	}
	for i := range r.IntN(4) {
		f := fault{kind: faultKinds[r.IntN(len(faultKinds))], at: upTo(400 * time.Millisecond), length: upTo(200 * time.Millisecond), target: r.IntN(1 << 20)}
		switch f.from = []milestone{jobStart, firstOutput, firstOutput, firstEnd, firstExit}[r.IntN(5)]; f.from {
		case firstOutput:
			f.at /= 4
		case firstEnd, firstExit: // the last confirmations take a few round trips
			f.at /= 200
		}
		if i == 0 && r.IntN(5) == 0 { // one fault may outlast the timeout; several could outlast the grace
			f.length = timeout + upTo(timeout/2)
		}
		p.faults = append(p.faults, f)
	}
	return p
}
