package exchange

import (
	"testing"
	"time"

	"github.com/shuffled-dev/shuffled/frame"
	"github.com/shuffled-dev/shuffled/internal/wire"
)

// FuzzMembers is FuzzConnections with most consumers in a group.
func FuzzMembers(f *testing.F) { fuzzHub(f, (*script).memberHello, (*script).memberFrame) }

func (s *script) memberHello() wire.Hello {
	h := s.hello()
	if h.Exchange = "a"; h.Consumer && s.below(8) > 0 {
		h.Features, h.Position.Index, h.Fresh, h.MemberTimeout = h.Features|wire.FeatureRuns|wire.FeatureGroups, 0, false, time.Second
	}
	return h
}

func (s *script) memberFrame(l *Link) []byte {
	m, ok := l.peer.(*member)
	if !ok || !m.inGroup() {
		return s.frame(l)
	}
	note := wire.Note{Partition: s.below(4), Epoch: uint64(s.below(4)), Kind: uint8(s.below(4)), Value: uint64(s.below(3))}
	if note.Epoch == 0 { // one that the coordinator may have issued
		note.Epoch = uint64(l.heardAt.UnixMicro()) + uint64(s.below(3))
	}
	switch choice := s.below(14); {
	case choice < 3:
		return frame.Append(nil, []frame.Type{wire.TypeClaim, wire.TypeClaim, wire.TypeYield}[choice], note)
	case choice == 3:
		return frame.Append(nil, wire.TypeConfirms, wire.Confirms{{Partition: note.Partition, Confirm: wire.Confirm{Position: s.position(), Mark: note.Value}}})
	case choice == 4:
		return frame.AppendNumbers(nil, frame.TypeCredit, 1<<s.below(20))
	case choice == 5:
		return s.frame(l)
	case !m.membership.joinedOnLink:
		return frame.Append(nil, wire.TypeJoin, wire.Join{Here: choice > 6})
	case choice == 6:
		return frame.Append(nil, frame.TypeDeclaration, s.hello().Declaration)
	case choice == 7:
		return frame.Append(nil, wire.TypeChunk, wire.Chunk{Partition: note.Partition, Epoch: note.Epoch, Total: int(note.Value), Bytes: make([]byte, note.Value)})
	case choice == 8:
		return frame.AppendNumbers(nil, wire.TypeStored, note.Value)
	case choice < 11:
		return frame.Append(nil, wire.TypePhase, wire.Phase(s.below(16)/4*s.below(2)))
	}
	return frame.Append(nil, wire.TypeHolding, note)
}
