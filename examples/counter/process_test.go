package main

import (
	"bufio"
	"bytes"
	"io"
	"log"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/shuffled-dev/shuffled/server"
)

// roleVariable makes the test's own program a counter or a daemon.
const roleVariable = "COUNTER_TEST_ROLE"

func TestMain(m *testing.M) {
	role := os.Getenv(roleVariable)
	if role == "" {
		m.Run()
		return
	}
	go answer()
	if role == "counter" {
		main()
		return
	}
	if _, err := server.Start(server.Config{Listen: os.Args[1:]}); err != nil {
		log.Fatal(err)
	}
	select {}
}

// answer says, for each line of input, whether this process is beginning a transaction. It ends the
// process when the test has gone.
func answer() {
	stacks := make([]byte, 1<<20)
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
		log.Print("writing: ", bytes.Contains(stacks[:runtime.Stack(stacks, true)], []byte("sql.(*DB).Begin")))
	}
	os.Exit(1)
}

// writing reports whether a counter has been found waiting to begin a transaction.
func (p *process) writing() bool {
	_, err := io.WriteString(p.input, "\n")
	check(p.t, err)
	return p.said("writing: true")
}

// process is a counter or a daemon. Its end is a failure, unless the test has killed it.
type process struct {
	t      *testing.T
	cmd    *exec.Cmd
	input  io.Writer
	exited chan struct{}

	mu     sync.Mutex
	output bytes.Buffer
}

func start(t *testing.T, role string, args ...string) *process {
	p := &process{t: t, cmd: exec.Command(os.Args[0], args...), exited: make(chan struct{})}
	p.cmd.Env, p.cmd.Stderr = []string{roleVariable + "=" + role}, p
	var err error
	p.input, err = p.cmd.StdinPipe()
	check(t, err)
	check(t, p.cmd.Start())
	go func() {
		defer close(p.exited)
		if err := p.cmd.Wait(); p.cmd.ProcessState.ExitCode() > 0 {
			t.Errorf("a %s failed (%v): %s", role, err, &p.output)
		}
	}()
	t.Cleanup(p.kill)
	return p
}

func (p *process) Write(b []byte) (int, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.output.Write(b)
}

func (p *process) said(text string) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return strings.Contains(p.output.String(), text)
}

func (p *process) signal(s syscall.Signal) { check(p.t, p.cmd.Process.Signal(s)) }

// freeze returns once the process has stopped.
func (p *process) freeze() {
	p.signal(syscall.SIGSTOP)
	_, err := syscall.Wait4(p.cmd.Process.Pid, nil, syscall.WUNTRACED, nil)
	check(p.t, err)
}

func (p *process) kill() {
	_ = p.cmd.Process.Kill() // it may have ended
	<-p.exited
}

func (p *process) ended() bool {
	select {
	case <-p.exited:
		return true
	default:
		return false
	}
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
