package harness

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"time"
)

// overrunLimit is how much longer than its load a server may live.
const overrunLimit = 30 * time.Second

// A Server says how to run a contender's server, on a port of the kernel's choice.
type Server struct {
	Args, Env []string
	// Listening finds the address in a line of its log, as its first group.
	Listening *regexp.Regexp
	// Routine marks the lines of its log that are not passed on.
	Routine string
}

// Shuffled returns the daemon at its defaults.
func Shuffled() Server {
	return Server{
		Args:      []string{"serve", "--listen", "127.0.0.1:0", "--admin", "127.0.0.1:0", "--log-format", "json"},
		Listening: regexp.MustCompile(`"listen":\["([^"]+)"`),
		Routine:   `"level":"info"`,
	}
}

// Measure starts the server, calls run with its address, and adds to the result what
// both processes used in their whole lives.
func (s Server) Measure(o Options, run func(ctx context.Context, addr string) (Result, error)) (Result, error) {
	ctx, cancel := context.WithTimeout(context.Background(), o.Warmup+o.Duration+overrunLimit)
	defer cancel()
	cmd := exec.CommandContext(ctx, o.Server, s.Args...)
	addr, err := s.start(cmd)
	if err != nil {
		return Result{}, err
	}
	result, err := run(ctx, addr)
	// These report only that the server was killed or had already ended.
	_ = cmd.Process.Kill()
	_ = cmd.Wait()
	var own syscall.Rusage
	if err := errors.Join(err, syscall.Getrusage(syscall.RUSAGE_SELF, &own)); err != nil {
		return result, err
	}
	state := cmd.ProcessState
	result.DaemonCPUSec = (state.UserTime() + state.SystemTime()).Seconds()
	result.DaemonPeakRSSBytes = state.SysUsage().(*syscall.Rusage).Maxrss * maxrssUnitBytes
	result.ClientPeakRSSBytes = own.Maxrss * maxrssUnitBytes
	return result, nil
}

// start returns once the server listens.
func (s Server) start(cmd *exec.Cmd) (addr string, err error) {
	cmd.Env, cmd.SysProcAttr = append(Environ(), s.Env...), ChildAttr()
	log, err := cmd.StderrPipe()
	if err != nil {
		return "", err
	}
	if err := cmd.Start(); err != nil {
		return "", err
	}
	lines := bufio.NewScanner(log)
	var last string
	for lines.Scan() {
		last = lines.Text()
		if found := s.Listening.FindStringSubmatch(last); found != nil {
			go s.forwardWarnings(lines)
			return found[1], nil
		}
	}
	return "", fmt.Errorf("%s ended before it listened (%w): %s", cmd.Path, cmd.Wait(), last)
}

func (s Server) forwardWarnings(lines *bufio.Scanner) {
	for lines.Scan() {
		if !strings.Contains(lines.Text(), s.Routine) {
			fmt.Fprintln(os.Stderr, lines.Text())
		}
	}
}

// Environ is the environment without the variables that would change shuffled's defaults.
func Environ() []string {
	return slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, "SHUFFLED_") })
}
