package client

import (
	"strings"

	"github.com/shuffled-dev/shuffled/internal/transport/shm"
)

// mayShare reports whether to offer shared memory to the daemon at addr. Compression and
// checksums are for bytes on a wire, so asking for either keeps records on the socket.
func (o Options) mayShare(addr string) bool {
	return shm.Supported && strings.HasPrefix(addr, "unix:") && !o.NoSharedMemory && o.Compression == CompressionNone && o.Checksum != ChecksumOn
}
