package process

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/shuffled-dev/shuffled/internal/testkit/faultproxy"
)

// startPatience bounds a daemon's start. Only a broken one uses it up.
const startPatience = time.Minute

// Daemon is `shuffled serve` on free loopback ports, behind a proxy whose address outlasts
// restarts. Restart and Close must not overlap with other uses.
type Daemon struct {
	*Process
	// Proxy is where clients connect.
	Proxy *faultproxy.Proxy
	// Direct and Admin are the present process's own addresses.
	Direct, Admin string

	flags []string
}

// StartDaemon returns when the daemon is serving.
func StartDaemon(ctx context.Context, binary string, flags ...string) (*Daemon, error) {
	proxy, err := faultproxy.Start("")
	if err != nil {
		return nil, err
	}
	d := &Daemon{Proxy: proxy, flags: flags}
	if err := d.start(ctx, binary); err != nil {
		proxy.Close()
		return nil, err
	}
	return d, nil
}

func (d *Daemon) start(ctx context.Context, binary string) error {
	args := []string{"serve", "--listen", "127.0.0.1:0", "--admin", "127.0.0.1:0", "--log-format", "json"}
	p, err := Start(ctx, binary, append(args, d.flags...)...)
	if err != nil {
		return err
	}
	var entry struct {
		Listen []string
		Admin  string
	}
	Until(ctx, startPatience, func() bool {
		for _, line := range p.Stderr.Lines() {
			if json.Unmarshal([]byte(line), &entry) == nil && len(entry.Listen) > 0 {
				return true
			}
		}
		return p.Exited()
	})
	if len(entry.Listen) == 0 {
		p.Kill()
		return fmt.Errorf("the daemon did not log its address: %v", p)
	}
	d.Process, d.Direct, d.Admin = p, entry.Listen[0], entry.Admin
	d.Proxy.SetTarget(d.Direct)
	return nil
}

// Restart kills the daemon with SIGKILL, waits for downtime, and starts binary in its place.
func (d *Daemon) Restart(ctx context.Context, binary string, downtime time.Duration) error {
	d.Proxy.SetTarget("") // the port is about to be free for any other program
	d.Kill()
	Sleep(ctx, downtime)
	return d.start(ctx, binary)
}

// Close kills the daemon and ends its proxy.
func (d *Daemon) Close() {
	d.Proxy.Close()
	d.Kill()
}

// Get asks the admin port for a path. The response's body is already read and closed.
func (d *Daemon) Get(ctx context.Context, path string) (response *http.Response, body []byte, err error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+d.Admin+path, nil)
	if err != nil {
		return nil, nil, err
	}
	if response, err = http.DefaultClient.Do(request); err != nil {
		return nil, nil, err
	}
	defer response.Body.Close()
	body, err = io.ReadAll(response.Body)
	return response, body, err
}
