package store

import (
	"slices"
	"testing"

	"github.com/shuffled-dev/shuffled/internal/store/disk"
	"github.com/shuffled-dev/shuffled/internal/store/format"
)

// hintedFile notes how far it has been told to prefetch.
type hintedFile struct {
	disk.File
	fetched int64
}

func (f *hintedFile) Prefetch(offset, bytes int64) { f.fetched = max(f.fetched, offset+bytes) }

func TestChannelsReadInOrderAreFetchedWellAhead(t *testing.T) {
	const channels, readers, channelBytes = 100, 4, 16 << 10
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	dir, err := disk.Open(t.TempDir())
	must(err)
	defer dir.Close()
	plain, err := dir.Create("file")
	must(err)
	defer plain.Close()
	var h format.Header
	h.Declaration.Consumers = channels
	p, err := format.Begin(plain, h)
	must(err)
	region := p.NewRegion(plain, make([]byte, writeBytes))
	for channel := range channels {
		region.Block(channel, 1, slices.Values([][]byte{make([]byte, channelBytes)}))
	}
	must(region.Close(1))
	summary, err := p.Finish(plain)
	must(err)

	file := &hintedFile{File: plain}
	for channel := range channels {
		before := file.fetched
		span, err := (&transfer{file: file, cursor: p.NewCursor(file, summary, channel, channel)}).next()
		must(err)
		if ahead := before - (span.Offset + span.Bytes); span.Offset > fetchBytes && ahead < readers*channelBytes {
			t.Fatalf("when channel %d began, only %d bytes past its end had been asked for", channel, ahead)
		}
	}
}
