package workers

import (
	"bufio"
	"fmt"
	"io"
	"maps"
	"os"
	"os/exec"
	"os/signal"
	"slices"
	"sync"
	"syscall"
)

// guardName is what a guard is started as, so that killing this program by name spares it.
const guardName = "worker-guard"

// Guard is a second process of this program, which ends the workers and removes temporary
// files if this one is killed. A parent-death signal would miss the workers' children, and
// comes after their input has closed. So the guard holds every input open until it is told
// that the input is complete. It is safe for concurrent use.
//
// It takes orders on its standard input, one on each line, and acts when that ends. Orders
// to a guard that has been killed are lost, which only leaves the workers unguarded.
type Guard struct {
	process *os.Process

	mu     sync.Mutex
	orders *os.File // a socket, so that it can carry descriptors
}

// StartGuard returns a guard, which must be closed.
func StartGuard() (*Guard, error) {
	self, err := os.Executable()
	if err != nil { // as without /proc
		self, err = exec.LookPath(os.Args[0])
	}
	if err != nil {
		return nil, err
	}
	ours, theirs, err := socketPair()
	if err != nil {
		return nil, err
	}
	defer theirs.Close()
	// A group of its own keeps it clear of a kill of the whole job.
	process, err := os.StartProcess(self, []string{guardName},
		&os.ProcAttr{Files: []*os.File{theirs, nil, nil}, Sys: &syscall.SysProcAttr{Setpgid: true}})
	if err != nil {
		ours.Close()
		return nil, err
	}
	return &Guard{process: process, orders: ours}, nil
}

func socketPair() (a, b *os.File, err error) {
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	fds, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM, 0)
	if err != nil {
		return nil, nil, os.NewSyscallError("socketpair", err)
	}
	syscall.CloseOnExec(fds[0])
	syscall.CloseOnExec(fds[1])
	return os.NewFile(uintptr(fds[0]), "orders"), os.NewFile(uintptr(fds[1]), "orders"), nil
}

// orderFormat is a verb, a worker's index, a process group and a path.
const orderFormat = "%s %d %d %q\n"

func (g *Guard) order(verb string, index, group int, path string) {
	g.mu.Lock()
	defer g.mu.Unlock()
	fmt.Fprintf(g.orders, orderFormat, verb, index, group, path)
}

// hold keeps a worker's input from ending.
func (g *Guard) hold(index int, input *os.File) {
	g.mu.Lock()
	defer g.mu.Unlock()
	line := fmt.Appendf(nil, orderFormat, "hold", index, 0, "")
	control(input, func(fd uintptr) {
		for syscall.Sendmsg(int(g.orders.Fd()), line, syscall.UnixRights(int(fd)), nil, 0) == syscall.EINTR { //nolint:errorlint // never wrapped
			continue
		}
	})
}

// release lets a worker's input end.
func (g *Guard) release(index int) { g.order("release", index, 0, "") }

// setGroup says which process group to kill for a worker. Zero is none.
func (g *Guard) setGroup(index, group int) { g.order("group", index, group, "") }

// Temporary has the guard remove a file or directory when this process goes. The function that
// it returns removes it now, if it is still there.
func (g *Guard) Temporary(path string) (remove func()) {
	g.order("remove", 0, 0, path)
	return func() {
		if os.RemoveAll(path) == nil {
			g.order("forget", 0, 0, path)
		}
	}
}

// Close returns when the guard has done what is left, and has gone.
func (g *Guard) Close() {
	g.orders.Close()
	_, _ = g.process.Wait() // it has nothing to report
}

// Any program that has this package can be its own guard.
func init() {
	if len(os.Args) == 1 && os.Args[0] == guardName {
		_ = os.WriteFile("/proc/self/comm", []byte(guardName), 0)                       // Linux names a process after its file
		signal.Ignore(syscall.SIGHUP, syscall.SIGINT, syscall.SIGQUIT, syscall.SIGTERM) // it goes when its parent has
		d := duties{groups: map[int]int{}, held: map[int]int{}, paths: map[string]bool{}}
		d.takeOrders()
		d.killWorkers()
		for path := range d.paths {
			os.RemoveAll(path)
		}
		os.Exit(0)
	}
}

// duties is what a guard has been told.
type duties struct {
	groups, held map[int]int // by worker
	paths        map[string]bool
	arrived      []int // descriptors whose orders have yet to be read
}

// Read reads standard input, and keeps the descriptors that come with it.
func (d *duties) Read(p []byte) (int, error) {
	rights := make([]byte, syscall.CmsgSpace(4)) // a read ends at the first
	n, rightsBytes, _, _, err := syscall.Recvmsg(syscall.Stdin, p, rights, 0)
	switch {
	case err == syscall.EINTR: //nolint:errorlint // never wrapped
		return d.Read(p)
	case err != nil || n == 0:
		return 0, io.EOF
	}
	messages, _ := syscall.ParseSocketControlMessage(rights[:rightsBytes])
	for i := range messages {
		fds, _ := syscall.ParseUnixRights(&messages[i])
		d.arrived = append(d.arrived, fds...)
	}
	return n, nil
}

func (d *duties) takeOrders() {
	for orders := bufio.NewReader(d); ; {
		var verb, path string
		var index, group int
		if _, err := fmt.Fscanf(orders, orderFormat, &verb, &index, &group, &path); err != nil {
			return
		}
		switch fd, isHeld := d.held[index]; {
		case verb == "hold" && len(d.arrived) > 0:
			d.held[index], d.arrived = d.arrived[0], d.arrived[1:]
		case verb == "release" && isHeld:
			delete(d.held, index)
			syscall.Close(fd)
		case verb == "group":
			d.groups[index] = group
		case verb == "remove":
			d.paths[path] = true
		case verb == "forget":
			delete(d.paths, path)
		}
	}
}

func (d *duties) killWorkers() {
	doomed := slices.Collect(maps.Values(d.groups))
	if len(d.held) > 0 { // a worker may have started just now, or have a child in a group of its own
		doomed = append(doomed, readerGroups(slices.Collect(maps.Values(d.held)))...)
	}
	// All are stopped first, so that none takes another's death for the end of its input.
	for _, s := range []syscall.Signal{syscall.SIGSTOP, syscall.SIGKILL} {
		for _, group := range doomed {
			if group > 1 {
				_ = syscall.Kill(-group, s) // it may have just gone
			}
		}
	}
}
