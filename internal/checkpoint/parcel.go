package checkpoint

import (
	"github.com/shuffled-dev/shuffled/frame"
	"github.com/shuffled-dev/shuffled/internal/fields"
)

// Parcel is what the owner of a partition leaves to the next one. It is never stored.
type Parcel struct {
	// Since is the first epoch of the unbroken line of handovers that this one continues.
	Since uint64
	// Doubt says that an End of the partition may have been forgotten.
	Doubt bool
	State []byte // nil if the application gave none
	Token []byte // for what is confirmed
}

// Encode returns the bytes to relay. It copies the state, which stays the application's.
func (p Parcel) Encode() []byte {
	b := append(make([]byte, 0, 17+len(p.State)+len(p.Token)), fields.Bit(p.State != nil, 1)|fields.Bit(p.Doubt, 2))
	return fields.AppendBytes(fields.AppendBytes(le.AppendUint64(b, p.Since), p.State), p.Token)
}

// DecodeParcel returns views of b.
func DecodeParcel(b []byte) (Parcel, error) {
	r := fields.Reader{Rest: b}
	flags := r.U8()
	p := Parcel{Doubt: flags&2 != 0, Since: r.U64(), State: r.Bytes(), Token: r.Bytes()}
	if p.State = p.State[:len(p.State):len(p.State)]; flags&1 == 0 {
		p.State = nil
	}
	if r.Short {
		return Parcel{}, frame.Errorf(frame.CodeMalformed, "a partition's parcel of %d bytes ends before its last field", len(b))
	}
	return p, nil
}

// StateBytes returns the size of the state in a parcel that starts with head.
func StateBytes(head []byte) int {
	r := fields.Reader{Rest: head}
	r.Fixed(9)
	return int(r.U32())
}
