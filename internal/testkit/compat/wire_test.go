package compat

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/shuffled-dev/shuffled/internal/testkit/process"
	"github.com/shuffled-dev/shuffled/selector"
)

// peer gives the command line of one kind of client. The role is send or recv.
type peer func(role, addr, exchange, index string) []string

func commandOf(r *tree, flags ...string) peer {
	return func(role, addr, exchange, index string) []string {
		args := append([]string{r.shuffled, role, "--addr", addr, "--exchange", exchange, "--index", index}, flags...)
		if role == "send" {
			args = append(args, "--producers", "2", "--consumers", "2", "--key", "field:1")
		}
		return args
	}
}

func pythonOf(r *tree) peer {
	return func(role, addr, exchange, index string) []string {
		return []string{*python, "-B", "testdata/peer.py", r.pythonSource(), role, addr, exchange, index}
	}
}

// cast says who takes part in a job.
type cast struct {
	daemons     [2]*tree // the first, and the one that follows its kill
	send, recv  [2]peer
	replacement peer // of consumer 0
}

func alike(clients peer, daemon *tree) cast {
	return cast{[2]*tree{daemon, daemon}, [2]peer{clients, clients}, [2]peer{clients, clients}, clients}
}

func wireBreaks(t *testing.T, release, today *tree) (problems []string) {
	casts := map[string]cast{}
	for a, b := range map[*tree]*tree{release: today, today: release} {
		pair := fmt.Sprintf(" of %s with the daemon of %s", a.name, b.name)
		casts["commands"+pair] = alike(commandOf(a), b)
		casts["commands using s2"+pair] = alike(commandOf(a, "--compression", "s2", "--checksum", "on"), b)
		casts["commands using zstd"+pair] = alike(commandOf(a, "--compression", "zstd"), b)
		casts["Python"+pair] = alike(pythonOf(a), b)
		casts[fmt.Sprintf("mixed clients during a change from %s to %s", a.name, b.name)] = cast{
			[2]*tree{a, b}, [2]peer{commandOf(a), pythonOf(b)}, [2]peer{pythonOf(a), commandOf(b)}, commandOf(b),
		}
	}
	var jobs sync.WaitGroup
	var mu sync.Mutex
	for name, c := range casts {
		jobs.Go(func() {
			if err := c.run(t.Context()); err != nil {
				mu.Lock()
				defer mu.Unlock()
				problems = append(problems, fmt.Sprintf("%s: %v", name, err))
			}
		})
	}
	jobs.Wait()
	return problems
}

// job is two producers and two consumers at work.
type job struct {
	cast
	daemon   *process.Daemon
	sends    [2]*process.Process
	recvs    [2]*process.Process
	replaced *process.Process // the first consumer 0, once it is killed
	sent     int
	want     [2][2][]string // by consumer, then by producer
}

func (c cast) run(ctx context.Context) (err error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel() // ends the clients
	j := &job{cast: c}
	if j.daemon, err = process.StartDaemon(ctx, c.daemons[0].shuffled); err != nil {
		return err
	}
	defer j.daemon.Close()
	for _, step := range []struct {
		name string
		do   func(context.Context) error
	}{
		{"at the start", j.begin},
		{"through a daemon's kill", j.killDaemon},
		{"through a consumer's replacement", j.replaceConsumer},
		{"at the end", j.finish},
	} {
		if err := step.do(ctx); err != nil {
			return fmt.Errorf("%s: %w\n  %v\n  %v\n  %v\n  %v\n  %v", step.name, err, j.daemon.Process, j.sends[0], j.sends[1], j.recvs[0], j.recvs[1])
		}
	}
	return nil
}

func (j *job) start(ctx context.Context, p peer, role string, index int) (*process.Process, error) {
	args := p(role, j.daemon.Proxy.Addr(), "job", strconv.Itoa(index))
	return process.Start(ctx, args[0], args[1:]...)
}

func (j *job) begin(ctx context.Context) (err error) {
	for i := range 2 {
		if j.sends[i], err = j.start(ctx, j.send[i], "send", i); err != nil {
			return err
		}
		if j.recvs[i], err = j.start(ctx, j.recv[i], "recv", i); err != nil {
			return err
		}
	}
	j.feed(0, 1)
	return j.awaitDelivery(ctx, 0, 1)
}

// strand leaves records on their way to consumer 0, which it stops, while consumer 1 has its share.
func (j *job) strand(ctx context.Context) error {
	j.recvs[0].Signal(syscall.SIGSTOP)
	j.feed(0, 1)
	return j.awaitDelivery(ctx, 1)
}

func (j *job) killDaemon(ctx context.Context) error {
	if err := errors.Join(j.strand(ctx), j.daemon.Restart(ctx, j.daemons[1].shuffled, 0)); err != nil {
		return err
	}
	j.recvs[0].Signal(syscall.SIGCONT)
	j.feed(0, 1)
	return j.awaitDelivery(ctx, 0, 1)
}

func (j *job) replaceConsumer(ctx context.Context) (err error) {
	if err := j.strand(ctx); err != nil {
		return err
	}
	j.replaced = j.recvs[0]
	j.replaced.Kill()
	if j.recvs[0], err = j.start(ctx, j.replacement, "recv", 0); err != nil {
		return err
	}
	j.feed(0, 1)
	return j.awaitDelivery(ctx, 0, 1)
}

// finish kills the daemon again between the producers' ends, so that only the consumers know of the first.
func (j *job) finish(ctx context.Context) error {
	j.sends[0].Stdin.Close()
	if err := awaitSuccess(ctx, j.sends[0]); err != nil {
		return err
	}
	if err := j.daemon.Restart(ctx, j.daemons[1].shuffled, 0); err != nil {
		return err
	}
	j.feed(1)
	j.sends[1].Stdin.Close()
	if err := awaitSuccess(ctx, j.sends[1], j.recvs[0], j.recvs[1]); err != nil {
		return err
	}
	return errors.Join(j.compare(0), j.compare(1))
}

// feed gives producers more lines, few enough for a pipe. Each is a key, a producer and a number.
func (j *job) feed(producers ...int) {
	route := selector.New(selector.Config{Producers: 2, Consumers: 2, KeyGroups: selector.MaxKeyGroups}, 0, 0)
	for _, producer := range producers {
		var text strings.Builder
		for range 500 {
			j.sent++
			key := fmt.Sprint("clé", j.sent%97)
			line, consumer := fmt.Sprintf("%s p%d %d", key, producer, j.sent), route.Select(0, []byte(key))
			j.want[consumer][producer] = append(j.want[consumer][producer], line)
			text.WriteString(line + "\n")
		}
		_, _ = io.WriteString(j.sends[producer].Stdin, text.String()) // the next wait finds a producer that has exited
	}
}

func (j *job) awaitDelivery(ctx context.Context, consumers ...int) (err error) {
	process.Until(ctx, patience, func() bool {
		if slices.ContainsFunc(slices.Concat(j.sends[:], j.recvs[:]), (*process.Process).Exited) {
			err = errors.New("a client exited")
			return true
		}
		err = nil
		for _, consumer := range consumers {
			err = errors.Join(err, j.compare(consumer))
		}
		return err == nil
	})
	return err
}

// compare checks that a consumer has printed each of its lines once and in order. Only a
// replacement may repeat any, by starting before the place where its predecessor stopped.
func (j *job) compare(consumer int) error {
	for producer, want := range j.want[consumer] {
		from := func(p *process.Process) []string {
			other := fmt.Sprintf(" p%d ", 1-producer)
			return slices.DeleteFunc(p.Stdout.Lines(), func(line string) bool { return strings.Contains(line, other) })
		}
		got := from(j.recvs[consumer])
		if consumer == 0 && j.replaced != nil {
			earlier := from(j.replaced)
			got = append(earlier[:min(len(earlier), max(0, len(want)-len(got)))], got...)
		}
		if !slices.Equal(got, want) {
			return fmt.Errorf("the %d lines that consumer %d has from producer %d are not the %d that were sent", len(got), consumer, producer, len(want))
		}
	}
	return nil
}

func awaitSuccess(ctx context.Context, clients ...*process.Process) error {
	for _, p := range clients {
		if !process.Until(ctx, patience, p.Exited) || p.ExitCode() != 0 {
			return errors.New("a client did not exit with 0")
		}
	}
	return nil
}
