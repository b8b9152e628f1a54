package main

import (
	"context"
	"fmt"
	"slices"
)

// private starts a command in a network namespace of its own, with nothing but loopback.
// Its sockets get Reno there, which shuffled would pick for its own anyway. The machine's
// settings stay as they are, and it needs no privilege.
var private = []string{
	"unshare", "--map-root-user", "--net", "sh", "-c",
	`ip link set lo up && echo reno >/proc/sys/net/ipv4/tcp_congestion_control && exec "$@"`, "sh",
}

// onNetwork returns the command that runs argv on the contenders' network.
func (o *options) onNetwork(argv ...string) []string {
	if !o.PrivateNetwork {
		return argv
	}
	return slices.Concat(private, argv)
}

// checkNetwork fails before anything is built if no contender could start.
func (o *options) checkNetwork(ctx context.Context) error {
	if err := groupCommand(ctx, o.onNetwork("true")).Run(); err != nil {
		return fmt.Errorf("making a network namespace, which needs unshare, ip and user namespaces "+
			"(--no-private-network leaves each contender its own congestion control): %w", err)
	}
	return nil
}
