package session

import (
	"encoding/binary"

	"github.com/shuffled-dev/shuffled/frame"
)

// Record is the client package's.
type Record struct {
	Key, Value  []byte
	Producer    int
	Redelivered bool
	Partition   int
}

// ApplyEvent moves p past an event, as both ends of an exchange must.
func ApplyEvent(p *frame.Position, kind frame.Kind, body []byte) {
	value := binary.LittleEndian.Uint64(body)
	switch kind {
	case frame.KindEnd:
		p.Ended = true
	case frame.KindWatermark:
		if !p.Idle {
			p.Watermark = max(p.Watermark, int64(value))
		}
	case frame.KindIdle, frame.KindActive:
		p.Idle = kind == frame.KindIdle
	case frame.KindBarrier:
		p.Barrier = max(p.Barrier, value)
	}
}
