package exchange

import "fmt"

// Audit checks the hub's books: that all credit is backed by memory, and that all that
// is in the logs is paid for. It assumes that the hub has its pool to itself. The
// simulator and the fuzzer call it after every step.
func (h *Hub) Audit() error {
	claimed, inUse := 0, 0
	for _, x := range h.exchanges {
		c, u := x.pool.Size()
		claimed, inUse = claimed+c, inUse+u
		if x.declared() && x.failure == nil {
			if err := x.audit(c); err != nil {
				return fmt.Errorf("exchange %q: %w", x.name, err)
			}
		}
	}
	if s := h.Pool.Stats(); s.Free() < 0 || s.Lent > s.Total/2 || s.Reserved+s.Lent != claimed || s.InUse > inUse {
		return fmt.Errorf("the pool says %+v, and exchanges claim %d and use %d", s, claimed, inUse)
	}
	return nil
}

func (x *exchange) audit(claimed int) error {
	inflight := map[*seat]int{}
	runs, logged := 0, 0
	for _, p := range x.local {
		inflight[p.seat] += 0
		for i := range p.inflight.Len() {
			inflight[p.seat] += int(p.inflight.At(i).bytes)
			runs += int(p.inflight.At(i).runs)
		}
	}
	promised, used := 0, 0
	for s, bytes := range inflight {
		if bytes != s.account.Used() {
			return fmt.Errorf("a producer has %d bytes in flight and is charged for %d", bytes, s.account.Used())
		}
		promised, used = promised+s.account.Held(), used+bytes
	}
	for _, c := range x.consumers {
		runs -= c.unconfirmedRuns
		if len(x.partition.Logs) > 1 {
			logged += c.view.Unconfirmed()
		} else {
			logged = max(logged, c.view.Unconfirmed())
		}
	}
	if slack := x.hub.partitionConfig(x.declaration).SlackBytes(); runs != 0 || logged > used || promised+used+slack > claimed {
		return fmt.Errorf("%d runs unaccounted for; %d bytes in logs, %d charged and %d promised, against a claim of %d with %d of slack", runs, logged, used, promised, claimed, slack)
	}
	return nil
}
