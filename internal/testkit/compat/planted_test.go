package compat

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// planted are edits to the first release, whose text never changes, and what a check must say of each.
var planted = []struct{ check, file, old, new, want string }{
	{"Go", "client/consumer.go", ") Schema(ctx context.Context)", ") Schema(ctx context.Context, _ ...int)", "(*Consumer).Schema: changed"},
	{"Go", "frame/frame.go", "MaxNameBytes    = 255", "MaxNameBytes    = 254", "MaxNameBytes: value changed"},
	{"Python", "python/src/shuffled/_producer.py", "def idle(", "def rest(", "shuffled.Producer.idle: Public object was removed"},
	{"Python", "python/src/shuffled/_producer.py", "def abort(self, reason:", "def abort(self, *, reason:", "shuffled.Producer.abort(reason): Parameter kind was changed"},
	{"Python", "python/src/shuffled/_consumer.py", "grace: float = 60", "grace: float = 30", "shuffled.Consumer.__init__(grace): Parameter default was changed"},
	// These two move a method to a base class, and change it there.
	{"Python", "python/src/shuffled/_producer.py", "def active(", "def _active(", "shuffled.Producer.active(timeout): Parameter was removed"},
	{"Python", "python/src/shuffled/_producer.py", "class Producer:", "class Base:\n    def active(self): ...\nclass Producer(Base):", "shuffled.Producer.active(timeout): Parameter was removed"},
	{"flags", "cmd/shuffled/status.go", `short:"w" `, "", "shuffled status --watch is also -w"},
	{"flags", "cmd/shuffled/serve.go", `default:"25s"`, `default:"20s"`, "shuffled serve --drain-timeout defaults to 25s"},
	{"flags", "cmd/shuffled/link.go", `name:"tls-ca"`, `name:"ca"`, "shuffled recv --tls-ca takes a value"},
	{"flags", "cmd/shuffled/link.go", `default:"60s"`, `default:"60s" env:"GRACE"`, "shuffled send reads SHUFFLED_GRACE"},
	{"admin", "internal/exchange/status.go", `json:"stalled_seconds"`, `json:"stalled"`, "/status has .exchanges[].consumers[].stalled_seconds"},
	{"admin", "internal/exchange/status.go", `json:"share"`, `json:"share,string"`, "/status has .exchanges[].hot_keys[].share (float64)"},
	{"admin", "internal/admin/metrics.go", `gauge("lag_seconds"`, `gauge("lag"`, "/metrics has shuffled_lag_seconds"},
	{"admin", "internal/admin/metrics.go", `"lent":`, `"borrowed":`, `/metrics has shuffled_pool_bytes{state="lent"}`},
	{"admin", "internal/admin/admin.go", "GET /readyz", "GET /ready", "GET /readyz returns"},
	{"loadtest", "loadtest/internal/report/result.go", `json:"cuts"`, `json:"cut"`, "loadtest --json has .injected.cuts"},
	// These two give a client that reconnects another version. The tree still agrees with itself.
	{"wire", "frame/handshake.go", "bit(h.Manual, 4))\n", "bit(h.Manual, 4))\nif h.Resume { dst[len(dst)-7] += 2 }\n", "commands of release with the daemon of broken: through a daemon's kill"},
	{"wire", "frame/handshake.go", "v != Version &&", "len(payload) > 6 && v != Version+int(payload[6]&2) &&", "Python of release with the daemon of broken: through a daemon's kill"},
}

func TestEachKindOfBreakIsFound(t *testing.T) {
	first := releaseNames(t)[0]
	dir := unpack(t, first)
	for _, p := range planted {
		file := filepath.Join(dir, p.file)
		text, err := os.ReadFile(file)
		must(t, err)
		if !strings.Contains(string(text), p.old) {
			t.Fatalf("%s of %s does not contain %q", p.file, first, p.old)
		}
		must(t, os.WriteFile(file, []byte(strings.Replace(string(text), p.old, p.new, 1)), 0o600))
	}
	release, broken := build(t, "release", unpack(t, first)), build(t, "broken", dir)
	for kind, check := range checks {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			problems := check(t, release, broken)
			if len(problems) == 0 {
				t.Error("found no break")
			}
			for _, p := range planted {
				if p.check == kind && !slices.ContainsFunc(problems, func(found string) bool { return strings.Contains(found, p.want) }) {
					t.Errorf("did not find %q, but only:\n%s", p.want, strings.Join(problems, "\n"))
				}
			}
		})
	}
}
