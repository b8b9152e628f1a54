package main

import (
	"context"
	"time"

	"github.com/shuffled-dev/shuffled/client"
	"github.com/shuffled-dev/shuffled/internal/rules"
)

type cancelCmd struct {
	Addr     []string      `short:"a" default:"${default_addr}" placeholder:"ADDR" help:"The run's daemons, each host:port or unix:PATH. A host name stands for all its addresses. Default: ${default}."`
	Exchange string        `short:"e" required:"" placeholder:"NAME" help:"The exchange."`
	RunID    string        `name:"run" placeholder:"ID" help:"The run id, if the run has one."`
	Timeout  time.Duration `default:"10s" placeholder:"D" help:"How long to wait for the daemons. Default: ${default}."`
	Label    string        `placeholder:"TEXT" help:"Who cancelled it, for the clients' errors. Default: host name and process id."`

	Security securityFlags `embed:""`
}

func (*cancelCmd) Help() string {
	return `Every client of the run fails, and its records are dropped. Without a run id, the name is then free for a new run. It exits 0 when every daemon has answered and some had the run. If there is no such run, or it has already ended, it says so and exits 1.

Examples:

  shuffled cancel -e visits
  shuffled cancel -a east:7337,west:7337 -e orders --run 2031-04-07`
}

func (c *cancelCmd) Run(ctx context.Context, screen *console) error {
	options, err := c.Security.options(screen, c.Addr)
	if err != nil {
		return err
	}
	options.Run, options.Timeout, options.Label = c.RunID, c.Timeout, c.Label
	if err := client.Cancel(ctx, client.CancelConfig{Addrs: c.Addr, Exchange: c.Exchange, Options: options}); err != nil {
		return explained(ctx, err)
	}
	screen.note("%s is cancelled", rules.Title(c.Exchange, c.RunID))
	return nil
}
