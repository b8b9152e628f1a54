package exchange

import (
	"github.com/shuffled-dev/shuffled/frame"
	"github.com/shuffled-dev/shuffled/internal/ring"
)

// graveyardBytes bounds a hub's tombstones: about 10,000 of finished clients.
const graveyardBytes = 1 << 20

var errFinished = frame.Errorf(frame.CodeFinished, "all is confirmed")

// graveyard remembers the last word said to clients that must not come back, so that
// one that missed it hears it when it resumes. The oldest are forgotten first.
type graveyard struct {
	words map[uint64]*frame.Error
	order ring.Queue[uint64]
	bytes int
}

func graveBytes(e *frame.Error) int { return 80 + len(e.Message) }

func (g *graveyard) find(incarnation uint64) *frame.Error { return g.words[incarnation] }

// bury records word, unless the incarnation has had its last word already.
func (g *graveyard) bury(incarnation uint64, word *frame.Error) {
	if incarnation == 0 || g.words[incarnation] != nil {
		return
	}
	if g.words == nil {
		g.words = map[uint64]*frame.Error{}
	}
	g.words[incarnation] = word
	g.order.Push(incarnation)
	for g.bytes += graveBytes(word); g.bytes > graveyardBytes; {
		oldest := g.order.Pop()
		g.bytes -= graveBytes(g.words[oldest])
		delete(g.words, oldest)
	}
}
