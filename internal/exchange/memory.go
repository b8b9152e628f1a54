package exchange

import (
	"github.com/dustin/go-humanize"

	"github.com/shuffled-dev/shuffled/frame"
	"github.com/shuffled-dev/shuffled/internal/rules"
	"github.com/shuffled-dev/shuffled/selector"
	"github.com/shuffled-dev/shuffled/subpartition"
)

// Upper bounds on the heap memory behind each thing, charged to the pool.
const (
	exchangeBytes = 8 << 10
	linkBytes     = 8 << 10
	rowBytes      = 256 // one position, and the frame that reports it
)

// footprint is what an exchange's claim on the pool is worked out from. Everything
// declared is claimed at once and kept across disconnects, so an admitted exchange
// never has to ask again for what it needs to make progress.
type footprint struct {
	declaration frame.Declaration // zero until a producer declares it
	seats       int               // for producers
	slots       int               // for consumers
	reported    int               // positions that consumers brought from other daemons
	layerBytes  int               // beyond what is claimed ahead
}

func (h *Hub) partitionConfig(d frame.Declaration) subpartition.Config {
	return subpartition.Config{
		Channels: d.Consumers, Broadcast: rules.Routing(d).Partitioner == selector.Broadcast,
		Unbounded: d.Unbounded, BuffersPerChannel: h.BuffersPerChannel, FloatingBuffers: h.FloatingBuffers,
	}
}

func (f footprint) rows() int {
	switch rules.Routing(f.declaration).Partitioner {
	case selector.Forward, selector.Rescale:
		return max(f.reported, f.seats, f.slots)
	default:
		return max(f.reported, f.seats*f.slots)
	}
}

// resize changes the exchange's claim to f, or refuses and changes nothing.
func (x *exchange) resize(f footprint) *frame.Error {
	d := f.declaration
	required := 0
	if d.Consumers > 0 {
		exclusive, largest := rules.ProducerCredit(d)
		required = x.hub.partitionConfig(d).SlackBytes() + f.seats*exclusive + largest - exclusive
	}
	perLink := linkBytes + x.hub.LayerBytes
	charged := exchangeBytes + len(d.Schema) + f.seats*(perLink+carryBytes) + f.slots*(perLink+len(d.Schema)) + f.rows()*rowBytes + f.layerBytes
	if needed, free, ok := x.pool.Require(required, charged); !ok {
		return frame.Errorf(frame.CodeNoMemory,
			"exchange %q with %d producers and %d consumers needs %d more bytes (%s) and the daemon has %d free (%s): raise the daemon's --memory, or use fewer of them or a smaller --max-record",
			x.name, f.seats, f.slots, needed, humanize.IBytes(uint64(needed)), free, humanize.IBytes(uint64(free)))
	}
	x.footprint = f
	return nil
}

// maxQueuedBytes bounds the control frames that wait for one client to read them.
func (x *exchange) maxQueuedBytes() int {
	return 2*frame.MaxControlBytes + 2*rowBytes*(x.seats+x.reported)
}
