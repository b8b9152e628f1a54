// Command nats measures one keyed shuffle through a NATS server that it starts
// on 127.0.0.1, and prints the result in the load tool's JSON.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"os"
	"runtime/debug"
	"time"

	"github.com/alecthomas/kong"
)

const (
	clientGCPercent = 800
	// overrunLimit is how much longer than its load the server may live.
	overrunLimit = 30 * time.Second
)

type options struct {
	Server   string        `required:"" help:"Path of nats-server."`
	Size     int           `required:"" help:"Record size in bytes, key included."`
	Duration time.Duration `required:"" help:"Length of the measurement."`
	Warmup   time.Duration `help:"Unmeasured load before the measurement."`
	Rate     int           `xor:"mode" help:"Records/s from all producers together; 0 is unpaced."`
	Batched  bool          `xor:"mode" help:"Pack many records into each message."`
}

func main() {
	var opts options
	kong.Parse(&opts).FatalIfErrorf(run(opts))
}

func run(opts options) error {
	debug.SetGCPercent(clientGCPercent)
	ctx, cancel := context.WithTimeout(context.Background(), opts.Warmup+opts.Duration+overrunLimit)
	defer cancel()
	srv, err := startServer(ctx, opts.Server)
	if err != nil {
		return err
	}
	result, err := newShuffle(opts).measure(srv.url)
	result.DaemonCPUSec, result.DaemonPeakRSSBytes = srv.stop()
	if err != nil {
		return err
	}
	return errors.Join(json.NewEncoder(os.Stdout).Encode(result), result.Check())
}
