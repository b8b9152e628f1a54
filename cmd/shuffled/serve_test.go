package main

import (
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/shuffled-dev/shuffled/client"
	"github.com/shuffled-dev/shuffled/internal/testkit/certtest"
)

func (d *daemonProcess) readiness() int {
	d.t.Helper()
	response, err := http.Get("http://" + d.Admin + "/readyz")
	mustDo(d.t, err)
	response.Body.Close()
	return response.StatusCode
}

func TestSidecarThatStopsFirstLetsTheApplicationFinish(t *testing.T) {
	t.Parallel()
	d := launchDaemon(t, "--admin 127.0.0.1:0")
	recv := d.client("recv -i 0")
	application, err := client.NewProducer(client.ProducerConfig{Addr: d.Listen[0], Exchange: "x", Consumers: 1})
	mustDo(t, err)
	defer application.Abort(nil)
	mustDo(t, application.Send(t.Context(), nil, []byte("before")))
	recv.awaitStdout("before\n")
	if code := d.readiness(); code != http.StatusOK {
		t.Fatalf("readiness is %d before the signal", code)
	}
	d.signal(syscall.SIGTERM).until("readiness failing", func() bool { return d.readiness() == http.StatusServiceUnavailable })
	launch(t, "health --admin "+d.Admin).exits(0)
	launch(t, "status --admin "+d.Admin).exits(0).awaitStdout("x")

	mustDo(t, application.Send(t.Context(), nil, []byte("after")))
	mustDo(t, application.Close(t.Context()))
	recv.exits(0).printed("before\nafter\n")
	d.exits(0)
}

func TestSidecarCountsWhatIsUndelivered(t *testing.T) {
	t.Parallel()
	for _, grace := range []string{"100ms", "1h"} {
		d := launchDaemon(t, "--drain-timeout "+grace)
		recv := d.client("recv -i 0")
		d.client("send -c 2 --partitioner broadcast", withOpenText(t, "a\nb\nc\n"))
		recv.awaitStdout("c\n")
		recv.signal(syscall.SIGINT).exits(130) // having confirmed its three; consumer 1 never comes
		d.signal(syscall.SIGTERM).awaitStderr("draining")
		if grace == "1h" {
			d.signal(syscall.SIGINT)
		}
		d.exits(1, "3 records were undelivered")
	}
}

func TestSidecarExitsAfterTheJobThatStartedBeforeIt(t *testing.T) {
	t.Parallel()
	addr := "unix:" + filepath.Join(shortDir(t), "s")
	send, recv := launch(t, "send -e x -c 1 -a "+addr, withText("a\n")), launch(t, "recv -e x -i 0 -a "+addr)
	send.awaitStderr("waiting for the daemon")
	recv.awaitStderr("waiting for the daemon")
	d := launchDaemon(t, "--exit-when-finished --listen "+addr)
	send.exits(0)
	recv.exits(0).printed("a\n")
	d.exits(0)
}

func TestSidecarFailsWithItsJob(t *testing.T) {
	t.Parallel()
	d := launchDaemon(t, "--exit-when-finished")
	d.client("send -c 1 -k field:2", withText("bad\n")).exits(1)
	d.exits(1, "exchanges failed")
}

// passes checks that a record gets through d with those flags.
func (d *daemonProcess) passes(flags string, settings ...setting) {
	d.t.Helper()
	recv := d.client("recv -i 0 "+flags, settings...)
	d.client("send -c 1 "+flags, append(settings, withText("a\n"))...).exits(0)
	recv.exits(0).printed("a\n")
}

func TestTokenIsRequiredAndNeverLogged(t *testing.T) {
	t.Parallel()
	path := filepath.Join(t.TempDir(), "token")
	mustDo(t, os.WriteFile(path, []byte("right-secret\r\n"), 0o600))
	d := launchDaemon(t, "--log-level debug", withArgs("--token-file", path))
	d.client("recv -i 0").exits(1, "requires a token")
	d.client("send -c 1", withEnv("SHUFFLED_TOKEN=wrong-secret")).exits(1, "token is not the daemon's")
	d.passes("", withEnv("SHUFFLED_TOKEN=right-secret"))
	d.passes("", withEnv("SHUFFLED_TOKEN=wrong-secret"), withArgs("--token-file", path))
	if log := d.signal(syscall.SIGTERM).exits(0).stderr.String(); strings.Contains(log, "secret") {
		t.Errorf("a token is in the log:\n%s", log)
	}
}

func withIdentity(v certtest.Volume) setting {
	return withArgs("--tls-client-cert", v.Cert, "--tls-client-key", v.Key)
}

func TestTLSRefusalsNameTheCause(t *testing.T) {
	t.Parallel()
	v, stranger := certtest.New(t), certtest.New(t)
	d, trust := launchDaemon(t, "", withArgs("--tls-cert", v.Cert, "--tls-key", v.Key), withArgs("--tls-client-ca", v.CA)), withArgs("--tls-ca", v.CA)
	d.client("send -c 1").exits(1, "requires TLS", "plain text")
	d.client("recv -i 0", trust).exits(1, "wants a client certificate")
	d.client("recv -i 0", trust, withIdentity(stranger)).exits(1, "wants a client certificate")
	d.client("send -c 1", withIdentity(v), withArgs("--tls-ca", stranger.CA)).exits(1, "certificate is not trusted")
	d.client("send -c 1 --tls-server-name other.test", trust, withIdentity(v)).exits(1, "not other.test")
	launchDaemon(t, "").client("recv -i 0 --tls").exits(1, "uses TLS and the daemon does not")
	d.passes("--tls-server-name daemon.test", trust, withIdentity(v))
}

func TestCertificatesRotateWithoutRestart(t *testing.T) {
	t.Parallel()
	v := certtest.New(t)
	old := v.Current(t)
	d := launchDaemon(t, "", withArgs("--tls-cert", v.Cert, "--tls-key", v.Key), withArgs("--tls-client-ca", v.CA))
	d.passes("", withIdentity(old), withArgs("--tls-ca", old.CA))
	v.Rotate(t)
	d.client("recv -i 0", withIdentity(old), withArgs("--tls-ca", v.CA)).exits(1, "wants a client certificate")
	d.passes("", withIdentity(v), withArgs("--tls-ca", v.CA))
}

func TestWhichAddressesLeaveTheMachine(t *testing.T) {
	for addr, want := range map[string]bool{
		"127.0.0.1:1": false, "[::1]:1": false, "localhost:1": false, "unix:s": false, "nonsense": false,
		":1": true, "0.0.0.0:1": true, "192.0.2.1:1": true, "daemon.test:1": true,
	} {
		if got := leavesMachine(addr); got != want {
			t.Errorf("%s: got %v", addr, got)
		}
	}
}
