package exchange

import (
	"time"

	"github.com/shuffled-dev/shuffled/frame"
	"github.com/shuffled-dev/shuffled/internal/exchange/budget"
	"github.com/shuffled-dev/shuffled/internal/exchange/history"
)

// Stored runs are not a hub's, but they share its names and its memory.

// Demand is what has borrowers give memory back.
func (s *Shared) Demand() *budget.Demand { return &s.demand }

func (h *Hub) storedRefusal(key history.Key) *frame.Error {
	if h.Stored == nil {
		return nil
	}
	return h.Stored(key.Name, key.ID)
}

// Cede lets store take a run's name, unless a run in memory has been declared under it. The
// consumers that were waiting for one are then told that the run is stored.
func (h *Hub) Cede(now time.Time, name, id string, store func() *frame.Error) *frame.Error {
	key := history.Key{Name: name, ID: id}
	r := h.find(key)
	if r != nil && r.declared() {
		return frame.Errorf(frame.CodeConflict, "%s is running in memory, and this producer asks for it to be stored: give all its producers --store or none, or use another name", r)
	}
	if err := store(); err != nil || r == nil {
		return err
	}
	if word := h.storedRefusal(key); word != nil {
		r.drop(everyone(word))
		h.settle(now)
	}
	return nil
}
