package exchange

import (
	"fmt"
	"strings"
	"time"

	"github.com/shuffled-dev/shuffled/frame"
	"github.com/shuffled-dev/shuffled/internal/exchange/history"
	"github.com/shuffled-dev/shuffled/internal/rules"
)

// cancel ends a run on request, and returns the answer.
func (h *Hub) cancel(now time.Time, key history.Key, by string) *frame.Error {
	title := rules.Title(key.Name, key.ID)
	word, r, e := frame.Errorf(frame.CodeCancelled, "%s was cancelled by %q", title, by), h.find(key), h.endings.Find(now, key)
	found := r != nil
	if found {
		r.cancel(word)
	}
	if e != nil && now.Sub(e.At) < history.Doubt { // those on their way back would start a run that nobody ends
		for _, incarnation := range e.Restarting {
			h.lastWords.Add(incarnation, word)
		}
		found, e.Restarting = found || len(e.Restarting) > 0, nil
	}
	if e != nil && key.ID == "" {
		e.Word = nil // the name is free, even for what looks like a late client of a failed run
	}
	if found {
		return frame.Errorf(frame.CodeFinished, "%s is cancelled", title)
	}
	if e != nil && (len(h.byName[key.Name]) == 0 || key.ID != "") {
		return frame.Errorf(frame.CodeAlreadyFinished, "%s has already ended", title)
	}
	return frame.Errorf(frame.CodeInvalid, "there is no %s%s", title, h.otherRuns(key))
}

// otherRuns names the first few runs that key could have been meant for.
func (h *Hub) otherRuns(key history.Key) string {
	runs := h.byName[key.Name]
	if len(runs) == 0 {
		return ""
	}
	var ids []string
	for _, r := range runs[:min(len(runs), 8)] {
		if r.key.ID == "" {
			ids = append(ids, "no --run")
		} else {
			ids = append(ids, fmt.Sprintf("--run %q", r.key.ID))
		}
	}
	without := ""
	if key.ID == "" {
		without = " without a run id"
	}
	return fmt.Sprintf("%s, but there is one with %s", without, strings.Join(ids, ", and one with "))
}
