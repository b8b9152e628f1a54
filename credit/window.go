// Package credit is flow control in bytes, after Flink's credit-based protocol. The
// same two halves serve both hops, producer to daemon and daemon to consumer: the
// sender keeps a [Window], and the receiver an [Account] per sender in a [Gate].
//
// Credit is always backed by memory, and an item is sent whole or not at all. The
// package is plain arithmetic, and nothing in it is safe for concurrent use.
package credit

// maxWindow caps what a receiver can grant, so that sums cannot overflow.
const maxWindow = 1 << 40

// Window is a sender's credit on one connection. The zero value has none.
type Window struct {
	available int
	announced bool // the receiver knows about the item that is waiting
	active    bool // something was sent since the last HandBack
}

// Available is the credit not yet spent.
func (w *Window) Available() int { return w.available }

// Grant adds credit.
func (w *Window) Grant(n uint64) {
	w.available = min(w.available+int(min(n, maxWindow)), maxWindow)
}

// Spend takes cost out of the window, if all of it is there.
func (w *Window) Spend(cost int) bool {
	if cost > w.available {
		return false
	}
	w.available -= cost
	w.announced, w.active = false, true
	return true
}

// Announce reports whether a sender that cannot afford its next item should now tell
// the receiver its backlog. It is true once per item.
func (w *Window) Announce() bool {
	first := !w.announced
	w.announced = true
	return first
}

// HandBack is called at intervals. If the sender has been idle since the last call,
// it gives up all credit above keep and returns the amount.
func (w *Window) HandBack(keep int) int {
	idle := !w.active && !w.announced
	w.active = false
	if !idle || w.available <= keep {
		return 0
	}
	n := w.available - keep
	w.available = keep
	return n
}
