package server

import (
	"testing"
	"time"

	"github.com/shuffled-dev/shuffled/client"
)

func TestALeaverWhoseHandlerOutlastsItsGraceStillHandsOver(t *testing.T) {
	t.Parallel()
	const grace = time.Second
	s := newDaemon(t, Config{})
	var old, events []client.Event
	slow := func(e client.Event) error {
		if e.Kind == client.EventRevoked {
			<-time.After(grace + grace/10)
		}
		return handingOver([]byte("state"), &old)(e)
	}
	first := soleOwner(t, s, client.ConsumerConfig{OnEvent: slow, Options: client.Options{Grace: grace}}, s.Addr())
	second := successor(t, s, client.ConsumerConfig{OnEvent: handingOver(nil, &events)})
	ok(t, first.Leave(testContext(t)))
	if readUntilEvents(t, second, &events, 1); string(events[0].State()) != "state" {
		t.Errorf("the successor got %+v", events[0])
	}
}
