package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/schollz/progressbar/v3"
	"golang.org/x/term"

	"github.com/shuffled-dev/shuffled/loadtest/internal/child"
	"github.com/shuffled-dev/shuffled/loadtest/internal/report"
)

const meterInterval = 100 * time.Millisecond

// meter measures a load from outside: its length, its progress and the CPU that it takes.
type meter struct {
	o       *options
	cluster *cluster
	// arrived counts records, and expected is its final value under --records.
	arrived  func() uint64
	expected uint64
	// stuck is called when nothing has arrived for too long.
	stuck func(error)

	start           time.Time
	daemons, client child.Usage // at the start
	stopProfile     func() error
}

// begin starts the clock.
func (m *meter) begin() (err error) {
	if m.daemons, err = m.cluster.usage(); err != nil {
		return err
	}
	if m.client, err = child.OwnUsage(); err != nil {
		return err
	}
	m.stopProfile, err = child.Profile(m.o.profilePath("client"))
	m.start = time.Now()
	return err
}

// end enters the measurements in r, which must have its totals and its timeline.
func (m *meter) end(r *report.Result) error {
	r.Seed = m.o.Seed
	r.SetElapsed(r.Timeline[len(r.Timeline)-1].At)
	client, clientErr := child.OwnUsage()
	r.ClientCPUSec, r.ClientPeakRSSBytes = (client.CPU - m.client.CPU).Seconds(), client.PeakRSSBytes
	daemons, err := m.cluster.usage()
	if err == nil && len(m.cluster.daemons) > 0 {
		r.SetDaemon(daemons.CPU-m.daemons.CPU, daemons.PeakRSSBytes)
	}
	return errors.Join(clientErr, err, m.stopProfile())
}

// done returns the part of the load that is over, from 0 to 1.
func (m *meter) done() float64 {
	if m.expected > 0 {
		return float64(m.arrived()) / float64(m.expected)
	}
	return min(1, float64(time.Since(m.start))/float64(m.o.Duration))
}

// watch follows the load until wait returns. It returns the timeline, whose last point
// is the end, and wait's error.
func (m *meter) watch(wait func() error) ([]report.Point, error) {
	finished := make(chan error, 1)
	go func() { finished <- wait() }()
	bar := progressbar.NewOptions(1000, progressbar.OptionSetWriter(os.Stderr), progressbar.OptionSetVisibility(term.IsTerminal(int(os.Stderr.Fd()))),
		progressbar.OptionSetWidth(24), progressbar.OptionSetPredictTime(false), progressbar.OptionShowDescriptionAtLineEnd())
	defer bar.Clear() //nolint:errcheck // a lost progress line harms nothing
	ticker := time.NewTicker(meterInterval)
	defer ticker.Stop()
	timeline := []report.Point{{}}
	var moved report.Point
	for {
		select {
		case err := <-finished:
			return append(timeline, report.Point{At: time.Since(m.start), Records: m.arrived()}), err
		case <-ticker.C:
		}
		now, before := report.Point{At: time.Since(m.start), Records: m.arrived()}, timeline[max(0, len(timeline)-10)]
		timeline = append(timeline, now)
		if now.Records > moved.Records {
			moved = now
		} else if quiet := now.At - moved.At; quiet > m.o.Patience+m.o.plannedQuiet() {
			m.stuck(fmt.Errorf("nothing has arrived for %v (see --patience)", quiet.Round(meterInterval)))
		}
		rate := float64(now.Records-before.Records) / (now.At - before.At).Seconds()
		bar.Describe(fmt.Sprintf("%s records, %s a second", report.Short(float64(now.Records)), report.Short(rate)))
		_ = bar.Set(min(999, int(1000*m.done())))
	}
}

// plannedQuiet is how long the flags themselves may keep records from arriving.
func (o *options) plannedQuiet() time.Duration {
	if o.Idle {
		return o.Duration
	}
	return o.Freeze + o.BufferTimeout + 3*o.SlowPause // a batch holds under 300 records
}

// sleep waits for d, or until ctx ends.
func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}
