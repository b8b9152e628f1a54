package main

import (
	"fmt"
	"strings"
	"syscall"
	"testing"
)

func TestAReusedRunIDNeverPassesForAJobDone(t *testing.T) {
	t.Parallel()
	d := launchDaemon(t, "")
	for _, run := range []string{"monday", "tuesday"} {
		recv := d.client("recv -i 0 --run " + run)
		d.client("send -c 1", withEnv("SHUFFLED_RUN="+run), withText(run+"\n")).exits(0)
		recv.exits(0).printed(run + "\n")
	}
	d.client("recv -i 0 --run monday").exits(3, `run "monday"`, "new run id").printed("")
	d.client("send -c 1 --run monday", withText("a\n")).exits(1, `run "monday"`, "new run id")
}

func TestCommandsWithAndWithoutARunIDSayWhyTheyWait(t *testing.T) {
	t.Parallel()
	d := launchDaemon(t, "")
	recv, send := d.client("recv -i 0"), d.client("send -c 1 --run monday", withText("a\n"))
	recv.awaitStderr(`this client has no run id, and other clients of exchange "x" have run id "monday"`)
	send.awaitStderr(`this client has run id "monday", and other clients of exchange "x" have no run id`)
}

func TestRecvSaysWhatItInheritsAndFreshRefusesTo(t *testing.T) {
	t.Parallel()
	for _, run := range []string{"", " --run monday"} {
		d := launchDaemon(t, "")
		first := d.client("recv -i 0 --fresh" + run)
		rest, more := openPipe(t)
		fmt.Fprintln(more, "b")
		d.client("send -c 1 -p 2 -i 1 --label slow"+run, withStdin(rest))
		first.awaitStdout("b\n")
		d.client("send -c 1 -p 2 -i 0"+run, withText("a\n")).exits(0)
		d.client("recv -i 0 --fresh"+run).exits(1, "--fresh", "is connected").printed("")
		if text := first.signal(syscall.SIGINT).exits(130).stderr.String(); strings.Contains(text, "inherited") {
			t.Errorf("the first said: %s", text)
		}
		d.client("recv -i 0 --fresh"+run).exits(1, "--fresh").printed("")

		second := d.client("recv -i 0" + run)
		second.awaitStderr("joined a run that is already under way")
		second.awaitStderr("inherited the end of producer 0")
		second.awaitStderr(`inherited the progress of producer 1 ("slow")`)
		fmt.Fprintln(more, "c")
		second.awaitStdout("c\n")
		second.printed("c\n")
	}
}

func TestRecvGivesUpWhenItsOnlyDaemonLeavesBeforeAnyProducerCame(t *testing.T) {
	t.Parallel()
	d := launchDaemon(t, "--admin 127.0.0.1:0 --listen unix:"+shortDir(t)+"/s")
	recv := d.client("recv -i 0 --grace 2s")
	launch(t, "status --watch --json --admin "+d.Admin).awaitStdout(`"state":"connected"`)
	d.signal(syscall.SIGTERM).exits(0)
	recv.exits(1, "daemon unavailable", d.Listen[0])
}
