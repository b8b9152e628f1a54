package main

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/klauspost/compress/zstd"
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

// The witness is as above, and also takes the word of any process that saw its input end.
func TestKilledRunTakesItsWorkersAlong(t *testing.T) {
	t.Parallel()
	const finish = "{ read line; echo up $SHUFFLED_INDEX >&2; cat; echo took it for the end >&3; }"
	for name, script := range map[string]string{
		"the worker reads":          finish,
		"its children read":         "cat | " + finish + "; sleep 600",
		"a child has its own group": `command -v setsid >/dev/null || setsid() { "$@"; }; setsid sh -c '` + finish + `'; sleep 600`,
		"it feeds a child":          `mkfifo "$WITNESS$$"; ` + finish + ` <"$WITNESS$$" & exec cat >"$WITNESS$$"`,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			path := filepath.Join(t.TempDir(), "witness")
			mustDo(t, syscall.Mkfifo(path, 0o600))
			p := launch(t, "run -c 2", withScript(`exec 3>"$WITNESS"; `+script), withOpenText(t, "a\nb\n"), withEnv("TMPDIR="+shortDir(t)), withEnv("WITNESS="+path))
			witness, err := os.Open(path)
			mustDo(t, err)
			defer witness.Close()
			p.awaitStderr("up 0")
			p.awaitStderr("up 1")
			p.signal(syscall.SIGKILL)
			var said strings.Builder
			select {
			case err := <-inBackground(func() error { _, err := io.Copy(&said, witness); return err }):
				if err != nil || said.Len() > 0 {
					t.Errorf("got %q, %v", &said, err)
				}
			case <-time.After(testPatience):
				t.Error("a process is left")
			}
		})
	}
}

func TestRunNamesTMPDIRWhenItIsTooLongForASocket(t *testing.T) {
	t.Parallel()
	dir := filepath.Join(t.TempDir(), strings.Repeat("d", 110))
	mustDo(t, os.Mkdir(dir, 0o700))
	launch(t, "run -c 1 -- cat", withEnv("TMPDIR="+dir)).exits(1, "choose a shorter one, by setting TMPDIR")
}

func TestRunDropsTheHalfLineOfAWorkerThatItEnds(t *testing.T) {
	t.Parallel()
	p := launch(t, "run -c 1", withOpenText(t, ""), withScript(`printf 'whole\nhalf'; exec cat`))
	p.awaitStdout("whole\n")
	p.signal(syscall.SIGTERM).exits(143).printed("whole\n")
}

func TestRunReadsArchivesAndFailsOnACutOne(t *testing.T) {
	t.Parallel()
	text := "id,city\n" + strings.Repeat("1,Lyon\n", 100_000)
	var gz, zst bytes.Buffer
	encoder, err := zstd.NewWriter(&zst)
	mustDo(t, err)
	for archive, w := range map[*bytes.Buffer]io.WriteCloser{&gz: gzip.NewWriter(&gz), &zst: encoder} {
		_, err := io.WriteString(w, text)
		mustDo(t, cmp.Or(err, w.Close()))
		path := filepath.Join(t.TempDir(), "orders")
		mustDo(t, os.WriteFile(path, archive.Bytes(), 0o600))
		launch(t, "run -c 1 -k csv:city", withArgs(path, "--", "cat")).exits(0).printed(text)
		launch(t, "run -c 1 -- cat", withText(archive.String())).exits(0).printed(text)

		cut := archive.String()[:archive.Len()-3]
		launch(t, "run -c 2 -- wc -l", withText(cut)).exits(1, "standard input, line", "cut short").printed("")
		d := launchDaemon(t, "")
		recv := d.client("recv -i 0")
		d.client("send -c 1", withText(cut)).exits(1, "cut short")
		recv.exits(1, "cut short")
	}
}
