package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strconv"
	"time"

	"github.com/shuffled-dev/shuffled/client"
)

const (
	// openPatience is how long send gives its input to open before it connects anyway.
	// A mistyped name or flag fails within it, and so leaves the exchange unharmed.
	openPatience = 500 * time.Millisecond
	// flushPatience is how long consumers have to take the records before a bad line.
	flushPatience = 5 * time.Second
)

type sendCmd struct {
	Addr      string `short:"a" default:"${default_addr}" placeholder:"ADDR" help:"The daemon: host:port or unix:PATH. Default: ${default}."`
	Exchange  string `short:"e" required:"" placeholder:"NAME" help:"The exchange."`
	RunID     string `name:"run" placeholder:"ID" help:"${run_help}"`
	Producers int    `short:"p" default:"1" help:"Number of producers. 0 declares an open exchange, where they come and go and input never ends."`
	Index     int    `short:"i" default:"0" help:"This producer's place among them, from 0."`
	Replace   bool   `help:"Take the index over from a producer that did not finish. What that one delivered may be repeated."`
	Store     bool   `help:"Keep the records on the daemon's disk, for consumers to read later and as often as they like. The daemon needs --data-dir."`
	Unbounded bool   `help:"Let the exchange borrow all the memory that the daemon can lend."`

	Source sourceFlags `embed:""`
	Link   linkFlags   `embed:""`
}

func (*sendCmd) Help() string {
	return `Like a pipe, send waits for its consumers. It exits 0 only when they have confirmed every record. If it fails or is interrupted, they fail too.

With --store it waits for nobody, and exits 0 once its records are safe on the daemon's disk. If it fails, nothing of it is kept, and it can be run again.

A run's producers must have the same --consumers, --producers, --partitioner, --key-type, --key-groups, --max-record, --unbounded and CSV header, and one that differs is refused. --key and the other input flags are not compared, so that a join can key two inputs differently. It is up to you that records which belong together get the same key.

Examples:

  shuffled send -e visits -c 4 -k field:1 access.log
  shuffled send -e events -c 4 -k json:user.id < events.jsonl
  shuffled send -e orders -c 4 -k csv:customer -p 2 -i 0 east.csv
  shuffled send -e logs -c 1000 -k field:1 --store access.log`
}

func (c *sendCmd) Validate() error {
	if c.Producers > 0 && c.Index >= c.Producers && os.Getenv("SHUFFLED_INDEX") == strconv.Itoa(c.Index) {
		return fmt.Errorf("index %d is too high for --producers %d; it comes from SHUFFLED_INDEX, which run sets for its workers: pass --index, or one producer for each worker", c.Index, c.Producers)
	}
	return nil
}

func (c *sendCmd) Run(ctx context.Context, screen *console) error {
	config, err := c.Source.declaration()
	if err != nil {
		return err
	}
	config.Addr, config.Exchange, config.Index, config.Store = c.Addr, c.Exchange, c.Index, c.Store
	config.Producers, config.Open, config.Replace, config.Unbounded = c.Producers, c.Producers == 0, c.Replace, c.Unbounded
	if config.Options, err = c.Link.options(screen, c.Addr); err != nil {
		return err
	}
	config.Run = c.RunID
	source := c.Source.open(screen)
	giveUp := time.After(openPatience)
	if c.Source.hasHeader() {
		giveUp = nil // the header is part of the declaration
	}
	if config.Schema, err = source.header(ctx, giveUp); err != nil {
		return err
	}
	p, err := client.NewProducer(config)
	if err != nil {
		return usageError(err)
	}
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	go screen.reportWaits(ctx, p.WaitingFor)

	err = source.sendAll(ctx, p)
	if _, ok := errors.AsType[inputError](err); ok && !c.Store {
		flush, cancel := context.WithTimeout(ctx, min(flushPatience, c.Link.Grace))
		defer cancel()
		if p.Flush(flush) != nil {
			screen.note("consumers have not confirmed all the records before the bad line")
		}
	}
	p.Abort(err)
	return err
}
