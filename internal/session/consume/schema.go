package consume

import (
	"time"

	"github.com/shuffled-dev/shuffled/frame"
	"github.com/shuffled-dev/shuffled/internal/rules"
)

// Schema returns the exchange's, once a daemon has declared it. While every producer so far
// has had empty input, it is known only when no other can follow. Their Ends are confirmed
// meanwhile, since the producer with the header may not start until they have finished.
func (c *Consumer) Schema(now time.Time) (schema string, known bool) {
	if !rules.AwaitsHeader(c.declaration) {
		return c.declaration.Schema, c.gate != nil
	}
	if !c.holding {
		c.confirmEnds(now)
	}
	return "", c.inputEnded()
}

// confirmEnds reads and confirms the Ends that are next in line. It leaves the events that
// they give rise to for Advance.
func (c *Consumer) confirmEnds(now time.Time) {
	for c.err == nil {
		switch {
		case len(c.unread) > 0 && frame.Kind(c.unread[0]) != frame.KindEnd:
			c.Fail(now, frame.Errorf(frame.CodeMalformed, "the daemon at %s sent records or events before their CSV header", c.current.source.Addr))
		case len(c.unread) > 0:
			if _, err := c.readFragment(); err != nil {
				c.Fail(now, err)
			}
		case !c.nextSpan():
			c.commit(0)
			c.wakeReporters()
			c.group.reportEnds(now)
			return
		}
	}
}
