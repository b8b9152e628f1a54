package exchange

import (
	"slices"
	"time"

	"github.com/shuffled-dev/shuffled/frame"
	"github.com/shuffled-dev/shuffled/internal/exchange/history"
)

const (
	troubleMemory = 15 * time.Minute
	maxTroubles   = 32
)

// troubles is the runs that have recently failed or been refused, oldest first, for status.
type troubles []trouble

type trouble struct {
	at     time.Time
	status Status
}

func (t *troubles) add(now time.Time, s Status, state string, why *frame.Error) {
	s.State, s.Error = state, why.Message
	*t = append((*t)[max(0, len(*t)+1-maxTroubles):], trouble{now, s})
}

// admitted forgets that a run was refused.
func (t *troubles) admitted(key history.Key) {
	*t = slices.DeleteFunc(*t, func(o trouble) bool {
		return o.status.State == StateRefused && o.status.Name == key.Name && o.status.Run == key.ID
	})
}

// noteRefusal lists a run that the daemon has no room for, once.
func (h *Hub) noteRefusal(now time.Time, key history.Key, why *frame.Error) {
	if r := h.find(key); r == nil || !r.declared() {
		h.troubles.admitted(key)
		h.troubles.add(now, Status{Name: key.Name, Run: key.ID, Producers: []ProducerStatus{}, Consumers: []ConsumerStatus{}}, StateRefused, why)
	}
}

func (t troubles) appendRecent(all []Status, now time.Time) []Status {
	for _, o := range t {
		if s := o.status; now.Sub(o.at) <= troubleMemory {
			s.EndedSeconds = seconds(now, o.at)
			s.AgeSeconds += s.EndedSeconds
			all = append(all, s)
		}
	}
	return all
}
