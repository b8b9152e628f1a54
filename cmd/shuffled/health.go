package main

import (
	"context"

	"github.com/shuffled-dev/shuffled/internal/admin"
)

type healthCmd struct {
	Admin string `default:"127.0.0.1:7338" placeholder:"ADDR" help:"The daemon's admin address (default ${default})."`
}

func (healthCmd) Help() string {
	return `Prints nothing and exits 0 if every event loop of the daemon answers, even while it shuts down. Otherwise it says why and exits 1. It needs no token.`
}

func (c *healthCmd) Run(ctx context.Context) error { return admin.Healthy(ctx, c.Admin) }
