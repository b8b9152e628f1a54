package server

import (
	"cmp"
	"context"
	"errors"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/shuffled-dev/shuffled/client"
	"github.com/shuffled-dev/shuffled/internal/admin"
	"github.com/shuffled-dev/shuffled/selector"
)

// observed is a daemon with an admin port, and real clients of it.
type observed struct {
	*Server
	t       *testing.T
	ctx     context.Context
	addr    string // of the admin port
	clients sync.WaitGroup
}

func observe(t *testing.T, c Config) *observed {
	t.Helper()
	c.Admin = cmp.Or(c.Admin, "127.0.0.1:0")
	o := &observed{Server: newDaemon(t, c), t: t, ctx: testContext(t)}
	_, port, _ := net.SplitHostPort(o.AdminAddr())
	o.addr = "127.0.0.1:" + port
	t.Cleanup(o.clients.Wait)
	return o
}

func (o *observed) producer(c client.ProducerConfig) *client.Producer {
	c.Addr, c.Exchange = o.Addr(), "x"
	return newProducer(o.t, c)
}

// consumer connects, and reads nothing until it is told to.
func (o *observed) consumer(index int) (read func()) {
	o.t.Helper()
	c, err := client.NewConsumer(client.ConsumerConfig{Addrs: []string{o.Addr()}, Exchange: "x", Index: index, Options: client.Options{Label: "worker-" + strconv.Itoa(index)}})
	ok(o.t, err)
	start := make(chan struct{})
	o.clients.Go(func() {
		defer c.Close()
		select {
		case <-start:
		case <-o.ctx.Done():
		}
		for err == nil {
			_, err = c.NextBatch(o.ctx)
		}
	})
	return func() { close(start) }
}

// diagnosis waits for a report whose sentence has all those parts.
func (o *observed) diagnosis(parts ...string) (r *admin.Report) {
	o.t.Helper()
	until(o.t, "status says "+strings.Join(parts, " ... "), func() bool {
		var err error
		r, _, err = admin.Fetch(context.Background(), o.addr, "")
		ok(o.t, err)
		return !slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(r.Diagnosis, part) })
	})
	return r
}

func (o *observed) get(path, token string) (code int, body string) {
	o.t.Helper()
	request, err := http.NewRequest("GET", "http://"+o.addr+path, nil)
	ok(o.t, err)
	request.Close = true
	request.Header.Set("Authorization", "Bearer "+token)
	response, err := http.DefaultClient.Do(request)
	ok(o.t, err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	ok(o.t, err)
	return response.StatusCode, string(text)
}

func TestStatusNamesTheFrozenReceiverOfABroadcast(t *testing.T) {
	o := observe(t, Config{})
	o.consumer(0)()
	thaw := o.consumer(1)
	o.consumer(2)()
	p := o.producer(client.ProducerConfig{Consumers: 3, Partitioner: selector.Broadcast, Options: client.Options{Label: "source"}})
	done := make(chan error, 1)
	o.clients.Go(func() {
		var err error
		for i := 0; i < 2000 && err == nil; i++ {
			err = p.Send(o.ctx, nil, make([]byte, 8<<10))
		}
		done <- errors.Join(err, p.Close(o.ctx))
	})

	r := o.diagnosis(`In "x", consumer 1 ("worker-1") has confirmed nothing for `, `holding back producer 0 ("source")`)
	x := r.Exchanges[0]
	if r.Cause != admin.CauseConsumerStalled || x.Records >= 2000 || !x.Producers[0].Held || x.Consumers[0].Blamed || !x.Consumers[1].Blamed || x.Consumers[1].LagSeconds < 1 {
		t.Errorf("got %+v", x)
	}
	if _, metrics := o.get("/metrics", ""); !strings.Contains(metrics, "shuffled_held_producers 1\n") {
		t.Errorf("metrics do not count the producer:\n%s", metrics)
	}
	thaw()
	ok(t, <-done)
	o.diagnosis("No exchange is running.")
}

func TestStatusNamesAHotKeyOnlyWithSampling(t *testing.T) {
	const hot = "<b>whale\x1b[31m"
	for _, sampling := range []bool{false, true} {
		o := observe(t, Config{SampleKeys: sampling})
		for i := range 4 {
			o.consumer(i)()
		}
		p := o.producer(client.ProducerConfig{Consumers: 4})
		random := rand.New(rand.NewPCG(1, 2))
		var key []byte
		for range 400_000 {
			if key = append(key[:0], hot...); random.IntN(100) >= 40 {
				key = strconv.AppendInt(key[:0], random.Int64N(1_000_000), 10)
			}
			ok(t, p.Send(o.ctx, key, nil))
		}
		ok(t, p.Flush(o.ctx))

		r := o.diagnosis("gets 55% of the records, 2.2 times an even share")
		x := r.Exchanges[0]
		if !sampling {
			if _, status := o.get("/status", ""); strings.Contains(status, "whale") {
				t.Errorf("a key shows without sampling: %s", status)
			}
			continue
		}
		if len(x.HotKeys) != 1 || !strings.Contains(r.Diagnosis, `Key "<b>whale\x1b[31m" is `) {
			t.Fatalf("got %q and %+v", r.Diagnosis, x.HotKeys)
		}
		if k := x.HotKeys[0]; k.Key != hot || k.Share < 0.33 || k.Share > 0.47 || x.Consumers[k.Consumer].Records < x.Records/2 {
			t.Errorf("got %+v in %+v", k, x)
		}
		if _, metrics := o.get("/metrics", ""); strings.Contains(metrics, "whale") || strings.Contains(metrics, "worker") {
			t.Errorf("users' text in metrics:\n%s", metrics)
		}
	}
}

func TestStatusFollowsWhoIsAwaited(t *testing.T) {
	o := observe(t, Config{})
	o.consumer(0)()
	o.diagnosis("no producer has come")
	first := o.producer(client.ProducerConfig{Consumers: 2, Producers: 3})
	o.diagnosis("consumer 1 has not connected", "Not seen at this daemon: producers 1 and 2.")
	o.consumer(1)()
	second := o.producer(client.ProducerConfig{Consumers: 2, Producers: 3, Index: 1})
	ok(t, second.Close(o.ctx))
	o.diagnosis("nothing is holding producers back. Not seen at this daemon: producer 2.")
	o.producer(client.ProducerConfig{Consumers: 2, Producers: 3, Index: 2})
	ok(t, first.Barrier(o.ctx, 7))
	o.diagnosis("producer 0 (", "behind barrier 7, which producer 2 (")
}

func TestOffLoopbackOnlyProbesAndMetricsAreOpen(t *testing.T) {
	for _, tt := range []struct {
		config Config
		token  string
		want   int
	}{
		{Config{}, "", http.StatusForbidden},
		{Config{Insecure: true}, "", http.StatusOK},
		{Config{Token: "secret"}, "", http.StatusUnauthorized},
		{Config{Token: "secret"}, "guess", http.StatusUnauthorized},
		{Config{Token: "secret"}, "secret", http.StatusOK},
	} {
		tt.config.Admin, tt.config.Pprof = ":0", true
		o := observe(t, tt.config)
		for path, want := range map[string]int{
			"/healthz": http.StatusOK, "/readyz": http.StatusOK, "/metrics": http.StatusOK,
			"/status": tt.want, "/": tt.want, "/page.js": tt.want, "/debug/pprof/goroutine": tt.want,
		} {
			if got, body := o.get(path, tt.token); got != want {
				t.Errorf("%s with %q, when the token is %q: got %d %.80q, want %d", path, tt.token, tt.config.Token, got, body, want)
			}
		}
		o.Close()
	}
}

func TestReadinessFailsWhileTheDaemonDrains(t *testing.T) {
	o := observe(t, Config{})
	read := o.consumer(0)
	p := o.producer(client.ProducerConfig{Consumers: 1})
	ok(t, p.Send(o.ctx, nil, []byte("last")))
	o.diagnosis("nothing is holding producers back")
	if code, body := o.get("/readyz", ""); code != http.StatusOK {
		t.Fatalf("before the drain: got %d %q", code, body)
	}

	stopped := make(chan error, 1)
	o.clients.Go(func() { stopped <- o.Shutdown(o.ctx) })
	until(t, "readiness fails", func() bool {
		code, _ := o.get("/readyz", "")
		return code == http.StatusServiceUnavailable
	})
	ok(t, admin.Healthy(o.ctx, o.addr)) // or a liveness probe would cut the drain short
	o.diagnosis("The daemon is shutting down.")
	read()
	ok(t, p.Close(o.ctx))
	ok(t, <-stopped)
}
