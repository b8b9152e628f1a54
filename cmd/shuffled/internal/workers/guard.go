package workers

import (
	"bufio"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"os/signal"
	"slices"
	"strconv"
	"syscall"
)

const (
	// guardName is what a guard is started as, so that killing this program by name spares it.
	guardName = "worker-guard"
	// firstInputFd is a guard's descriptor for the input of worker 0. The others follow.
	firstInputFd = 3
)

// guard is a second process of this program, which ends the workers if this one is killed.
// A parent-death signal would miss their children, and comes after their input has
// closed. So the guard holds every input open until it is told that the input is complete.
//
// It takes orders on its standard input, one on each line, and acts when that ends. Orders
// to a guard that has been killed are lost, which only leaves the workers unguarded.
type guard struct {
	process *os.Process
	orders  *os.File
}

func startGuard(inputs []pipe) (*guard, error) {
	self, err := os.Executable()
	if err != nil { // as without /proc
		self, err = exec.LookPath(os.Args[0])
	}
	if err != nil {
		return nil, err
	}
	r, w, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer r.Close()
	const closed = ^uintptr(0)
	fds := []uintptr{r.Fd(), closed, closed}
	for _, input := range inputs { // os/exec would make them blocking, for this process too
		control(input.w, func(fd uintptr) { fds = append(fds, fd) })
	}
	// A group of its own keeps it clear of a kill of the whole job.
	pid, err := syscall.ForkExec(self, []string{guardName, strconv.Itoa(len(inputs))},
		&syscall.ProcAttr{Env: os.Environ(), Files: fds, Sys: &syscall.SysProcAttr{Setpgid: true}})
	if err != nil {
		w.Close()
		return nil, err
	}
	process, _ := os.FindProcess(pid) // on Unix it cannot fail
	return &guard{process, w}, nil
}

// setGroup says which process group to kill for a worker. Zero is none.
func (g *guard) setGroup(index, group int) { fmt.Fprintln(g.orders, "group", index, group) }

// release lets a worker's input end.
func (g *guard) release(index int) { fmt.Fprintln(g.orders, "release", index, 0) }

func (g *guard) close() {
	g.orders.Close()
	_, _ = g.process.Wait() // it has nothing to report
}

// Any program that has this package can be its own guard.
func init() {
	if len(os.Args) == 2 && os.Args[0] == guardName {
		inputs, _ := strconv.Atoi(os.Args[1])
		serveGuard(inputs)
		os.Exit(0)
	}
}

func serveGuard(inputs int) {
	_ = os.WriteFile("/proc/self/comm", []byte(guardName), 0)      // Linux names a process after its file
	signal.Ignore(syscall.SIGHUP, syscall.SIGINT, syscall.SIGTERM) // it goes when its parent has
	groups, held := map[int]int{}, map[int]int{}                   // by worker
	for index := range inputs {
		held[index] = firstInputFd + index
	}
	for orders := bufio.NewReader(os.Stdin); ; {
		var order string
		var index, group int
		if _, err := fmt.Fscanln(orders, &order, &index, &group); err != nil {
			break
		}
		if order == "group" {
			groups[index] = group
		} else if fd, ok := held[index]; ok {
			delete(held, index)
			syscall.Close(fd)
		}
	}
	doomed := slices.Collect(maps.Values(groups))
	if len(held) > 0 { // a worker may have started just now, or have a child in a group of its own
		doomed = append(doomed, readerGroups(slices.Collect(maps.Values(held)))...)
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
