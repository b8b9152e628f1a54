package transcript

import (
	"fmt"
	"strings"

	"github.com/shuffled-dev/shuffled/frame"
	"github.com/shuffled-dev/shuffled/internal/wire"
)

// groupLine describes a frame of groups or checkpoints, or returns "". 1@7 is epoch 7 of
// partition 1, and each of several confirmations has a line of its own.
func groupLine(t frame.Type, payload []byte) string {
	n, _ := wire.ParseNote(payload)
	epoch := fmt.Sprint(n.Partition, "@", n.Epoch)
	switch t {
	case wire.TypeClaim:
		return fmt.Sprint("claim ", epoch, " since=", n.Value)
	case wire.TypeGranted:
		return "granted " + epoch + field("replaced", n.Kind&wire.GrantedReplaced != 0) + field("suspect", n.Kind&wire.GrantedSuspect != 0)
	case wire.TypeDenied:
		return fmt.Sprint("denied ", epoch, " for ", n.Value)
	case wire.TypeYield:
		return "yield " + epoch + field("clean", n.Kind == wire.YieldClean)
	case wire.TypeOrder:
		return fmt.Sprint([]string{"", "start", "adopt", "resume", "revoke", "fetch", "forget", "drop"}[n.Kind], " ", n.Partition)
	case wire.TypeHolding:
		line := "holding " + epoch + " " + []string{"nothing", "running", "ended", "parcel"}[n.Kind]
		if n.Kind == wire.HoldsNothing {
			line += field("highest", n.Value)
		}
		return line
	case wire.TypeInput:
		input := must(wire.ParseInput(payload))
		return fmt.Sprintf("input %d #%d inherited=%d", input.Partition, input.Producer.Position.Incarnation, input.Producer.Inherited)
	case wire.TypeConfirms:
		var lines []string
		for _, c := range must(wire.ParseConfirms(nil, payload)) {
			lines = append(lines, fmt.Sprintf("confirm %d %s mark=%d", c.Partition, Position(c.Position), c.Mark))
		}
		return strings.Join(lines, "\n")
	case wire.TypeJoin:
		j := must(wire.ParseJoin(payload))
		return "join " + j.Name + field("here", j.Here)
	case wire.TypePhase:
		line, phase := "phase", must(wire.ParsePhase(payload))
		for bit, name := range []string{"leaving", "ended", "dismissed", "late"} {
			line += field(name, phase&(1<<bit) != 0)
		}
		return line
	case wire.TypeChunk:
		return "chunk"
	case wire.TypeLayout:
		return "layout"
	}
	return ""
}
