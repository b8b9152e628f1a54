// Soak runs jobs back to back under one exchange name, through real `shuffled send` and
// `shuffled recv` processes, while it kills, stops and cuts off daemons and clients.
//
// Every record names its job. The soak exits 0 only if no client reported a success that was
// not one, and every job whose faults docs/guarantees.md covers succeeded.
//
// A lane is a set of daemons and the sequence of jobs that use them. Lanes share nothing, and
// run side by side because a job mostly waits. A seed fixes each lane's jobs and faults, though
// not how the system schedules them.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"os/signal"
	"runtime"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/alecthomas/kong"
	"golang.org/x/sync/errgroup"
)

type options struct {
	Binary  string        `default:"bin/shuffled" help:"The shuffled program to test."`
	Jobs    int           `default:"2000" help:"Jobs in all."`
	Lanes   int           `default:"16" help:"Lanes to spread them over."`
	Lane    []int         `placeholder:"N" help:"Run only these lanes, to repeat a failure."`
	Daemons []int         `default:"1,3" help:"Daemons in a lane. Lanes take these numbers in turn."`
	RunIDs  bool          `name:"run-ids" help:"Give each job a run id of its own."`
	Seed    uint64        `help:"Seed for the jobs and their faults. The default is the time."`
	Grace   time.Duration `default:"6s" help:"The clients' --grace. Raise it on a busy machine."`
	Timeout time.Duration `default:"1s" help:"The clients' --timeout."`
	Reports int           `default:"5" help:"Broken jobs to describe in full. The rest get one line each."`
}

func (o *options) Validate() error {
	switch {
	case o.Jobs < 1 || o.Lanes < 1 || len(o.Daemons) == 0 || slices.Min(o.Daemons) < 1:
		return errors.New("--jobs, --lanes and --daemons must be at least 1")
	case slices.ContainsFunc(o.Lane, func(n int) bool { return n < 0 || n >= min(o.Lanes, o.Jobs) }):
		return fmt.Errorf("--lane is %v, and must be from 0 to %d", o.Lane, min(o.Lanes, o.Jobs)-1)
	case o.Timeout <= 0 || o.Grace < 5*o.Timeout:
		return fmt.Errorf("--grace is %v, and must be at least five times --timeout (%v) to cover the faults", o.Grace, o.Timeout)
	}
	return nil
}

func main() {
	o := options{Seed: uint64(time.Now().Unix())}
	parser := kong.Parse(&o, kong.Name("soak"), kong.Description("Rerun one exchange name under faults, and check every job's outcome."))
	// Starting a process holds a thread's processor until the child runs, and the proxies must not wait for that.
	runtime.GOMAXPROCS(runtime.GOMAXPROCS(0) + o.Lanes)
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	parser.FatalIfErrorf(soak(ctx, o, os.Stdout))
}

// soak returns nil only if all the jobs ran and none broke a promise.
func soak(ctx context.Context, o options, out io.Writer) error {
	fmt.Fprintf(out, "seed %d: %d jobs in %d lanes, run ids %t\n", o.Seed, o.Jobs, o.Lanes, o.RunIDs)
	start := time.Now()
	t := &tally{options: o, out: out, outcomes: map[outcome]int{}, faults: map[faultKind]int{}}
	lanes, ctx := errgroup.WithContext(ctx)
	stalls := watchStalls(ctx, o.Timeout/4)
	for number := range min(o.Lanes, o.Jobs) {
		if len(o.Lane) == 0 || slices.Contains(o.Lane, number) {
			l := &lane{options: o, number: number, stalls: stalls}
			lanes.Go(func() error { return l.run(ctx, (o.Jobs+o.Lanes-1-number)/o.Lanes, t) })
		}
	}
	err := lanes.Wait()
	t.summarize(time.Since(start))
	if t.broken > 0 {
		err = errors.Join(err, fmt.Errorf("%d of %d jobs broke a promise, with --seed %d", t.broken, t.jobs, o.Seed))
	}
	if n := t.outcomes[faultsOverran]; n > 1+t.jobs/100 {
		err = errors.Join(err, fmt.Errorf("the machine was too busy to judge %d jobs: lower --lanes, or raise --grace and --timeout", n))
	}
	return err
}

// tally counts the outcomes of all lanes, and reports broken jobs as they come.
type tally struct {
	options
	out io.Writer

	mu           sync.Mutex
	jobs, broken int
	outcomes     map[outcome]int
	faults       map[faultKind]int
}

func (t *tally) add(j, previous *job) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.jobs++
	t.outcomes[j.verdict.outcome]++
	for _, kind := range j.injected {
		t.faults[kind]++
	}
	if !j.verdict.broken() {
		return
	}
	fmt.Fprintf(t.out, "%s: %s: %s\n", j.name, j.verdict.outcome, j.verdict.detail)
	if t.broken++; t.broken > t.Reports {
		return
	}
	fmt.Fprintf(t.out, "  to repeat: --seed %d --jobs %d --lanes %d --lane %d, and the other flags as they were\n", t.Seed, t.Jobs, t.Lanes, j.lane.number)
	if previous != nil {
		previous.describe(t.out)
	}
	j.describe(t.out)
	for i, d := range j.lane.daemons {
		fmt.Fprintf(t.out, "  daemon %d at %s: %v\n", i, d.Proxy.Addr(), d.Process)
	}
}

func (t *tally) summarize(elapsed time.Duration) {
	fmt.Fprintf(t.out, "%d jobs in %v\n", t.jobs, elapsed.Round(time.Second))
	for _, o := range slices.Sorted(maps.Keys(t.outcomes)) {
		fmt.Fprintf(t.out, "%7d  %s\n", t.outcomes[o], o)
	}
	fmt.Fprintln(t.out, "faults")
	for _, kind := range slices.Sorted(maps.Keys(t.faults)) {
		fmt.Fprintf(t.out, "%7d  %s\n", t.faults[kind], kind)
	}
}
