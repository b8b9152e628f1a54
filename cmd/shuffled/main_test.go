package main

import (
	"bytes"
	"cmp"
	"encoding/json"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"
)

// testPatience bounds every wait. Only a failing test uses it up.
const testPatience = 60 * time.Second

// testEnv keeps a command away from the default ports, where a real daemon may be.
var testEnv = []string{
	"SHUFFLED_LISTEN=127.0.0.1:0", "SHUFFLED_ADMIN=off", "SHUFFLED_ADDR=unix:absent.sock", "GORACE=atexit_sleep_ms=0",
}

func TestMain(m *testing.M) { testscript.Main(m, map[string]func(){"shuffled": main}) }

func TestScripts(t *testing.T) {
	t.Parallel()
	testscript.Run(t, testscript.Params{Dir: "testdata", RequireExplicitExec: true, Setup: func(e *testscript.Env) error {
		e.Vars = append(e.Vars, testEnv...)
		return nil
	}})
}

// process is a shuffled command that a test has started.
type process struct {
	t              *testing.T
	cmd            *exec.Cmd
	stdout, stderr transcript
	exited         chan struct{}
}

type transcript struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (s *transcript) Write(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.text.Write(p)
}

func (s *transcript) String() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.text.String()
}

type setting func(*exec.Cmd)

func withStdin(r io.Reader) setting  { return func(c *exec.Cmd) { c.Stdin = r } }
func withStdout(w io.Writer) setting { return func(c *exec.Cmd) { c.Stdout = w } }
func withText(text string) setting   { return withStdin(strings.NewReader(text)) }
func withEnv(pair string) setting    { return func(c *exec.Cmd) { c.Env = append(c.Env, pair) } }
func withArgs(args ...string) setting {
	return func(c *exec.Cmd) { c.Args = append(c.Args, args...) }
}

// launch starts shuffled with the words of args.
func launch(t *testing.T, args string, settings ...setting) *process {
	t.Helper()
	p := &process{t: t, cmd: exec.Command("shuffled", strings.Fields(args)...), exited: make(chan struct{})}
	p.cmd.Env = append([]string{"PATH=" + os.Getenv("PATH"), "GOCOVERDIR=" + os.Getenv("GOCOVERDIR")}, testEnv...)
	p.cmd.Stdout, p.cmd.Stderr = &p.stdout, &p.stderr
	for _, set := range settings {
		set(p.cmd)
	}
	mustDo(t, p.cmd.Start())
	go func() {
		_ = p.cmd.Wait() // exits reads the status
		close(p.exited)
	}()
	t.Cleanup(func() {
		_ = p.cmd.Process.Kill()
		<-p.exited
	})
	return p
}

func mustDo(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// exits waits for the exit, and checks the code and that standard error has each part.
func (p *process) exits(code int, parts ...string) *process {
	p.t.Helper()
	select {
	case <-p.exited:
	case <-time.After(testPatience):
		p.t.Fatalf("%v is still running:\n%s", p.cmd.Args, &p.stderr)
	}
	text := p.stderr.String()
	if p.cmd.ProcessState.ExitCode() != code || slices.ContainsFunc(parts, func(s string) bool { return !strings.Contains(text, s) }) {
		p.t.Fatalf("%v: want exit status %d and %q, got %v and:\n%s", p.cmd.Args, code, parts, p.cmd.ProcessState, text)
	}
	return p
}

func (p *process) printed(want string) {
	p.t.Helper()
	if got := p.stdout.String(); got != want {
		p.t.Fatalf("%v printed %.200q, want %.200q", p.cmd.Args, got, want)
	}
}

func (p *process) until(what string, done func() bool) {
	p.t.Helper()
	poll, timeout := time.Tick(5*time.Millisecond), time.After(testPatience)
	for !done() {
		select {
		case <-poll:
		case <-timeout:
			p.t.Fatalf("%v: no sign of %q:\n%s", p.cmd.Args, what, &p.stderr)
		}
	}
}

func (p *process) awaitStdout(part string) {
	p.t.Helper()
	p.until(part, func() bool { return strings.Contains(p.stdout.String(), part) })
}

func (p *process) awaitStderr(part string) {
	p.t.Helper()
	p.until(part, func() bool { return strings.Contains(p.stderr.String(), part) })
}

func (p *process) signal(s syscall.Signal) *process {
	p.t.Helper()
	mustDo(p.t, p.cmd.Process.Signal(s))
	return p
}

// daemonProcess is a running serve, with the addresses from its log.
type daemonProcess struct {
	*process
	Listen []string
	Admin  string
}

func launchDaemon(t *testing.T, args string, settings ...setting) *daemonProcess {
	t.Helper()
	d := &daemonProcess{process: launch(t, "serve "+args, settings...)}
	d.awaitStderr(`"serving"}`)
	for line := range strings.Lines(d.stderr.String()) {
		if strings.Contains(line, `"serving"}`) {
			mustDo(t, json.Unmarshal([]byte(line), d))
		}
	}
	return d
}

// client starts send or recv, on the exchange x.
func (d *daemonProcess) client(args string, settings ...setting) *process {
	d.t.Helper()
	return launch(d.t, args, append(settings, withArgs("--exchange", "x", "--addr", d.Listen[0]))...)
}

func openPipe(t *testing.T) (r, w *os.File) {
	t.Helper()
	r, w, err := os.Pipe()
	mustDo(t, err)
	t.Cleanup(func() { _ = cmp.Or(r.Close(), w.Close()) })
	return r, w
}

// withOpenText is standard input that stays open after text.
func withOpenText(t *testing.T, text string) setting {
	t.Helper()
	r, w := openPipe(t)
	_, err := w.WriteString(text)
	mustDo(t, err)
	return withStdin(r)
}

// shortDir is a temporary directory whose path leaves room for a socket's name.
func shortDir(t *testing.T) string {
	t.Helper()
	dir, err := os.MkdirTemp("", "t")
	mustDo(t, err)
	t.Cleanup(func() { os.RemoveAll(dir) })
	return dir
}

// apiFiles are Go's own lists of its API: about 150,000 lines, skewed by their second field.
func apiFiles(t *testing.T) []string {
	t.Helper()
	root, err := exec.Command("go", "env", "GOROOT").Output()
	mustDo(t, err)
	files, _ := filepath.Glob(filepath.Join(strings.TrimSpace(string(root)), "api", "go1*.txt"))
	if len(files) == 0 {
		t.Skip("this Go installation has no api directory")
	}
	return files
}

func readText(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	mustDo(t, err)
	return string(text)
}

// checkShards checks that the shards hold every line of the files once, and that no
// second field is in two of them.
func checkShards(t *testing.T, files, shards []string) {
	t.Helper()
	balance, owners := map[string]int{}, map[string]int{}
	for _, file := range files {
		for line := range strings.Lines(readText(t, file)) {
			balance[strings.TrimSuffix(line, "\n")]++
		}
	}
	for i, shard := range shards {
		if shard == "" {
			t.Errorf("shard %d is empty", i)
		}
		for line := range strings.Lines(shard) {
			balance[strings.TrimSuffix(line, "\n")]--
			key := append(strings.Fields(line), "", "")[1]
			if owner, seen := owners[key]; seen && owner != i {
				t.Fatalf("key %q is in shards %d and %d", key, owner, i)
			}
			owners[key] = i
		}
	}
	for line, n := range balance {
		if n != 0 {
			t.Fatalf("%q was read %d times more than it arrived", line, n)
		}
	}
}
