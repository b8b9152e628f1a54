// Command nats measures one keyed shuffle through a NATS server that it starts
// on 127.0.0.1, and prints the result in the load tool's JSON.
package main

import (
	"errors"
	"regexp"
	"runtime/debug"

	"github.com/alecthomas/kong"

	"github.com/shuffled-dev/shuffled/loadtest/peers/internal/harness"
)

const clientGCPercent = 800

type options struct {
	harness.Options
	Batched bool `help:"Pack many records into each message, for unpaced load."`
}

// Validate is called by kong.
func (o *options) Validate() error {
	if o.Batched && o.Paced() {
		return errors.New("--batched cannot go with --rate: records would wait for full messages")
	}
	return nil
}

var server = harness.Server{
	Args:      []string{"--addr", "127.0.0.1", "--port", "-1"},
	Env:       []string{"GOGC=400"},
	Listening: regexp.MustCompile(`Listening for client connections on (.+)`),
	Routine:   "[INF]",
}

func main() {
	var opts options
	command := kong.Parse(&opts)
	debug.SetGCPercent(clientGCPercent)
	command.FatalIfErrorf(harness.Print(server.Measure(opts.Options, newShuffle(opts).measure)))
}
