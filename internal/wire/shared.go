package wire

import "github.com/shuffled-dev/shuffled/frame"

// FeatureShared lets records travel through memory that the client and the daemon both map.
const FeatureShared frame.Features = 1 << 5

// The frame types of FeatureShared. Their payloads are 64-bit numbers.
const (
	// TypeOutbox stands for the Batch frames at an offset and length in the producer's outbox.
	TypeOutbox frame.Type = 20
	// TypeRing gives a consumer a ring's id and size, with its descriptor. Size 0 ends the ring.
	TypeRing frame.Type = 21
	// TypeRingData stands for a Data frame, whose payload is in a ring: id, offset and length.
	TypeRingData frame.Type = 22
	// TypeRingDone says that a consumer has no more use for a ring's bytes before an offset: id and offset.
	TypeRingDone frame.Type = 23
)

// MaxSharedBytes bounds an outbox or a ring.
const MaxSharedBytes = 64 << 20
