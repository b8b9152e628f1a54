package admin

import (
	"encoding/base64"
	"errors"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/shuffled-dev/shuffled/internal/exchange"
)

func listen(t *testing.T) net.Listener {
	t.Helper()
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	return l
}

// serve starts a port on loopback that reports those exchanges.
func serve(t *testing.T, c Config, exchanges ...exchange.Status) (addr string) {
	t.Helper()
	l := listen(t)
	serveOn(t, l, c, fixed(exchanges...))
	return l.Addr().String()
}

func serveOn(t *testing.T, l net.Listener, c Config, snapshot func() (Snapshot, error)) {
	c.Snapshot, c.Draining = snapshot, func() bool { return false }
	t.Cleanup(Serve(l, c).Close)
}

func fixed(exchanges ...exchange.Status) func() (Snapshot, error) {
	s := snapshotOf(exchanges...)
	s.ID = rand.Uint64()
	return func() (Snapshot, error) { return s, nil }
}

func TestWhoMaySeeUsersText(t *testing.T) {
	loopback, anywhere, socket := &net.TCPAddr{IP: net.IPv6loopback}, &net.TCPAddr{IP: net.IPv4zero}, &net.UnixAddr{Net: "unix"}
	basic := func(password string) string {
		return "Basic " + base64.StdEncoding.EncodeToString([]byte("me:"+password))
	}
	secret := Config{Token: "s3:cret"}
	for _, tt := range []struct {
		name                string
		config              Config
		listener            net.Addr
		host, authorization string
		want                int
	}{
		{"loopback", Config{}, loopback, "[::1]:7338", "", 200},
		{"loopback needs no token", secret, loopback, "localhost:7338", "", 200},
		{"a rebound name", Config{Insecure: true}, loopback, "localhost.example:7338", "", 403},
		{"a proxy's name, with the token", secret, loopback, "proxy.example", "Bearer s3:cret", 200},
		{"a Unix socket", Config{}, socket, "anything", "", 200},
		{"no token set", Config{}, anywhere, "localhost", "", 403},
		{"an empty token matches nothing", Config{}, anywhere, "localhost", basic(""), 403},
		{"insecure", Config{Insecure: true}, anywhere, "pod.example", "", 200},
		{"insecure does not waive a token", Config{Token: "s3:cret", Insecure: true}, anywhere, "localhost", "", 401},
		{"none sent", secret, anywhere, "localhost", "", 401},
		{"a prefix", secret, anywhere, "localhost", "Bearer s3", 401},
		{"a wrong password", secret, anywhere, "localhost", basic("guess"), 401},
		{"bearer", secret, anywhere, "pod.example", "bearer s3:cret", 200},
		{"basic", secret, anywhere, "pod.example", basic("s3:cret"), 200},
	} {
		r, w := httptest.NewRequest("GET", "/status", nil), httptest.NewRecorder()
		r.Host = tt.host
		r.Header.Set("Authorization", tt.authorization)
		tt.config.guard(tt.listener, func(http.ResponseWriter, *http.Request) {})(w, r)
		if prompts := w.Header().Get("WWW-Authenticate") != ""; w.Code != tt.want || prompts != (tt.want == 401) {
			t.Errorf("%s: got %d %q, prompting %v; want %d", tt.name, w.Code, w.Body, prompts, tt.want)
		}
	}
}

func TestRequestsShareSnapshotsAndOutliveAStuckLoop(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var taken atomic.Int32
		loop := make(chan struct{})
		c := cache{take: func() (Snapshot, error) { taken.Add(1); <-loop; return snapshotOf(), nil }}
		ask := func(want error, snapshots int32) {
			t.Helper()
			var requests sync.WaitGroup
			for range 20 {
				requests.Go(func() {
					if _, err := c.get(t.Context()); !errors.Is(err, want) {
						t.Errorf("got %v, want %v", err, want)
					}
				})
			}
			if requests.Wait(); taken.Load() != snapshots {
				t.Errorf("%d snapshots were taken, want %d", taken.Load(), snapshots)
			}
		}
		ask(errLoopStuck, 1)
		ask(errLoopStuck, 1)
		close(loop)
		ask(nil, 1)
		ask(nil, 1)
		time.Sleep(2 * freshFor) // on the bubble's clock
		ask(nil, 2)
	})
}

func TestProbesAndScrapesFailWhenTheLoopsDoNotAnswer(t *testing.T) {
	s := Server{config: Config{Draining: func() bool { return false }}}
	s.cache.take = func() (Snapshot, error) { return Snapshot{}, errLoopStuck }
	for _, path := range []string{"/healthz", "/readyz", "/metrics"} {
		w := httptest.NewRecorder()
		s.routes(&net.TCPAddr{}).ServeHTTP(w, httptest.NewRequest("GET", path, nil))
		if w.Code < 500 || !strings.Contains(w.Body.String(), errLoopStuck.Error()) {
			t.Errorf("%s: got %d %q", path, w.Code, w.Body)
		}
	}
}

func TestIdleConnectionsMakeWayForAProbe(t *testing.T) {
	addr := serve(t, Config{})
	var idle []net.Conn
	for range maxConnections {
		c, err := net.Dial("tcp", addr)
		if err != nil {
			t.Fatal(err)
		}
		defer c.Close()
		idle = append(idle, c)
	}
	if err := Healthy(t.Context(), addr); err != nil {
		t.Fatal(err)
	}
	_ = idle[0].SetReadDeadline(time.Now().Add(readTimeout / 2))
	if _, err := idle[0].Read(make([]byte, 1)); !errors.Is(err, io.EOF) {
		t.Errorf("the oldest connection: got %v, want it closed", err)
	}
}

func TestProfilesAreOptIn(t *testing.T) {
	off, on := serve(t, Config{}), serve(t, Config{Pprof: true})
	for _, tt := range []struct{ addr, path, refusal string }{
		{off, "heap", "404"}, {on, "heap", ""}, {on, "profile?seconds=1", ""}, {on, "profile?seconds=0", "from 1 to 300"}, {on, "", "ask for"},
	} {
		body, err := get(t.Context(), tt.addr, "/debug/pprof/"+tt.path, "")
		if tt.refusal == "" && !strings.HasPrefix(string(body), "\x1f\x8b") || tt.refusal != "" && (err == nil || !strings.Contains(err.Error(), tt.refusal)) {
			t.Errorf("%s: got %.10q and %v, want a profile or the refusal %q", tt.path, body, err, tt.refusal)
		}
	}
}

func TestFetchRefusesWhatIsNotADaemon(t *testing.T) {
	other := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "{}") }))
	defer other.Close()
	if _, _, err := Fetch(t.Context(), other.Listener.Addr().String(), ""); err == nil || !strings.Contains(err.Error(), "check --admin") {
		t.Errorf("got %v", err)
	}
}
