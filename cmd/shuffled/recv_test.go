package main

import (
	"strings"
	"syscall"
	"testing"
)

func TestRecvOnBrokenPipeLeavesRecordsForTheNext(t *testing.T) {
	t.Parallel()
	d := launchDaemon(t, "")
	send := d.client("send -c 1", withText("a\nb\n"))
	r, w := openPipe(t)
	r.Close()
	d.client("recv -i 0", withStdout(w)).exits(141, "standard output was closed")
	next := d.client("recv -i 0").exits(0)
	next.printed("a\nb\n")
	if n := strings.Count(next.stderr.String(), "earlier consumer"); n != 1 {
		t.Errorf("%d notes of redelivery, want 1", n)
	}
	send.exits(0)
}

func TestInterruptedRecvHasConfirmedWhatItPrinted(t *testing.T) {
	t.Parallel()
	d := launchDaemon(t, "")
	r, w := openPipe(t)
	send, first := d.client("send -c 1", withStdin(r)), d.client("recv -i 0")
	_, err := w.WriteString("a\n")
	mustDo(t, err)
	first.awaitStdout("a\n")
	first.signal(syscall.SIGINT).exits(130)
	_, err = w.WriteString("b\n")
	mustDo(t, err)
	w.Close()
	d.client("recv -i 0").exits(0).printed("b\n")
	send.exits(0)
}

func TestRecvCanBeInterruptedInAStalledWrite(t *testing.T) {
	t.Parallel()
	d := launchDaemon(t, "")
	d.client("send -c 1", withText(strings.Repeat("x", 1<<20)))
	r, w := openPipe(t)
	recv := d.client("recv -i 0", withStdout(w))
	_, err := r.Read(make([]byte, 1))
	mustDo(t, err)
	recv.signal(syscall.SIGINT).exits(130)
}

func TestRecvNotesReplacedProducer(t *testing.T) {
	t.Parallel()
	d := launchDaemon(t, "")
	recv, first := d.client("recv -i 0"), d.client("send -c 1", withOpenText(t, "a\n"))
	recv.awaitStdout("a\n")
	d.client("send -c 1", withText("b\n")).exits(1, "--replace")
	d.client("send -c 1 --replace --label rerun", withText("b\n")).exits(0)
	recv.exits(0, `producer 0 was replaced by "rerun"`).printed("a\nb\n")
	first.exits(1, "replaced")
}

func TestRecvOutlivesProducersOfOpenExchange(t *testing.T) {
	t.Parallel()
	d := launchDaemon(t, "")
	recv := d.client("recv -i 0")
	d.client("send -c 1 -p 0", withText("a\n")).exits(0)
	lost := d.client("send -c 1 -p 0 --label east", withOpenText(t, "b\n"))
	recv.awaitStdout("b\n")
	lost.signal(syscall.SIGINT).exits(130)
	recv.awaitStderr(`("east") left without finishing`)
	d.client("send -c 1 -p 0", withText("c\n")).exits(0)
	recv.awaitStdout("a\nb\nc\n")
}

func TestRecvReadsFromSeveralDaemons(t *testing.T) {
	t.Parallel()
	east, west := launchDaemon(t, ""), launchDaemon(t, "")
	recv := launch(t, "recv -e x -i 0 --addr "+east.Listen[0]+","+west.Listen[0])
	east.client("send -c 1 -p 2 -i 0", withText("a\n")).exits(0)
	west.client("send -c 1 -p 2 -i 1", withText("b\n")).exits(0)
	recv.exits(0).printed("a\nb\n")
}
