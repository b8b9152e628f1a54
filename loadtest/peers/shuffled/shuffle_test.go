package main

import (
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/shuffled-dev/shuffled/loadtest/peers/internal/harness"
)

func TestEveryWayToCallDeliversEachRecord(t *testing.T) {
	daemon := filepath.Join(t.TempDir(), "shuffled")
	if out, err := exec.Command("go", "build", "-C", "../../..", "-o", daemon, "./cmd/shuffled").CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	for name := range calls {
		for _, o := range []options{
			{Options: harness.Options{Size: 16}},
			{Options: harness.Options{Size: 1000, Rate: 1000}, StringKeys: true, TLS: true},
		} {
			o.Server, o.Calls, o.Duration = daemon, name, 50*time.Millisecond
			r, err := run(o)
			if err != nil || r.Lost+r.Duplicated+r.Reordered+r.Corrupted != 0 || o.Paced() != (r.LatencyP50Micros > 0) ||
				r.DaemonPeakRSSBytes == 0 || r.ClientPeakRSSBytes == 0 {
				t.Errorf("%+v: got %+v, %v", o, r, err)
			}
		}
	}
}
