package server

import (
	"testing"

	"github.com/shuffled-dev/shuffled/client"
	"github.com/shuffled-dev/shuffled/frame"
	"github.com/shuffled-dev/shuffled/internal/testkit/faultproxy"
	"github.com/shuffled-dev/shuffled/internal/wire"
)

// newOlderDaemon returns the address of a daemon that answers a Hello as those from before
// the runs feature do.
func newOlderDaemon(t *testing.T) string {
	return newRelay(t, newDaemon(t, Config{}), func(_ faultproxy.Direction, f wire.Frame) (forward, back []byte) {
		switch f.Type {
		case wire.TypeStrictHello:
			return nil, frame.Append(nil, frame.TypeClose, frame.Errorf(frame.CodeMalformed, "the first frame has type %d, and must be a Hello", f.Type))
		case frame.TypeHello:
			hello, _ := frame.ParseHello(f.Payload) // the daemon refuses what is left of a bad one
			hello.Features &^= wire.FeatureRuns
			return frame.Append(nil, frame.TypeHello, hello), nil
		}
		return encoded(f), nil
	})
}

func TestAnOlderDaemonServesAClientThatAsksForNothingNew(t *testing.T) {
	t.Parallel()
	addr, j := newOlderDaemon(t), newJob(t)
	j.produce(newProducer(t, client.ProducerConfig{Addr: addr, Consumers: 1}), 0, 1000, 100)
	j.consume(newConsumer(t, client.ConsumerConfig{}, addr))
	j.wantClean(1000)
}

func TestWhatAnOlderDaemonLacksIsNamed(t *testing.T) {
	t.Parallel()
	addr, ctx := newOlderDaemon(t), testContext(t)
	err := newProducer(t, client.ProducerConfig{Addr: addr, Consumers: 1, Options: withNewID()}).Close(ctx)
	wantError(t, err, client.ErrUnsupported, addr, "too old for run ids")
	for _, config := range []client.ConsumerConfig{{Options: withNewID()}, {Fresh: true}} {
		_, err = newConsumer(t, config, addr).Next(ctx)
		wantError(t, err, client.ErrUnsupported, addr, "run ids, --fresh")
	}
	wantError(t, cancelAt(t, withoutID(), addr), client.ErrUnsupported, addr, "cancel")

	c := newConsumer(t, client.ConsumerConfig{}, addr)
	saysItWaitsFor(t, c, "a producer to declare")
	wantError(t, c.Abort(nil), client.ErrUnsupported, addr, "too old to let a consumer fail the job")
}
