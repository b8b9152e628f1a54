package harness

import (
	"context"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
)

// drainLimit is how long records may still be on their way when the producers have ended.
const drainLimit = 10 * time.Second

// Options are the flags that every Go harness has.
type Options struct {
	Server   string        `required:"" help:"Path of the server's program."`
	Size     int           `required:"" help:"Record size in bytes, key included."`
	Duration time.Duration `required:"" help:"Length of the measurement."`
	Warmup   time.Duration `help:"Unmeasured load before the measurement."`
	Rate     int           `help:"Records/s from all producers together; 0 is unpaced."`
}

// Paced reports whether records are sent on a schedule.
func (o *Options) Paced() bool { return o.Rate > 0 }

// due returns the intended send time of a record under paced load, counted from the start.
func (o *Options) due(sequence uint64) time.Duration {
	return time.Duration(sequence) * (time.Second / time.Duration(o.Rate))
}

// A Producer is one contender's way to send. It is called from one goroutine.
type Producer interface {
	// Send sends that many records, numbered from sequence in steps of Tasks.
	Send(ctx context.Context, sequence uint64, records int) error
	// Close sends what is left.
	Close(ctx context.Context) error
}

// A Load paces the producers of one run, and measures what its consumers tally.
type Load struct {
	Options
	Keys    Keys
	Tallies [Tasks]*Tally
	start   time.Time
}

// NewLoad returns a load that has yet to start.
func NewLoad(o Options, keys Keys) *Load {
	l := &Load{Options: o, Keys: keys}
	for i := range l.Tallies {
		t := &Tally{load: l, keys: keys, noteMask: recordsPerNote - 1}
		if o.Paced() {
			t.noteMask, t.latencies = 0, make([]time.Duration, 0, int(float64(o.Rate)*o.Duration.Seconds()))
		}
		l.Tallies[i] = t
	}
	return l
}

// Run drives the producers through the warm-up and the measurement. Unpaced, each call
// of Send is for stretch records.
func (l *Load) Run(ctx context.Context, producers [Tasks]Producer, stretch int) (Result, error) {
	l.start = time.Now()
	var producing errgroup.Group
	var sent [Tasks]int64
	for i, p := range producers {
		producing.Go(func() (err error) {
			sent[i], err = l.produce(ctx, p, uint64(i), stretch)
			return err
		})
	}
	time.Sleep(l.Warmup)
	from, before := time.Now(), l.received()
	time.Sleep(time.Until(l.start.Add(l.Warmup + l.Duration)))
	elapsed, records := time.Since(from), l.received()-before
	if err := producing.Wait(); err != nil {
		return Result{}, err
	}
	var total int64
	for _, n := range sent {
		total += n
	}
	for deadline := time.Now().Add(drainLimit); l.received() < total && time.Now().Before(deadline); {
		time.Sleep(5 * time.Millisecond)
	}
	result := l.audit(total)
	result.Records = records
	result.RecordsPerSec = float64(records) / elapsed.Seconds()
	result.BytesPerSec = result.RecordsPerSec * float64(l.Size)
	return result, nil
}

func (l *Load) produce(ctx context.Context, p Producer, sequence uint64, stretch int) (sent int64, err error) {
	end := l.Warmup + l.Duration
	more := func() bool { return time.Since(l.start) < end }
	next := func() (int, error) { return stretch, nil }
	if l.Paced() {
		ticks, err := newTicker(l.start.Add(l.due(sequence)), l.due(Tasks))
		if err != nil {
			return 0, err
		}
		defer ticks.Close()
		more, next = func() bool { return l.due(sequence) < end }, ticks.wait
	}
	for more() {
		records, err := next()
		if err == nil {
			err = p.Send(ctx, sequence, records)
		}
		if err != nil {
			return sent, err
		}
		sent += int64(records)
		sequence += uint64(records) * Tasks
	}
	return sent, p.Close(ctx)
}

func (l *Load) received() (records int64) {
	for _, t := range l.Tallies {
		records += t.published.Load()
	}
	return records
}

// audit returns the faults and latencies that the consumers saw.
func (l *Load) audit(sent int64) Result {
	surplus := l.received() - sent
	result := Result{Lost: max(0, -surplus), Duplicated: max(0, surplus)}
	var latencies []time.Duration
	for _, t := range l.Tallies {
		result.Reordered += t.reordered
		result.Corrupted += t.corrupted
		latencies = append(latencies, t.latencies...)
	}
	if len(latencies) > 0 {
		slices.Sort(latencies)
		result.LatencyP50Micros = float64(latencies[len(latencies)/2]) / 1e3
		result.LatencyP99Micros = float64(latencies[len(latencies)*99/100]) / 1e3
	}
	return result
}
