package exchange

import (
	"fmt"
	"slices"

	"github.com/shuffled-dev/shuffled/internal/wire"
)

// noticeCause is why a run's clients may be waiting for others that will never come.
type noticeCause struct {
	other          *run // has the same name and another id
	afterInherited bool // the run before finished with what earlier clients had left
}

// updateNotices tells the clients of each run of a name about the others.
func (h *Hub) updateNotices(name string) {
	runs := h.byName[name]
	withoutID := slices.IndexFunc(runs, func(r *run) bool { return r.key.ID == "" })
	for i, r := range runs {
		cause := noticeCause{afterInherited: r.followsInherited}
		switch {
		case withoutID >= 0 && withoutID != i:
			cause.other = runs[withoutID]
		case i > 0:
			cause.other = runs[0]
		case len(runs) > 1:
			cause.other = runs[1]
		}
		if cause != r.notice {
			r.notice = cause
			for l := range r.links {
				r.sendNotice(l)
			}
		}
	}
}

func (r *run) sendNotice(l *Link) {
	text := ""
	switch other := r.notice.other; {
	case l.features&wire.FeatureRuns == 0:
		return
	case other != nil:
		text = fmt.Sprintf("this client has %s, and other clients of exchange %q have %s: only those with the same run id meet", idText(r), r.key.Name, idText(other))
	case r.notice.afterInherited:
		text = fmt.Sprintf("%s has just ended with progress that an earlier run had left, so this client may have been meant for it: start the whole job again with a run id (--run)", r)
	}
	send(l, wire.TypeNotice, wire.Notice(text))
}

func idText(r *run) string {
	if r.key.ID == "" {
		return "no run id"
	}
	return fmt.Sprintf("run id %q", r.key.ID)
}
