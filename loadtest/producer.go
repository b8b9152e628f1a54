package main

import (
	"context"
	"math"
	"sync/atomic"
	"time"

	"github.com/shuffled-dev/shuffled/client"
	"github.com/shuffled-dev/shuffled/loadtest/internal/pace"
	"github.com/shuffled-dev/shuffled/loadtest/internal/workload"
)

// producer sends one stream. It works in stretches that end at the next sample or event,
// so that nothing but the record itself costs anything per record.
type producer struct {
	load   *load
	name   string
	client *client.Producer
	calls  sendFunc
	source *workload.Source
	tag    uint64
	timer  *pace.Timer // if paced
	sent   uint64
	posted atomic.Uint64 // sent, as of the last stretch
}

func (p *producer) run(ctx context.Context) (err error) {
	o := p.load.o
	if o.Rate > 0 {
		if p.timer, err = pace.NewTimer(); err != nil {
			return err
		}
		defer p.timer.Close()
	}
	for more := !o.Idle; more && err == nil; {
		more, err = p.step(ctx)
	}
	if err != nil {
		return err
	}
	if chaos := p.load.chaos; chaos != nil {
		chaos.closing.Store(true)
	}
	return p.client.Close(ctx)
}

// step sends a stretch or waits until it may, and reports whether any is left.
func (p *producer) step(ctx context.Context) (more bool, err error) {
	l := p.load
	elapsed := time.Since(l.start)
	end, held := p.goal(elapsed), false
	if l.chaos != nil {
		end, held = l.chaos.limit(end)
	}
	if p.sent >= end {
		if held {
			return true, sleep(ctx, pollInterval)
		}
		return false, nil
	}
	if p.timer != nil {
		due := l.latencies.schedule.Count(p.tag, elapsed)
		if due <= p.sent {
			// The timer knows nothing of ctx, so it sleeps in short turns.
			err := p.timer.Sleep(min(l.latencies.schedule.Due(p.tag, p.sent)-elapsed, meterInterval))
			return true, firstError(ctx, err)
		}
		end = min(end, due)
	}
	return true, firstError(ctx, p.send(ctx, end))
}

// goal returns the number of records to stop at, as far as is known now. A paced
// producer that has fallen behind still sends all that was due.
func (p *producer) goal(elapsed time.Duration) uint64 {
	switch o := p.load.o; {
	case o.Records > 0:
		return o.quota(int(p.tag))
	case o.Rate > 0:
		return p.load.latencies.schedule.Count(p.tag, o.Duration)
	case elapsed < o.Duration:
		return math.MaxUint64
	}
	return 0
}

// send sends one stretch, up to end at most, and the events that follow it.
func (p *producer) send(ctx context.Context, end uint64) error {
	o, latencies := p.load.o, p.load.latencies
	if latencies.sample.Has(p.sent) {
		latencies.sending(p.tag, p.sent)
	}
	end = min(end, latencies.sample.Next(p.sent+1), nextMultiple(p.sent, o.Watermarks), nextMultiple(p.sent, o.Barriers))
	for p.sent < end {
		n, err := p.calls(ctx, p.source.Batch(p.sent, end))
		if p.sent += uint64(n); err != nil {
			return err
		}
	}
	p.posted.Store(p.sent)
	if o.Watermarks > 0 && p.sent%o.Watermarks == 0 {
		if err := p.client.Watermark(ctx, int64(p.sent-1)); err != nil {
			return err
		}
	}
	if o.Barriers > 0 && p.sent%o.Barriers == 0 {
		return p.client.Barrier(ctx, p.sent/o.Barriers)
	}
	return nil
}

// nextMultiple returns the first multiple of every above n, and for 0 one never reached.
func nextMultiple(n, every uint64) uint64 {
	if every == 0 {
		return math.MaxUint64
	}
	return n - n%every + every
}

func firstError(ctx context.Context, err error) error {
	if err != nil {
		return err
	}
	return ctx.Err()
}
