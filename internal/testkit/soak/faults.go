package main

import (
	"context"
	"syscall"
	"time"

	"github.com/shuffled-dev/shuffled/internal/testkit/faultproxy"
	"github.com/shuffled-dev/shuffled/internal/testkit/process"
)

// inject causes a fault and returns when it is over. One whose target has gone is left out.
func (j *job) inject(ctx context.Context, f fault) error {
	switch f.kind {
	case stopProducer:
		return j.hitClient(ctx, f, j.sends)
	case stopConsumer, killConsumer:
		return j.hitClient(ctx, f, j.recvs)
	default:
		return j.hitDaemon(ctx, f)
	}
}

func (j *job) hitDaemon(ctx context.Context, f fault) error {
	index := f.target % len(j.lane.daemons)
	d := j.lane.daemons[index]
	if f.kind == cutLinks || f.kind == cutMidStream {
		process.Until(ctx, j.lane.Timeout/4, func() bool { return len(d.Proxy.Links()) > 0 })
	}
	d.busy.Lock()
	defer d.busy.Unlock()
	links := d.Proxy.Links()
	if d.Exited() || len(links) == 0 && (f.kind == cutLinks || f.kind == cutMidStream) {
		return nil
	}
	defer j.record(f, index)()
	switch f.kind {
	case killDaemon:
		return d.Restart(ctx, j.lane.Binary, f.length)
	case stopDaemon:
		pause(ctx, d.Process, f.length)
	case cutLinks:
		d.Proxy.CutAll()
	case cutMidStream:
		choice := f.target / len(j.lane.daemons)
		links[choice/2%len(links)].CutAfter(faultproxy.Direction(choice%2), choice%199)
	}
	return nil
}

func (j *job) hitClient(ctx context.Context, f fault, slots []*slot) error {
	index := f.target % len(slots)
	s := slots[index]
	process.Until(ctx, j.lane.Grace, func() bool { return s.current() != nil })
	s.busy.Lock()
	defer s.busy.Unlock()
	if !s.running() {
		return nil
	}
	defer j.record(f, index)()
	c := s.current()
	if f.kind != killConsumer {
		pause(ctx, c.Process, f.length)
		return nil
	}
	c.Kill()
	if c.ExitCode() >= 0 { // it exited just before
		return nil
	}
	process.Sleep(ctx, f.length)
	return j.startRecv(ctx, index)
}

func pause(ctx context.Context, p *process.Process, length time.Duration) {
	p.Signal(syscall.SIGSTOP)
	process.Sleep(ctx, length)
	p.Signal(syscall.SIGCONT)
}

// record notes that a fault begins, and returns the function to call when it is over.
func (j *job) record(f fault, index int) (over func()) {
	j.note("%s (%d): begins", f.kind, index)
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.faultsFrom.IsZero() {
		j.faultsFrom = time.Now()
	}
	return func() {
		j.note("%s (%d): over", f.kind, index)
		j.mu.Lock()
		defer j.mu.Unlock()
		j.injected, j.faultsTo = append(j.injected, f.kind), time.Now()
		if j.inputEnded && (f.kind == killDaemon || f.kind == killConsumer) {
			j.lateKills = append(j.lateKills, f.kind)
		}
	}
}
