package exchange

import "fmt"

// Audit checks the hub's books: that all credit is backed by memory, and that all that
// is in the logs is paid for. It assumes that the hub has its pool to itself. The
// simulator and the fuzzer call it after every step.
func (h *Hub) Audit() error {
	claimed, inUse := 0, 0
	for _, r := range h.runs {
		c, u := r.claim.Size()
		claimed, inUse = claimed+c, inUse+u
		if err := r.audit(c); err != nil {
			return fmt.Errorf("%s: %w", r, err)
		}
	}
	if s := h.Pool.Stats(); s.Free() < 0 || s.Lent > s.Total/2 || s.Reserved+s.Lent != claimed+s.Shared || s.InUse > inUse {
		return fmt.Errorf("the pool says %+v, and runs claim %d and use %d", s, claimed, inUse)
	}
	return nil
}

func (r *run) audit(claimed int) error {
	shape, reports := r.claim.Shape(), 0
	for _, c := range r.channels {
		reports += c.ends.ReportCount()
	}
	switch {
	case r.ended():
		return fmt.Errorf("it has ended and was not freed")
	case shape.Channels != len(r.channels) || shape.Reports != reports:
		return fmt.Errorf("it has %d channels and %d reports, and claims for %+v", len(r.channels), reports, shape)
	case shape.Members != len(r.members) || shape.GroupBytes != r.groupBytes(r.shared()):
		return fmt.Errorf("it has %d members and needs %d bytes to coordinate them, and claims for %+v", len(r.members), r.groupBytes(r.shared()), shape)
	case !r.declared():
		return nil
	}
	retained := map[*allowance]int{}
	fragments, logged := 0, 0
	for _, p := range r.producers {
		retained[p.allowance] += 0
		for seq := p.retention.Released(); seq < p.retention.Received(); seq++ {
			retained[p.allowance] += int(p.retention.At(seq).Bytes)
			fragments += int(p.retention.At(seq).Fragments)
		}
	}
	promised, used := 0, 0
	for a, bytes := range retained {
		if bytes != a.account.Used() {
			return fmt.Errorf("a producer has %d bytes retained and is charged for %d", bytes, a.account.Used())
		}
		promised, used = promised+a.account.Held(), used+bytes
	}
	for _, c := range r.channels {
		fragments -= c.fragments
		if len(r.partition.Logs) > 1 {
			logged += c.view.Unconfirmed()
		} else {
			logged = max(logged, c.view.Unconfirmed())
		}
	}
	if fragments != 0 || logged > used || promised+used+shape.SlackBytes > claimed {
		return fmt.Errorf("%d fragments unaccounted for; %d bytes in logs, %d charged and %d promised, against a claim of %d with %d of slack", fragments, logged, used, promised, claimed, shape.SlackBytes)
	}
	return nil
}
