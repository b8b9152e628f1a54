package main

import (
	"io"
	"os"
	"strconv"
	"strings"
	"syscall"
	"testing"
)

func TestAStoredExchangeIsReadAfterItsProducersAndItsDaemonHaveGone(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	serve := "--data-dir " + dir + " --disk 2TB --listen unix:" + shortDir(t) + "/s"
	d := launchDaemon(t, serve)
	launch(t, "serve --admin off --listen 127.0.0.1:0 --data-dir "+dir).exits(1, "another daemon is using")
	d.client("send --store -c 3 --partitioner rebalance -k csv:id", withText("id\na\nb\nc\nd\n")).exits(0)
	d.signal(syscall.SIGKILL).exits(-1)

	d = launchDaemon(t, serve)
	for range 2 {
		d.client("recv -i 0 --header").exits(0).printed("id\na\nd\n")
	}
	d.client("recv -i 1-2").exits(0).printed("b\nc\n")
	d.client("recv -i 1-3").exits(1, "index 3 is out of range")
	d.client("recv -i 2-1").exits(2, "rising range")
	d.client("send --store -c 3 --partitioner rebalance -k csv:id", withText("id\ntoday\n")).exits(1, "differs")
	d.client("cancel").exits(0)
	if files, err := os.ReadDir(dir); len(files) > 0 || err != nil {
		t.Errorf("cancel left %v, %v", files, err)
	}
}

func TestAStoredProducerThatFailsCanBeRunAgain(t *testing.T) {
	t.Parallel()
	d := launchDaemon(t, "--data-dir "+t.TempDir())
	recv := d.client("recv -i 0")
	input, feed := openPipe(t)
	killed := d.client("send --store -c 1", withStdin(input))
	_, err := io.WriteString(feed, "lost\n")
	mustDo(t, err)
	recv.awaitStderr("a producer to finish storing")
	killed.signal(syscall.SIGKILL).exits(-1)
	d.client("send --store -c 1 -k json:id", withText("{\"id\":1}\nnot JSON\n")).exits(1)
	d.client("send --store -c 1", withText("kept\n")).exits(0)
	recv.exits(0).printed("kept\n")
}

func TestStoringNeedsADirectory(t *testing.T) {
	t.Parallel()
	launchDaemon(t, "").client("send --store -c 1", withText("a\n")).exits(1, "start it with --data-dir")
}

func TestTheExampleOfStoredExchangesReadsEveryLine(t *testing.T) {
	t.Parallel()
	lines, socket := 0, "unix:"+shortDir(t)+"/s"
	for _, file := range apiFiles(t) {
		lines += strings.Count(readText(t, file), "\n")
	}
	script := "export SHUFFLED_ADMIN=off SHUFFLED_ADDR=" + socket + " SHUFFLED_LISTEN=" + socket + "\n" + example(t, "docs/stored.md", "# Stored exchanges")
	if counts := strings.Fields(string(runShell(t, t.TempDir(), script))); len(counts) != 2 || counts[1] != strconv.Itoa(lines) {
		t.Errorf("counted %v of %d lines", counts, lines)
	}
}
