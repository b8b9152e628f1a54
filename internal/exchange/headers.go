package exchange

import "github.com/shuffled-dev/shuffled/frame"

// header is what a channel needs to know of a fragment in order to let it go.
type header struct {
	producer       *producer
	seq            uint64
	bytes, records int32 // the bytes include the fragment's header
}

// maxHeaders bounds those that a channel keeps beside its log, within the room that is claimed for
// each channel. With many channels, reading one back from the log means waiting for memory.
const maxHeaders = 64

// remember keeps the header of the fragment that is being added, if it has those of all before it.
func (c *channel) remember(h header) {
	if n := c.headers.Len(); n == c.fragments && n < maxHeaders {
		c.headers.Push(h)
	}
}

// oldest returns the header at the head of the log, which must not be empty.
func (c *channel) oldest() header {
	if c.headers.Len() == 0 {
		f := c.fragmentAt(0)
		c.headers.Push(header{c.run.byIncarnation[f.Incarnation], f.Seq, int32(frame.RunHeaderBytes + f.Length), int32(f.Count)})
	}
	return *c.headers.At(0)
}
