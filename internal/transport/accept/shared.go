package accept

import (
	"errors"

	"github.com/shuffled-dev/shuffled/frame"
	"github.com/shuffled-dev/shuffled/internal/stream"
	"github.com/shuffled-dev/shuffled/internal/transport/shm"
	"github.com/shuffled-dev/shuffled/internal/wire"
)

// share maps a producer's outbox, and takes shared memory out of the Hello's features where
// the connection cannot have it. An error is the client's fault.
func (g *greeting) share(hello *wire.Hello) (outbox shm.Mapping, err error) {
	// A cancel may reach no loop, and only a loop unmaps an outbox.
	if hello.Cancel || g.unix == nil || !shm.Supported || g.a.NoSharedMemory || hello.Features&(stream.Codecs|frame.FeatureChecksum) != 0 {
		hello.Features &^= wire.FeatureShared
	}
	if hello.Features&wire.FeatureShared == 0 || hello.Consumer {
		return nil, nil
	}
	outbox, err = g.unix.MapOutbox()
	if _, theirs := errors.AsType[*frame.Error](err); err != nil && !theirs {
		g.a.refusals.Warn().Err(err).Msg("cannot map a producer's outbox, so its records go through the socket")
		return nil, nil
	}
	return outbox, err
}
