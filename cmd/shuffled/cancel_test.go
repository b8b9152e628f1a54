package main

import (
	"encoding/json"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/shuffled-dev/shuffled/internal/admin"
)

func TestCancelEndsARunAtSeveralDaemonsAndFreesItsName(t *testing.T) {
	t.Parallel()
	a, b := launchDaemon(t, ""), launchDaemon(t, "")
	both := " -e x --addr " + a.Listen[0] + "," + b.Listen[0]
	recv := launch(t, "recv -i 0"+both)
	clients := []*process{recv, a.client("send -c 1 -p 2 -i 0", withOpenText(t, "a\n")), b.client("send -c 1 -p 2 -i 1", withOpenText(t, "b\n"))}
	recv.awaitStdout("a\n")
	recv.awaitStdout("b\n")
	launch(t, "cancel --label operator"+both).exits(0, `exchange "x" is cancelled`).printed("")
	for _, c := range clients {
		c.exits(1, `cancelled by "operator"`)
	}
	launch(t, "cancel"+both).exits(1, "has already ended")

	recv = launch(t, "recv -i 0"+both)
	b.client("send -c 1", withText("again\n")).exits(0)
	recv.exits(0).printed("again\n")
}

func TestCancelNeedsTheTokenAndTheRunID(t *testing.T) {
	t.Parallel()
	token := withEnv("SHUFFLED_TOKEN=secret")
	d := launchDaemon(t, "", token)
	d.client("cancel", token).exits(1, `there is no exchange "x"`)
	recv, send := d.client("recv -i 0 --run monday", token), d.client("send -c 1 --run monday", token, withOpenText(t, "a\n"))
	recv.awaitStdout("a\n")

	d.client("cancel --run monday").exits(1, "requires a token")
	d.client("cancel", token).exits(1, `there is one with --run "monday"`)
	d.client("cancel --run tuesday", token).exits(1, `there is no run "tuesday"`)
	d.client("cancel", token, withEnv("SHUFFLED_RUN=monday")).exits(0, `run "monday"`)
	recv.exits(1, "cancelled")
	send.exits(1, "cancelled")
}

func TestCancelFailsIfADaemonIsDownButTellsTheRest(t *testing.T) {
	t.Parallel()
	d := launchDaemon(t, "")
	recv := d.client("recv -i 0")
	d.client("send -c 1", withOpenText(t, "a\n"))
	recv.awaitStdout("a\n")
	launch(t, "cancel -e x --addr unix:absent.sock,"+d.Listen[0]).exits(1, "unix:absent.sock was not told")
	recv.exits(1, "cancelled")
}

func TestFailedCancelledAndRefusedRunsStayListed(t *testing.T) {
	t.Parallel()
	d := launchDaemon(t, "--admin 127.0.0.1:0 --memory 32MiB")
	started := func(run string) (send, recv *process) {
		recv, send = d.client("recv -i 0 --run "+run), d.client("send -c 1 --run "+run, withOpenText(t, "a\n"))
		recv.awaitStdout("a\n")
		return send, recv
	}
	send, recv := started("interrupted")
	send.signal(syscall.SIGINT).exits(130)
	recv.exits(1)
	send, recv = started("unwanted")
	d.client("cancel --run unwanted").exits(0)
	send.exits(1)
	recv.exits(1)
	d.client("send -p 200 -c 200 --run huge", withText("a\n")).exits(1, "--memory")

	var report admin.Report
	mustDo(t, json.Unmarshal([]byte(launch(t, "status --json --admin "+d.Admin).exits(0).stdout.String()), &report))
	text := launch(t, "status --admin "+d.Admin).exits(0).stdout.String()
	for _, want := range []struct{ run, state, reason string }{
		{"interrupted", "failed", "SIGINT"}, {"unwanted", "failed", "cancelled by"}, {"huge", "refused", "--memory"},
	} {
		listed := slices.ContainsFunc(report.Exchanges, func(x admin.Exchange) bool {
			return x.Run == want.run && x.State == want.state && strings.Contains(x.Error, want.reason) && x.EndedSeconds > 0
		})
		if !listed || !strings.Contains(text, want.reason) {
			t.Errorf("no sign of %+v in %+v\n%s", want, report.Exchanges, text)
		}
	}
}

func TestEachDaemonsErrorHasItsOwnLine(t *testing.T) {
	t.Parallel()
	a, b := launchDaemon(t, ""), launchDaemon(t, "")
	for _, command := range []string{"cancel -e x --addr " + a.Listen[0] + "," + b.Listen[0], "cancel -e x --addr unix:a,unix:b", "status --admin unix:a,unix:b"} {
		if text := launch(t, command).exits(1).stderr.String(); strings.Count(text, "\n") != 2 || strings.Count("\n"+text, "\nshuffled: ") != 2 {
			t.Errorf("%s printed %q", command, text)
		}
	}
}
