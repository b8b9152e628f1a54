package main

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"
)

func withScript(script string) setting { return withArgs("--", "sh", "-c", script) }

func TestRunShardsRealFilesByField(t *testing.T) {
	t.Parallel()
	files, dir := apiFiles(t), t.TempDir()
	launch(t, "run --consumers 4 --key field:2", withArgs(files...), withEnv("DIR="+dir), withScript(`cat > "$DIR/$SHUFFLED_INDEX"`)).exits(0)
	var shards []string
	for i := range 4 {
		shards = append(shards, readText(t, filepath.Join(dir, fmt.Sprint(i))))
	}
	checkShards(t, files, shards)
}

func TestRunPassesLongLinesOnWhole(t *testing.T) {
	t.Parallel()
	var lines []string
	for i := range 26 {
		lines = append(lines, strings.Repeat(string(rune('a'+i)), 20000*i+1)+"\n")
	}
	text := strings.Join(lines, "")
	got := launch(t, "run -c 4 -- cat", withText(text)).exits(0).stdout.String()
	for line := range strings.Lines(got) {
		if !strings.Contains("\n"+text, "\n"+line) {
			t.Fatalf("a line of %d bytes that starts with %.1q is not one of the input's", len(line), line)
		}
	}
	if len(got) != len(text) {
		t.Errorf("got %d bytes, want %d", len(got), len(text))
	}
}

func TestRunAdmitsManyConsumersWithTheLargestRecords(t *testing.T) {
	t.Parallel()
	launch(t, "run -c 60 --max-record 64MiB -- cat", withText("a\n")).exits(0).printed("a\n")
}

func TestRunReadsFileWhoseNameIsNotUTF8(t *testing.T) {
	t.Parallel()
	path := filepath.Join(t.TempDir(), "caf\xe9")
	if err := os.WriteFile(path, []byte("a\n"), 0o600); err != nil {
		t.Skipf("the file system refuses such names: %v", err)
	}
	launch(t, "run -c 1", withArgs(path, "--", "cat")).exits(0).printed("a\n")
}

func TestRunFailsWhenWorkerClosesItsInputAndLivesOn(t *testing.T) {
	t.Parallel()
	if _, err := os.Stat("/proc/self/fd"); err != nil {
		t.Skip("without /proc this is noticed when the worker exits")
	}
	launch(t, "run -c 1", withText(strings.Repeat("line\n", 1<<20)), withScript("exec <&-; sleep 600")).exits(1, "worker 0 (sh) stopped reading")
}

// Every process that a worker starts inherits the write end of a named pipe, so its end
// of file shows that all of them have gone.
func TestRunLeavesNothingBehind(t *testing.T) {
	t.Parallel()
	const prelude = `exec 3>"$WITNESS"; sleep 600 & echo up $SHUFFLED_INDEX >&2; `
	for name, c := range map[string]struct {
		script  string
		trigger func(p *process, stdin, stdout *os.File)
		code    int
		message string
	}{
		"Ctrl-C": {"cat; echo took it for the end >&2", func(p *process, _, _ *os.File) { p.signal(syscall.SIGINT) }, 130, "interrupted by SIGINT"},
		"SIGTERM that workers ignore": {
			"trap '' TERM; cat; echo took it for the end >&2", func(p *process, _, _ *os.File) { p.signal(syscall.SIGTERM) }, 143, "interrupted by SIGTERM",
		},
		"a worker fails": {"read line; exit 7", func(_ *process, in, _ *os.File) { fmt.Fprintln(in, "a b") }, 1, "(sh) failed: exit status 7"},
		"bad input":      {"cat; echo took it for the end >&2", func(_ *process, in, _ *os.File) { fmt.Fprintln(in, "a") }, 1, "standard input, line 1"},
		"closed output": {"cat", func(_ *process, in, out *os.File) {
			out.Close()
			fmt.Fprintln(in, "a b")
		}, 141, ""},
		"Ctrl-C with stalled output": {"yes", func(p *process, _, _ *os.File) { p.signal(syscall.SIGINT) }, 130, "interrupted"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			tmp, path := shortDir(t), filepath.Join(t.TempDir(), "witness")
			mustDo(t, syscall.Mkfifo(path, 0o600))
			stdinR, stdinW := openPipe(t)
			stdoutR, stdoutW := openPipe(t)
			p := launch(t, "run -c 2 -k field:2", withScript(prelude+c.script), withStdin(stdinR), withStdout(stdoutW), withEnv("TMPDIR="+tmp), withEnv("WITNESS="+path))
			witness, err := os.Open(path)
			mustDo(t, err)
			defer witness.Close()
			p.awaitStderr("up 0")
			p.awaitStderr("up 1")
			c.trigger(p, stdinW, stdoutR)
			if text := p.exits(c.code, c.message).stderr.String(); strings.Contains(text, "took it") || c.message == "" && strings.Contains(text, "shuffled:") {
				t.Errorf("standard error has:\n%s", text)
			}
			select {
			case err := <-inBackground(func() error { _, err := io.ReadAll(witness); return err }):
				mustDo(t, err)
			case <-time.After(testPatience):
				t.Error("a process is left")
			}
			if left, err := os.ReadDir(tmp); err != nil || len(left) > 0 {
				t.Errorf("files are left: %v, %v", left, err)
			}
		})
	}
}
