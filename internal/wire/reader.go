package wire

import (
	"io"

	"github.com/shuffled-dev/shuffled/frame"
)

// Reader takes frames off a byte stream, and checks them. An event loop pushes bytes into
// it with Feed, and a goroutine pulls them with Read. After an error it is of no more use.
type Reader struct {
	// MaxPayload bounds a Batch, Data or Packed frame.
	MaxPayload int
	// Space returns h.Length bytes to gather a payload in, or refuses the frame. If it is
	// nil, they are allocated.
	Space func(h frame.Header) ([]byte, error)

	head      [frame.HeaderBytes]byte
	header    frame.Header
	payload   []byte
	inPayload bool
	filled    int // of head, and then of payload
}

// Frame is a whole frame that has passed its checks.
type Frame struct {
	Type    frame.Type
	Payload []byte
}

// missing is where the stream's next bytes belong.
func (r *Reader) missing() []byte {
	if r.inPayload {
		return r.payload[r.filled:]
	}
	return r.head[r.filled:]
}

// advance counts n bytes that were put where missing said.
func (r *Reader) advance(n int) (f Frame, whole bool, err error) {
	r.filled += n
	if !r.inPayload && r.filled == len(r.head) {
		if r.header, err = frame.ParseHeader(r.head[:], r.MaxPayload); err != nil {
			return f, false, err
		}
		if r.Space == nil {
			r.payload = make([]byte, r.header.Length)
		} else if r.payload, err = r.Space(r.header); err != nil {
			return f, false, err
		}
		r.inPayload, r.filled = true, 0
	}
	if !r.inPayload || r.filled < len(r.payload) {
		return f, false, nil
	}
	f = Frame{r.header.Type, r.payload}
	r.payload, r.inPayload, r.filled = nil, false, 0
	return f, true, r.header.Verify(f.Payload)
}

// Feed takes bytes from b, up to the end of a frame, and returns the rest. A frame that
// lies wholly in b is a view of it, and needs no Space.
func (r *Reader) Feed(b []byte) (f Frame, whole bool, rest []byte, err error) {
	if r.filled == 0 && !r.inPayload {
		h, payload, err := frame.Decode(b, r.MaxPayload)
		if err == nil {
			return Frame{h.Type, payload}, true, b[frame.HeaderBytes+len(payload):], nil
		}
	}
	for len(b) > 0 && !whole && err == nil {
		n := copy(r.missing(), b)
		b = b[n:]
		f, whole, err = r.advance(n)
	}
	return f, whole, b, err
}

// Read returns the next frame. It reads no byte beyond it.
func (r *Reader) Read(from io.Reader) (Frame, error) {
	for {
		n, err := io.ReadFull(from, r.missing())
		if err != nil {
			return Frame{}, err
		}
		if f, whole, err := r.advance(n); whole || err != nil {
			return f, err
		}
	}
}
