package admin

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
)

// mute returns an address that hangs up on every request.
func mute(t *testing.T) string {
	s := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }))
	t.Cleanup(s.Close)
	return s.Listener.Addr().String()
}

func TestASurveyNamesTheDaemonsThatDidNotAnswer(t *testing.T) {
	views, silent := sidecars(3, 2), mute(t)
	r, _, err := Survey{Addrs: []string{serve(t, Config{}, views[0]), silent, serve(t, Config{}, views[2])}}.Take(t.Context())
	if r == nil || err == nil || !strings.Contains(err.Error(), silent) {
		t.Fatalf("got %v and %v", r, err)
	}
	if !strings.Contains(r.Text(), "The daemon at "+silent+" did not answer") || r.Exchanges[0].ProducerCount != 2 || r.Daemons[1].Error == "" {
		t.Errorf("got\n%s", r.Text())
	}
	if r, _, err := (Survey{Addrs: []string{silent}}).Take(t.Context()); r != nil || err == nil {
		t.Errorf("with no answer at all: got %v and %v", r, err)
	}
}

func TestANameStandsForAllItsDaemonsAndEachCountsOnce(t *testing.T) {
	views := sidecars(2, 2)
	first := serve(t, Config{}, views[0], frozen("other", 1, 1))
	_, port, _ := net.SplitHostPort(first)
	second, err := net.Listen("tcp", "127.0.0.2:"+port)
	if err != nil {
		t.Skip("there is no second loopback address:", err)
	}
	serveOn(t, second, Config{}, fixed(views[1]))
	survey := Survey{Addrs: []string{"pods.test:" + port, first, "gone.test:" + port, "alias.test:" + port}, Exchange: "x"}
	survey.lookupHost = func(_ context.Context, host string) ([]string, error) {
		if ips := map[string][]string{"pods.test": {"127.0.0.2", "127.0.0.1"}, "alias.test": {"::ffff:127.0.0.1"}}[host]; ips != nil {
			return ips, nil
		}
		return nil, errors.New("no such host")
	}
	r, _, err := survey.Take(t.Context())
	if r == nil || err == nil || !strings.Contains(err.Error(), "gone.test") {
		t.Fatalf("got %v and %v", r, err)
	}
	if len(r.Daemons) != 3 || !slices.Equal(names(r), []string{"x"}) || r.Exchanges[0].Records != 40000 || r.Cause != CauseNone {
		t.Errorf("got\n%s", r.Text())
	}
}

func TestADaemonThatNeitherFiltersNorJudgesRowsIsUnderstood(t *testing.T) {
	const body = `{"cause":"none","exchange_count":2,"exchanges":[{"name":"y","state":"waiting"},
		{"name":"x","state":"running","consumer_count":1,"consumers":[{"state":"connected","lag_seconds":82}]}]}`
	old := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, body) }))
	defer old.Close()
	r, _, err := Survey{Addrs: []string{old.Listener.Addr().String()}, Exchange: "x"}.Take(t.Context())
	if err != nil || r.Cause != CauseConsumerSlow || r.ExchangeCount != 1 {
		t.Errorf("got %+v and %v", r, err)
	}
}
