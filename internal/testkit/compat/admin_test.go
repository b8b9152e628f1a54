package compat

import (
	"context"
	"errors"
	"fmt"
	"mime"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/shuffled-dev/shuffled/client"
	"github.com/shuffled-dev/shuffled/internal/testkit/process"
)

// patience bounds every wait. Only a failure uses it up.
const patience = time.Minute

var (
	documentedRoute = regexp.MustCompile("`(/[a-z/.]*)`")
	pageAsset       = regexp.MustCompile(`(?:src|href)="/?([\w./-]+)"`)

	// optionalFields are left out of the status unless stageExchanges has had its effect.
	optionalFields = []string{
		"/status has .exchanges[].error (string)",
		"/status has .exchanges[].hot_keys[].key (string)",
		"/status has .exchanges[].producers[].barrier (float64)",
	}
)

// adminBreaks compares routes, metrics and status, and tries each tree's commands on the
// other's admin port.
func adminBreaks(t *testing.T, release, today *tree) (problems []string) {
	before, after := startDaemon(t, release, "--sample-keys", "--pprof"), startDaemon(t, today, "--sample-keys", "--pprof")
	paths := routesOf(t, release, before)
	read := func(r *tree, d *process.Daemon) facts {
		f := facts{}
		f.addStatus(t, r, d)
		f.addMetrics(t, d)
		f.addRoutes(t, d, paths)
		return f
	}
	released := read(release, before)
	for _, field := range optionalFields {
		if !released[field] {
			t.Fatalf("the staged exchanges did not bring this about in %s: %s", release.name, field)
		}
	}
	for r, d := range map[*tree]*process.Daemon{release: after, today: before} {
		for _, command := range []string{"status", "health"} {
			p, err := process.Start(t.Context(), r.shuffled, command, "--admin", d.Admin)
			must(t, err)
			if p.ExitCode() != 0 {
				problems = append(problems, fmt.Sprintf("the %s command of %s fails on the other's daemon: %v", command, r.name, p))
			}
		}
	}
	return append(problems, released.lost(read(today, after))...)
}

func startDaemon(t *testing.T, r *tree, flags ...string) *process.Daemon {
	d, err := process.StartDaemon(t.Context(), r.shuffled, flags...)
	must(t, err)
	t.Cleanup(d.Close)
	return d
}

func get(t *testing.T, d *process.Daemon, path string) string {
	_, body, err := d.Get(t.Context(), path)
	must(t, err)
	return string(body)
}

// routesOf returns the paths that a release's manual or page names. Some may not be routes.
func routesOf(t *testing.T, release *tree, d *process.Daemon) (paths []string) {
	manual, err := os.ReadFile(filepath.Join(release.dir, "docs", "operations.md"))
	must(t, err)
	for _, m := range documentedRoute.FindAllStringSubmatch(string(manual), -1) {
		paths = append(paths, m[1])
	}
	if !slices.Contains(paths, "/status") {
		t.Fatalf("docs/operations.md of %s does not list the routes: found only %q", release.name, paths)
	}
	for _, m := range pageAsset.FindAllStringSubmatch(get(t, d, "/"), -1) {
		paths = append(paths, "/"+m[1])
	}
	return append(paths, "/debug/pprof/heap", "/debug/pprof/allocs", "/debug/pprof/goroutine", "/debug/pprof/profile?seconds=1")
}

func (f facts) addRoutes(t *testing.T, d *process.Daemon, paths []string) {
	for _, path := range paths {
		response, _, err := d.Get(t.Context(), path)
		must(t, err)
		if response.StatusCode == http.StatusOK {
			kind, _, _ := mime.ParseMediaType(response.Header.Get("Content-Type"))
			f[fmt.Sprintf("GET %s returns %s", path, kind)] = true
		}
	}
}

// addMetrics adds each metric's type, and each series with its labels.
func (f facts) addMetrics(t *testing.T, d *process.Daemon) {
	for _, line := range lines(get(t, d, "/metrics")) {
		if typed, ok := strings.CutPrefix(line, "# TYPE "); ok {
			f["/metrics has "+typed] = true
		} else if end := strings.LastIndexByte(line, ' '); line[0] != '#' && end > 0 {
			f["/metrics has "+line[:end]] = true
		}
	}
}

func (f facts) addStatus(t *testing.T, r *tree, d *process.Daemon) {
	sendMore := stageExchanges(t, d)
	process.Until(t.Context(), patience, func() bool {
		sendMore()
		f.addJSON(t, "/status", get(t, d, "/status"))
		return !slices.ContainsFunc(optionalFields, func(field string) bool { return !f[field] })
	})
	// The command passes the daemon's report on, so the parts that never vary are enough.
	printed := facts{}
	printed.addJSON(t, "shuffled status --json", output(t, ".", r.shuffled, "status", "--json", "--admin", d.Admin))
	for fact := range printed {
		if !strings.Contains(fact, "[]") {
			f[fact] = true
		}
	}
}

// stageExchanges gives a daemon a failed exchange, one that waits at a barrier, and one
// whose key is hot for as long as sendMore is called.
func stageExchanges(t *testing.T, d *process.Daemon) (sendMore func()) {
	ctx, cancel := context.WithTimeout(t.Context(), 2*patience)
	t.Cleanup(cancel)
	records := slices.Repeat([]client.Record{{Key: []byte("hot")}}, 5000)
	start := func(exchange string) *client.Producer {
		p, err := client.NewProducer(client.ProducerConfig{Addr: d.Direct, Exchange: exchange, Producers: 2, Consumers: 1})
		must(t, err)
		c, err := client.NewConsumer(client.ConsumerConfig{Addrs: []string{d.Direct}, Exchange: exchange})
		must(t, err)
		done := make(chan struct{})
		go func() {
			defer close(done)
			defer c.Close()
			for {
				if _, err := c.NextBatch(ctx); err != nil {
					return
				}
			}
		}()
		t.Cleanup(func() { p.Abort(nil); <-done })
		must(t, p.Send(ctx, nil, nil))
		must(t, p.Flush(ctx))
		return p
	}
	hot := start("hot")
	must(t, start("aligning").Barrier(ctx, 1))
	start("failed").Abort(errors.New("staged"))
	return func() {
		_, err := hot.SendBatch(ctx, records)
		must(t, err)
	}
}
