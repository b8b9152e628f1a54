package trap

import "sync"

// Orders say where to stop: at any of these steps, after passing it so many times.
type Orders map[Step]int

// State is what has happened since the last orders.
type State struct {
	Passed [stepCount]int
	// Stopped is the first step at which a call is held, if any. It is held for good, while the
	// daemon's other goroutines run on.
	Stopped *Step
}

// Trap is the daemon's side. The zero value has no orders. It is safe for concurrent use.
type Trap struct {
	mu     sync.Mutex
	orders Orders
	state  State
}

// Check returns the state. Unless next is nil, it then takes those orders.
func (t *Trap) Check(next Orders) State {
	t.mu.Lock()
	defer t.mu.Unlock()
	state := t.state
	if next != nil {
		t.orders, t.state = next, State{Stopped: state.Stopped}
	}
	return state
}

// pass never returns, if the orders say to stop here.
func (t *Trap) pass(s Step) { t.passAfter(s, func() {}) }

// passAfter is pass, with something to do first if it stops.
func (t *Trap) passAfter(s Step, last func()) {
	t.mu.Lock()
	skip, ordered := t.orders[s]
	stop := ordered && t.state.Passed[s] == skip && t.state.Stopped == nil
	if t.state.Passed[s]++; stop {
		last()
		t.state.Stopped = &s
	}
	t.mu.Unlock()
	if stop {
		select {}
	}
}
