package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"syscall"
	"time"

	"github.com/shuffled-dev/shuffled/client"
	"github.com/shuffled-dev/shuffled/cmd/shuffled/internal/output"
)

// writePatience is how long an interrupted recv waits for a write to finish.
const writePatience = time.Second

type recvCmd struct {
	Addr     []string   `short:"a" default:"${default_addr}" placeholder:"ADDR" help:"The daemons that the producers use, each host:port or unix:PATH. A host name stands for all its addresses. Default: ${default}."`
	Exchange string     `short:"e" required:"" placeholder:"NAME" help:"The exchange."`
	Index    indexRange `short:"i" required:"" placeholder:"I" help:"This consumer's place among the exchange's consumers, from 0. It takes over from any earlier one. Of a stored exchange, also a range such as 8-15."`
	RunID    string     `name:"run" placeholder:"ID" help:"${run_help}"`
	Fresh    bool       `help:"Fail rather than take over from an earlier consumer, or displace one."`
	Header   bool       `help:"Print the CSV header first, if the exchange has one."`

	Link linkFlags `embed:""`
}

func (*recvCmd) Help() string {
	return `It confirms only what it has written, and exits 0 when every producer has finished. If it is stopped, another with the same index gets the rest, and says so. It exits 3 if its run had finished before it came.

A stored exchange needs no flag. recv waits until its producers have finished, and prints its whole share each time that it is run.

Examples:

  shuffled recv -e visits -i 0 | wc -l
  shuffled recv -e orders -i 3 --header > orders-3.csv
  shuffled recv -e logs -i 0-499 | sort`
}

func (c *recvCmd) Run(ctx context.Context, screen *console) error {
	options, err := c.Link.options(screen, c.Addr...)
	if err != nil {
		return err
	}
	options.Run = c.RunID
	inherited := inheritance{screen: screen}
	consumer, err := client.NewConsumer(client.ConsumerConfig{
		Addrs: c.Addr, Exchange: c.Exchange, Index: c.Index.first, LastIndex: c.Index.last, Fresh: c.Fresh, ManualConfirm: true, ReadOnly: true, Options: options,
		OnEvent: func(e client.Event) error {
			noteEvent(screen, e)
			inherited.note(e)
			return nil
		},
	})
	if err != nil {
		return usageError(err)
	}
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	go screen.reportWaits(ctx, consumer.WaitingFor)

	stdout := output.NewLines(os.Stdout)
	printed := inBackground(func() error {
		defer consumer.Close()
		p := printer{consumer: consumer, out: stdout, screen: screen}
		return p.printAll(ctx, c.Header)
	})
	select {
	case err = <-printed:
	case <-ctx.Done():
		select {
		case err = <-printed:
		case <-time.After(writePatience):
			err = ctx.Err()
		}
	}
	if errors.Is(err, client.ErrAlreadyFinished) {
		return exitError{error: err, code: exitFinished}
	}
	if errors.Is(err, syscall.EPIPE) {
		return explained(ctx, exitError{
			error: fmt.Errorf("standard output was closed; what is unconfirmed waits for the next consumer with index %d", c.Index.first),
			code:  exitSignal + int(syscall.SIGPIPE),
		})
	}
	return withTornLine(explained(ctx, err), stdout)
}

// inheritance says what recv has taken over, in a few lines however many producers there are.
type inheritance struct {
	screen    *console
	producers int
}

func (h *inheritance) note(e client.Event) {
	const most = 8
	if e.Kind != client.EventInherited {
		return
	}
	if h.producers++; h.producers == 1 {
		h.screen.note("joined a run that is already under way; if this is meant to be a new job, give each launch a new --run ID, or pass --fresh")
	}
	switch {
	case h.producers == most+1:
		h.screen.note("inherited the progress of more producers")
	case h.producers > most:
	case e.Ended:
		h.screen.note("inherited the end of producer %d: none of its records will be printed here", e.Producer)
	default:
		h.screen.note("inherited the progress of producer %d (%q): what was confirmed before, if anything, will not be printed here", e.Producer, e.Label)
	}
}

func noteEvent(screen *console, e client.Event) {
	switch {
	case e.Kind == client.EventProducerReplaced && e.Producer < 0:
		screen.note("%s were replaced, and may repeat their records", e.Label)
	case e.Kind == client.EventProducerLost && e.Producer < 0:
		screen.note("%s left without finishing, so some of their records may be missing", e.Label)
	case e.Kind == client.EventProducerReplaced:
		screen.note("producer %d was replaced by %q, which may repeat its records", e.Producer, e.Label)
	case e.Kind == client.EventProducerLost:
		screen.note("producer %d (%q) left without finishing, so some of its records may be missing", e.Producer, e.Label)
	}
}
