package main

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/shuffled-dev/shuffled/client"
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
	recv.signal(syscall.SIGINT).exits(130, "last line on standard output may be torn")
}

func TestInterruptedWriteToAFullPipeLeavesWholeLines(t *testing.T) {
	t.Parallel()
	text := strings.Repeat(strings.Repeat("x", 98)+"\n", 50_000)
	for name, start := range map[string]func(t *testing.T, stdout setting) *process{
		"recv": func(t *testing.T, stdout setting) *process {
			d := launchDaemon(t, "")
			d.client("send -c 1", withText(text))
			return d.client("recv -i 0", stdout)
		},
		"run": func(t *testing.T, stdout setting) *process {
			return launch(t, "run -c 2 -- cat", withText(text), stdout)
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r, w := openPipe(t)
			p := start(t, withStdout(w))
			w.Close()
			_, err := io.CopyN(io.Discard, r, 99*3000)
			mustDo(t, err)
			said := p.signal(syscall.SIGTERM).exits(143).stderr.String()
			rest, err := io.ReadAll(r)
			if err != nil || len(rest)%99 != 0 || strings.Contains(said, "torn") {
				t.Errorf("the last line has %d bytes of 99, with %v and:\n%s", len(rest)%99, err, said)
			}
		})
	}
}

func TestRecvStoppedInAStalledWriteCanBeReplaced(t *testing.T) {
	t.Parallel()
	var text strings.Builder
	for i := range 200_000 {
		fmt.Fprintln(&text, i)
	}
	d := launchDaemon(t, "")
	r, w := openPipe(t)
	send, first := d.client("send -c 1", withText(text.String())), d.client("recv -i 0", withStdout(w))
	w.Close()
	_, err := r.Read(make([]byte, 1))
	mustDo(t, err)
	first.signal(syscall.SIGTERM).exits(143)
	before, err := io.ReadAll(r)
	mustDo(t, err)
	after := d.client("recv -i 0").exits(0).stdout.String()
	if all := text.String(); !strings.HasPrefix(all[1:], string(before)) || !strings.HasSuffix(all, after) || 1+len(before)+len(after) < len(all) {
		t.Errorf("%d bytes and then %d do not cover the %d that were sent", 1+len(before), len(after), len(all))
	}
	send.exits(0)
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

func TestAnEventThatStandsForManyProducersNamesNoIndex(t *testing.T) {
	t.Parallel()
	path := filepath.Join(t.TempDir(), "stderr")
	file, err := os.Create(path)
	mustDo(t, err)
	defer file.Close()
	for _, kind := range []client.EventKind{client.EventProducerLost, client.EventProducerReplaced} {
		noteEvent(newConsole(file), client.Event{Kind: kind, Producer: -1, Label: "7 more producers"})
	}
	if text := readText(t, path); strings.Count(text, "shuffled: 7 more producers ") != 2 {
		t.Errorf("got %q", text)
	}
}
