package main

import (
	"encoding/json"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/shuffled-dev/shuffled/internal/admin"
)

func TestStatusWatchesAJobWhoseNameIsHostile(t *testing.T) {
	t.Parallel()
	const name = "\x1b[2J\u009b\u202e\U000e0001é"
	d := launchDaemon(t, "--admin 127.0.0.1:0")
	launch(t, "status --admin "+d.Admin).exits(0).awaitStdout("No exchange is running.\n")
	text, lines := launch(t, "status --watch --admin "+d.Admin), launch(t, "status --watch --json --admin "+d.Admin)
	launch(t, "send --consumers 1 --addr "+d.Listen[0], withArgs("--exchange", name), withText("a\n"))

	text.awaitStdout(`In "\x1b[2J\u009b\u202e\U000e0001é", consumer 0 has not connected`)
	text.awaitStdout("consumer 0  missing")
	lines.awaitStdout(`"cause":"consumer_missing"`)
	for _, watch := range []*process{text, lines} {
		if out := watch.signal(syscall.SIGINT).exits(0).stdout.String(); strings.ContainsAny(out, "\x1b\u009b\u202e\U000e0001") {
			t.Errorf("%v printed control characters: %q", watch.cmd.Args, out)
		}
	}
	var last admin.Report
	for line := range strings.Lines(lines.stdout.String()) {
		mustDo(t, json.Unmarshal([]byte(line), &last))
	}
	if got := last.Exchanges[0].Name; got != name {
		t.Errorf("JSON holds the name %q, want %q", got, name)
	}
}

func TestStatusSendsTheToken(t *testing.T) {
	t.Parallel()
	file := filepath.Join(t.TempDir(), "token")
	mustDo(t, os.WriteFile(file, []byte("secret\n"), 0o600))
	d := launchDaemon(t, "--admin :0", withArgs("--token-file", file))
	status := "status --admin 127.0.0.1" + d.Admin[strings.LastIndex(d.Admin, ":"):]

	launch(t, status).exits(1, "requires its token", "SHUFFLED_TOKEN").printed("")
	launch(t, status, withEnv("SHUFFLED_TOKEN=guess")).exits(1, "not the daemon's")
	launch(t, status, withEnv("SHUFFLED_TOKEN=secret")).exits(0)
	launch(t, status, withArgs("--token-file", file)).exits(0)
}

func TestStatusMergesDaemonsAndFindsAConsumerThatLacksOne(t *testing.T) {
	t.Parallel()
	a, b := launchDaemon(t, "--admin 127.0.0.1:0"), launchDaemon(t, "--admin 127.0.0.1:0")
	launch(t, "recv -e x -i 0 --addr "+a.Listen[0])
	launch(t, "recv -e other -i 0 --addr "+a.Listen[0])
	launch(t, "send -e x --producers 2 --consumers 1 -i 0 --addr "+a.Listen[0], withText("a\n")).exits(0)
	launch(t, "send -e x --producers 2 --consumers 1 -i 1 --addr "+b.Listen[0], withText("b\n"))

	status := "status --exchange x --admin " + a.Admin + "," + b.Admin
	launch(t, status+" --watch").awaitStdout("consumer 0 is missing from " + b.Admin + " but connected elsewhere")
	gone := "unix:" + filepath.Join(t.TempDir(), "gone")
	out := launch(t, status+","+gone).exits(1, "no admin port answers at "+gone).stdout.String()
	if strings.Count(out, "\nexchange ") != 1 || !strings.Contains(out, "at 2 daemons") || !strings.Contains(out, gone+" did not answer") {
		t.Errorf("got\n%s", out)
	}
}

func TestTheCommandsThatAnIdleDaemonOffersWork(t *testing.T) {
	t.Parallel()
	d := launchDaemon(t, "--admin 127.0.0.1:0")
	out := launch(t, "status --admin "+d.Admin).exits(0).stdout.String()
	commands := regexp.MustCompile(`shuffled ((?:recv|send) [^|\n]*)`).FindAllStringSubmatch(out, -1)
	if len(commands) != 2 || strings.Count(out, "--addr "+d.Listen[0]) != 2 {
		t.Fatalf("got\n%s", out)
	}
	recv := launch(t, commands[0][1])
	launch(t, commands[1][1], withText("1\n")).exits(0)
	recv.exits(0).printed("1\n")
}

func TestExchangeMetricsAreBounded(t *testing.T) {
	t.Parallel()
	launch(t, "serve --listen 127.0.0.1:0 --admin off --exchange-metrics 65").exits(1, "--exchange-metrics is 65", "from 0 to 64")
}

func TestStatusFindsHeadersThatDifferBetweenDaemons(t *testing.T) {
	t.Parallel()
	a, b := launchDaemon(t, "--admin 127.0.0.1:0"), launchDaemon(t, "--admin 127.0.0.1:0")
	a.client("send -c 1 -p 2 -i 0 -k csv:id", withText("id,salary\n1,2\n"))
	b.client("send -c 1 -p 2 -i 1 -k csv:id", withText("salary,id\n2,1\n"))
	status := "status --admin " + a.Admin + "," + b.Admin
	watch := launch(t, status+" --watch --json")
	watch.awaitStdout(`"cause":"conflict"`)
	if out := watch.stdout.String(); !strings.Contains(out, "CSV header") || strings.Contains(out, "salary") {
		t.Errorf("got %s", out)
	}
	launch(t, status+" -e typo").exits(0).awaitStdout(`No exchange is named "typo". Names in use include "x".`)
}
