package store

import (
	"encoding/binary"
	"slices"

	"github.com/shuffled-dev/shuffled/frame"
	"github.com/shuffled-dev/shuffled/internal/memseg"
	"github.com/shuffled-dev/shuffled/internal/store/format"
)

const (
	// maxRegionBytes is where a larger region would no longer make reading faster.
	maxRegionBytes = 32 << 20
	// maxRegionBatches bounds the fragments of one channel in a region.
	maxRegionBatches = 2048
	// blockBytes ends a block, unless its first fragment is longer.
	blockBytes = 120 << 10

	linkBytes = 12 // before each fragment: where the channel's last one ends, bytes, records
)

// stage holds a writer's batches until they are written as a region, after Flink's
// SortBuffer. All channels share one log, so none has a part-filled segment of its own. The
// fragments of each are chained, from the newest back.
type stage struct {
	log     [1]memseg.BufferBuilder
	newest  []uint32 // by channel: where the records of its newest fragment start, or 0
	batches int
	chain   []fragment // scratch space
}

type fragment struct{ start, bytes, records uint32 }

func stageBytes(channels int) int { return 4*channels + 2*linkBytes*maxRegionBatches }

// stagedBytes bounds what a batch adds to the log.
func stagedBytes(count, bodyBytes, channels int) int {
	return bodyBytes + min(count, channels)*linkBytes
}

func (s *stage) bytes() int { return s.log[0].End() }

// add appends one channel's records of a batch.
func (s *stage) add(b frame.Batch, channel, bytes int, records []memseg.Piece) {
	var link [linkBytes]byte
	binary.LittleEndian.PutUint32(link[:], s.newest[channel])
	binary.LittleEndian.PutUint32(link[4:], uint32(bytes))
	binary.LittleEndian.PutUint32(link[8:], uint32(len(records)))
	s.log[0].Append(link[:])
	s.newest[channel] = uint32(s.bytes())
	if bytes == len(b.Body) {
		s.log[0].Append(b.Body)
	} else {
		memseg.Scatter(s.log[:], b.Body, records)
	}
}

// fragments returns a channel's, oldest first.
func (s *stage) fragments(channel int) []fragment {
	s.chain = s.chain[:0]
	for start := s.newest[channel]; start != 0; {
		var link [linkBytes]byte
		for n := 0; n < linkBytes; { // it may span two segments
			n += copy(link[n:], s.log[0].Slice(int(start)-linkBytes+n, int(start)))
		}
		s.chain = append(s.chain, fragment{start, binary.LittleEndian.Uint32(link[4:]), binary.LittleEndian.Uint32(link[8:])})
		start = binary.LittleEndian.Uint32(link[:])
	}
	slices.Reverse(s.chain)
	return s.chain
}

// writeTo gives the region every channel's records.
func (s *stage) writeTo(region *format.Region) {
	var block []fragment
	contents := func(yield func([]byte) bool) {
		for _, f := range block {
			for at, end := int(f.start), int(f.start+f.bytes); at < end; {
				piece := s.log[0].Slice(at, end)
				if at += len(piece); !yield(piece) {
					return
				}
			}
		}
	}
	for channel := range s.newest {
		for left := s.fragments(channel); len(left) > 0; left = left[len(block):] {
			n, bytes, records := 1, left[0].bytes, left[0].records
			for ; n < len(left) && bytes+left[n].bytes <= blockBytes; n++ {
				bytes, records = bytes+left[n].bytes, records+left[n].records
			}
			block = left[:n]
			region.Block(channel, int(records), contents)
		}
	}
}

// reset empties the stage, and gives back all that it has borrowed.
func (s *stage) reset(memory holding) {
	s.log[0].Close()
	memory.Repay(memory.Borrowed())
	s.log[0], s.batches = memory.NewBuilder(1), 0
	clear(s.newest)
}
