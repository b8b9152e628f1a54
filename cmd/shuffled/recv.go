package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"syscall"
	"time"

	"github.com/shuffled-dev/shuffled/client"
	"github.com/shuffled-dev/shuffled/cmd/shuffled/internal/output"
)

// How long an interrupted recv waits.
const (
	writePatience    = time.Second      // for a write to finish
	handoverPatience = 20 * time.Second // for others to take its partitions; Kubernetes allows 30 s in all
)

type recvCmd struct {
	Addr          []string      `short:"a" default:"${default_addr}" placeholder:"ADDR" help:"The daemons that the producers use, each host:port or unix:PATH. A host name stands for all its addresses. Default: ${default}."`
	Exchange      string        `short:"e" required:"" placeholder:"NAME" help:"The exchange."`
	Index         *indexRange   `short:"i" placeholder:"I" help:"This consumer's place among the exchange's consumers, from 0. It takes over from any earlier one. Of a stored exchange, also a range such as 8-15."`
	Group         bool          `help:"Share the exchange's consumers, as partitions, with the other members of its group. Members may come and go."`
	Coordinator   string        `placeholder:"ADDR" help:"With --group and several daemons: the one that shares the partitions out. All members must name the same."`
	MemberTimeout time.Duration `placeholder:"D" help:"With --group: how long this member may be away before it loses its partitions. Default: 3s."`
	RunID         string        `name:"run" placeholder:"ID" help:"${run_help}"`
	Fresh         bool          `help:"Fail rather than take over from an earlier consumer, or displace one."`
	Header        bool          `help:"Print the CSV header first, if the exchange has one."`

	Link linkFlags `embed:""`
}

func (*recvCmd) Help() string {
	return `It confirms only what it has written, and exits 0 when every producer has finished. If it is stopped, another with the same index gets the rest, and says so. It exits 3 if its run had finished before it came.

With --group it takes no index. Start and stop members at any time: one that is interrupted first hands its partitions over, so that nothing is repeated.

A stored exchange needs no flag. recv waits until its producers have finished, and prints its whole share each time that it is run.

Examples:

  shuffled recv -e visits -i 0 | wc -l
  shuffled recv -e orders -i 3 --header > orders-3.csv
  shuffled recv -e clicks --group
  shuffled recv -e logs -i 0-499 | sort`
}

func (c *recvCmd) Run(ctx context.Context, screen *console) error {
	if c.Group == (c.Index != nil) {
		return usageError(errors.New("give either --index I, or --group; SHUFFLED_INDEX and SHUFFLED_GROUP in the environment count too"))
	}
	index := *cmp.Or(c.Index, &indexRange{})
	options, err := c.Link.options(screen, c.Addr...)
	if err != nil {
		return err
	}
	options.Run = c.RunID
	stdout := output.NewLines(os.Stdout)
	p, notes := printer{out: stdout, screen: screen}, newEventNotes(screen, c.Group)
	consumer, err := client.NewConsumer(client.ConsumerConfig{
		Addrs: c.Addr, Exchange: c.Exchange, Index: index.first, LastIndex: index.last, Fresh: c.Fresh, ManualConfirm: true, ReadOnly: true, Options: options,
		Group: c.Group, Coordinator: c.Coordinator, MemberTimeout: c.MemberTimeout,
		OnEvent: func(e client.Event) error {
			if notes.note(e); e.Kind == client.EventRevoked {
				return p.flush()
			}
			return nil
		},
	})
	if err != nil {
		return usageError(err)
	}
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	go screen.reportWaits(ctx, consumer.WaitingFor)

	p.consumer = consumer
	printed := inBackground(func() error { return p.printAll(ctx, c.Header) })
	if err = awaitInterrupted(ctx, printed, writePatience); !errors.Is(err, errStillBusy) {
		patience := writePatience
		if c.Group {
			patience = handoverPatience
		}
		closed := inBackground(func() error { consumer.Close(); return nil })
		if awaitInterrupted(ctx, closed, patience) != nil && c.Group {
			screen.note("gave up on handing the partitions over after %v, so their next owners may repeat some lines", patience)
		}
	}
	if errors.Is(err, client.ErrAlreadyFinished) {
		return exitError{error: err, code: exitFinished}
	}
	if errors.Is(err, syscall.EPIPE) {
		successor := fmt.Sprint("the next consumer with index ", index.first)
		if c.Group {
			successor = "the other members"
		}
		return explained(ctx, exitError{
			error: fmt.Errorf("standard output was closed; what is unconfirmed waits for %s", successor),
			code:  exitSignal + int(syscall.SIGPIPE),
		})
	}
	return withTornLine(explained(ctx, err), stdout)
}

var errStillBusy = errors.New("still busy")

// awaitInterrupted waits for a result, but only so long after ctx has ended.
func awaitInterrupted(ctx context.Context, result <-chan error, patience time.Duration) error {
	select {
	case err := <-result:
		return err
	case <-ctx.Done():
	}
	select {
	case err := <-result:
		return err
	case <-time.After(patience):
		return errStillBusy
	}
}
