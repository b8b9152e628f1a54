package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
)

func inDir(dir string) setting { return func(c *exec.Cmd) { c.Dir = dir } }

// withFileLimit makes writing a file fail past some hundreds of kilobytes, as on a full disk.
func withFileLimit(c *exec.Cmd) {
	c.Path, c.Args = "/bin/sh", append([]string{"sh", "-c", `ulimit -f 512; exec "$@"`, "sh"}, c.Args...)
}

func isEmpty(dir string) bool {
	left, err := os.ReadDir(dir)
	return err == nil && len(left) == 0
}

func TestJobsShardRealFilesThoughEveryWorkerFailsOnce(t *testing.T) {
	t.Parallel()
	files, dir, tmp := apiFiles(t), t.TempDir(), shortDir(t)
	launch(t, "run -c 5 --jobs 2 --retries 1 -k field:2 -o part-{}", withArgs(files...), inDir(dir), withEnv("TMPDIR="+tmp),
		withScript(`if mkdir tried$SHUFFLED_INDEX; then head -n 1000; exit 1; fi; cat`)).exits(0)
	var shards []string
	for i := range 5 {
		shards = append(shards, readText(t, filepath.Join(dir, fmt.Sprint("part-", i))))
	}
	if checkShards(t, files, shards); !isEmpty(tmp) {
		t.Error("temporary files are left")
	}
}

// Each worker waits for its partner, so too few at once would hang, and the log shows too many.
func TestJobsRunThatManyAtOnce(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	launch(t, "run -c 8 --jobs 2", inDir(dir), withScript(
		`echo start >>log; touch $SHUFFLED_INDEX; until [ -e $((SHUFFLED_INDEX ^ 1)) ]; do sleep 0.01; done; echo end >>log`)).exits(0)
	log, running := readText(t, filepath.Join(dir, "log")), 0
	for line := range strings.Lines(log) {
		if running += map[string]int{"start\n": 1, "end\n": -1}[line]; running > 2 {
			t.Fatalf("three ran at once:\n%s", log)
		}
	}
}

func TestJobsKeepEachWorkersLinesTogether(t *testing.T) {
	t.Parallel()
	got := launch(t, "run -c 4 --jobs 4", withScript(`yes $SHUFFLED_INDEX | head -n 300000`)).exits(0).stdout.String()
	for i := range 4 {
		if !strings.Contains(got, strings.Repeat(fmt.Sprintln(i), 300000)) {
			t.Errorf("the lines of worker %d are not together", i)
		}
	}
}

func TestRetryWaitsForTheFailedAttemptsChildren(t *testing.T) {
	t.Parallel()
	launch(t, "run -c 1 --retries 1", inDir(t.TempDir()), withScript(`
		if mkdir tried; then
			(trap 'echo late; touch ended; exit' TERM; touch ready; while :; do sleep 0.01; done) &
			until [ -e ready ]; do sleep 0.01; done; exit 1
		fi; ls ended`)).exits(0).printed("ended\n")
}

func TestJobsReportProgress(t *testing.T) {
	t.Parallel()
	p := launch(t, "run -c 3 --jobs 1", withEnv("TMPDIR="+shortDir(t)), withScript(`[ $SHUFFLED_INDEX != 2 ] || sleep 600`))
	p.awaitStderr("shuffled: 2 of 3 partitions are done\n")
	p.signal(syscall.SIGTERM).exits(143)
}

func TestSignalsLeaveNoFiles(t *testing.T) {
	t.Parallel()
	for signal, code := range map[syscall.Signal]int{syscall.SIGINT: 130, syscall.SIGTERM: 143, syscall.SIGQUIT: 2, syscall.SIGKILL: -1} {
		for _, stage := range []string{"storing", "working"} {
			t.Run(fmt.Sprint(signal, " while ", stage), func(t *testing.T) {
				t.Parallel()
				dir, tmp, input := t.TempDir(), shortDir(t), withText("a\n")
				if stage == "storing" {
					input = withOpenText(t, "a\n")
				}
				// A worker that takes SIGTERM for a success has still not finished.
				p := launch(t, "run -c 4 --jobs 2 --retries 9 -o part-{}", input, inDir(dir), withEnv("TMPDIR="+tmp),
					withScript(`trap 'exit 0' TERM; cat; echo up >&2; while :; do sleep 0.05; done`))
				p.until(stage, func() bool {
					stored, _ := filepath.Glob(filepath.Join(tmp, "*", "partitions", "*"))
					return len(stored) > 0 && (stage == "storing" || strings.Contains(p.stderr.String(), "up\n"))
				})
				clean := func() bool { return isEmpty(dir) && isEmpty(tmp) }
				if p.signal(signal).exits(code); code > exitSignal && !clean() {
					t.Error("files are left")
				}
				p.until("the guard's cleaning", clean)
			})
		}
	}
}

func TestJobsEndWhenOutputIsClosedOrStalled(t *testing.T) {
	t.Parallel()
	for _, code := range []int{130, 141} {
		tmp := shortDir(t)
		r, w := openPipe(t)
		p := launch(t, "run -c 4 --jobs 2 --retries 9", withStdout(w), withEnv("TMPDIR="+tmp), withScript("yes | head -n 500000"))
		_, err := r.Read(make([]byte, 1))
		if mustDo(t, err); code == 130 {
			p.signal(syscall.SIGINT)
		} else {
			r.Close()
		}
		if text := p.exits(code).stderr.String(); strings.Contains(text, "retry") || !isEmpty(tmp) {
			t.Errorf("it retried, or left files:\n%s", text)
		}
	}
}

func TestFullDiskIsNamedAndNotRetried(t *testing.T) {
	t.Parallel()
	const careless = "yes | head -n 1000000; exit 0"
	for name, c := range map[string]struct{ flags, input, message string }{
		"partitions":  {"", strings.Repeat("a line\n", 500_000), "has no room for the partitions"},
		"held output": {"", "", "point TMPDIR at a directory with room"},
		"--output":    {"-o part-{}", "", "cannot write part-0: file too large"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			dir, tmp := t.TempDir(), shortDir(t)
			p := launch(t, "run -c 1 --retries 1 "+c.flags, withText(c.input), inDir(dir), withEnv("TMPDIR="+tmp), withScript(careless), withFileLimit)
			if p.exits(1, c.message).printed(""); strings.Contains(p.stderr.String(), "retry") || !isEmpty(dir) || !isEmpty(tmp) {
				t.Errorf("it retried, or left files:\n%s", &p.stderr)
			}
		})
	}
}

func TestOutputRefusesWhatIsReadOnly(t *testing.T) {
	t.Parallel()
	if os.Geteuid() == 0 {
		t.Skip("root may write anything")
	}
	dir := t.TempDir()
	mustDo(t, os.WriteFile(filepath.Join(dir, "file-1"), nil, 0o400))
	mustDo(t, os.Mkdir(filepath.Join(dir, "dir-1"), 0o500))
	for _, pattern := range []string{"file-{}", "dir-{}/file"} {
		launch(t, "run -c 2 -o "+pattern, inDir(dir), withOpenText(t, ""), withScript("cat")).exits(1, "cannot write", "permission denied")
	}
}
