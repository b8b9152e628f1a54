package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/shuffled-dev/shuffled/internal/testkit/process"
)

const (
	exchangeName = "nightly"
	// inputPieces is how many writes a producer's input comes in, so that faults fall between them.
	inputPieces = 4
	// maxRecordBytes is the jobs' --max-record. The bad line is one that is longer.
	maxRecordBytes = 4096
)

// job is one execution of a plan.
type job struct {
	plan
	lane    *lane
	name    string
	began   time.Time
	sends   []*slot
	recvs   []*slot
	verdict verdict
	reached [milestones]chan struct{}

	mu                   sync.Mutex
	history              []string
	injected             []faultKind
	inputEnded           bool        // some producer has had the end of its input
	lateKills            []faultKind // kills that were not over before that
	faultsFrom, faultsTo time.Time   // the start of the first fault, and the end of the last
}

// slot is a producer's or consumer's index, and the processes that have held it.
type slot struct {
	busy sync.Mutex // held by a fault that stops or replaces the process

	mu      sync.Mutex
	clients []*client
}

type client struct {
	*process.Process
	gaveUp bool // the soak stopped waiting for it, and killed it
}

func newJob(l *lane, name string, p plan) *job {
	slots := func(n int) (all []*slot) {
		for range n {
			all = append(all, &slot{})
		}
		return all
	}
	j := &job{plan: p, lane: l, name: name, sends: slots(len(p.producers)), recvs: slots(len(p.consumers))}
	for m := range j.reached {
		j.reached[m] = make(chan struct{})
	}
	return j
}

// reach marks a milestone, and with it those that the job has skipped.
func (j *job) reach(last milestone) {
	j.mu.Lock()
	defer j.mu.Unlock()
	for _, reached := range j.reached[:last+1] {
		select {
		case <-reached:
		default:
			close(reached)
		}
	}
}

// await gives up after a while, since a job with no records or with a hang may never get there.
func (j *job) await(ctx context.Context, m milestone) {
	select {
	case <-j.reached[m]:
	case <-time.After(2 * j.lane.Timeout):
	case <-ctx.Done():
	}
}

func (s *slot) all() []*client {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.clients)
}

// current is nil before the first process has started.
func (s *slot) current() *client {
	if all := s.all(); len(all) > 0 {
		return all[len(all)-1]
	}
	return nil
}

func (s *slot) running() bool { c := s.current(); return c != nil && !c.Exited() }

func (j *job) note(format string, args ...any) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.history = append(j.history, fmt.Sprintf("%6d ms  ", time.Since(j.began).Milliseconds())+fmt.Sprintf(format, args...))
}

// run returns when every client has exited and every fault is over. An error is the
// soak's own, and no verdict on the job.
func (j *job) run(ctx context.Context) error {
	j.began = time.Now()
	j.reach(jobStart)
	steps, running := errgroup.WithContext(ctx) // processes get ctx, since a restarted daemon outlives the job
	at := func(from milestone, delay time.Duration, step func() error) {
		steps.Go(func() error {
			j.await(running, from)
			if !process.Sleep(running, delay) {
				return nil
			}
			return step()
		})
	}
	for i, p := range j.producers {
		if j.ending != abandoned || i == j.victim {
			at(jobStart, p.start, func() error { return j.produce(ctx, i) })
		}
	}
	for i, start := range j.consumers {
		if j.ending != abandoned {
			at(jobStart, start, func() error { return j.startRecv(ctx, i) })
		}
	}
	for _, f := range j.faults {
		at(f.from, f.at, func() error { return j.inject(ctx, f) })
	}
	err := steps.Wait()
	j.awaitExits(ctx)
	return cmp.Or(ctx.Err(), err)
}

func (j *job) start(ctx context.Context, s *slot, command string, index int, args ...string) error {
	args = append([]string{command, "--index", strconv.Itoa(index), "--exchange", exchangeName,
		"--grace", j.lane.Grace.String(), "--timeout", j.lane.Timeout.String(), "--label", fmt.Sprintf("%s-%s%d", j.name, command, index)}, args...)
	if j.lane.RunIDs {
		args = append(args, "--run", j.name)
	}
	p, err := process.Start(ctx, j.lane.Binary, args...)
	if err != nil {
		return err
	}
	j.note("%s %d starts", command, index)
	go func() {
		select {
		case <-p.Stdout.Begun():
			j.reach(firstOutput)
		case <-p.Done():
		}
		code := p.ExitCode()
		if j.note("%s %d exits with %d", command, index, code); code >= 0 {
			j.reach(firstExit)
		}
	}()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.clients = append(s.clients, &client{Process: p})
	return nil
}

func (j *job) startRecv(ctx context.Context, index int) error {
	var addrs []string
	for _, d := range j.lane.daemons {
		addrs = append(addrs, d.Proxy.Addr())
	}
	return j.start(ctx, j.recvs[index], "recv", index, "--addr", strings.Join(addrs, ","))
}

// produce starts a producer and gives it its input, and the end that the plan has for it.
func (j *job) produce(ctx context.Context, index int) error {
	p := j.producers[index]
	if err := j.start(ctx, j.sends[index], "send", index, "--addr", j.lane.daemons[p.daemon].Proxy.Addr(), "--key", "field:1",
		"--producers", strconv.Itoa(len(j.producers)), "--consumers", strconv.Itoa(len(j.consumers)), "--max-record", strconv.Itoa(maxRecordBytes)); err != nil {
		return err
	}
	// The whole input fits in the pipe and the producer's buffer, and a write fails only
	// if the producer has exited, which the verdict finds.
	send := j.sends[index].current()
	for piece := range inputPieces {
		var text strings.Builder
		for n := p.records * piece / inputPieces; n < p.records*(piece+1)/inputPieces; n++ {
			text.WriteString(record{j.name, index, n}.String() + "\n")
		}
		_, _ = io.WriteString(send.Stdin, text.String())
		if p.paced && text.Len() > 0 {
			j.await(ctx, firstOutput)
		}
		process.Sleep(ctx, p.pause)
	}
	defer j.reach(firstEnd)
	if j.ending == finishes || index != j.victim {
		j.mu.Lock()
		j.inputEnded = true
		j.mu.Unlock()
		j.note("send %d reaches the end of its input", index)
		_ = send.Stdin.Close()
		return nil
	}
	if j.ending != abandoned {
		process.Until(ctx, 2*j.lane.Grace, func() bool { return send.Exited() || j.readyToFail() })
	}
	j.note("send %d: %s", index, j.ending)
	if j.ending == badLine {
		_, _ = io.WriteString(send.Stdin, strings.Repeat("x", maxRecordBytes+1)+"\n")
	} else {
		send.Signal(syscall.SIGINT)
	}
	return nil
}

// readyToFail reports whether every client has joined the run. One that came after the
// failure could not be told from a client of the next job.
func (j *job) readyToFail() bool {
	for producer, send := range j.sends {
		if j.othersFirst && producer != j.victim && send.running() {
			return false
		}
		mark := fmt.Sprintf(" %s %d ", j.name, producer)
		for _, recv := range j.recvs {
			if !slices.ContainsFunc(recv.all(), func(c *client) bool { return strings.Contains(c.Stdout.String(), mark) }) {
				return false
			}
		}
	}
	return true
}

// awaitExits waits for the clients, and kills those that would wait for ever.
func (j *job) awaitExits(ctx context.Context) {
	slots := slices.Concat(j.sends, j.recvs)
	// Without run ids, a replacement that has been given nothing may be waiting for the next run.
	expected := func(s *slot) bool {
		return s.running() && (j.lane.RunIDs || len(s.all()) == 1 || s.current().Stdout.String() != "")
	}
	// A fault can take one grace to become an error, and a client another to give up on its daemon.
	process.Until(ctx, 2*j.lane.Grace+3*j.lane.Timeout, func() bool { return !slices.ContainsFunc(slots, expected) })
	process.Until(ctx, 2*j.lane.Timeout, func() bool { return !slices.ContainsFunc(slots, (*slot).running) })
	for _, s := range slots {
		if c := s.current(); s.running() {
			c.gaveUp = true
			c.Kill()
		}
	}
}

func (j *job) describe(out io.Writer) {
	j.mu.Lock()
	defer j.mu.Unlock()
	fmt.Fprintf(out, "  %s (after a gap of %v; %s): %s\n", j.name, j.gap.Round(time.Millisecond), j.ending, j.verdict.outcome)
	for i, p := range j.producers {
		fmt.Fprintf(out, "    send %d has %d records, for daemon %d\n", i, p.records, p.daemon)
	}
	fmt.Fprintf(out, "    %s\n", strings.Join(j.history, "\n    "))
	for _, s := range slices.Concat(j.sends, j.recvs) {
		for _, c := range s.all() {
			fmt.Fprintf(out, "    (%d lines out) %v\n", len(c.Stdout.Lines()), c.Process)
		}
	}
}

// evidence gathers what the verdict rests on, after run.
func (j *job) evidence() evidence {
	exits := func(s *slot) (all []exit) {
		for _, c := range s.all() {
			all = append(all, exit{code: c.ExitCode(), gaveUp: c.gaveUp, lines: c.Stdout.Lines(), stderr: c.Stderr.String()})
		}
		return all
	}
	e := evidence{plan: j.plan, name: j.name, runIDs: j.lane.RunIDs, injected: j.injected, lateKills: j.lateKills}
	e.overran = j.faultsTo.Sub(j.faultsFrom)+j.lane.stalls.since(j.began) > j.lane.Grace-2*j.lane.Timeout
	for _, s := range j.sends {
		e.sends = append(e.sends, exits(s))
	}
	for _, s := range j.recvs {
		e.recvs = append(e.recvs, exits(s))
	}
	for i, d := range j.lane.daemons {
		if d.Exited() {
			e.crashed = append(e.crashed, i)
		}
	}
	return e
}
