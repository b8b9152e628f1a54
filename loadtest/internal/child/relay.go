package child

import (
	"net"

	"github.com/shuffled-dev/shuffled/internal/stream"
)

// RelayBufferBytes is the size of the relay's reads and writes, and of its clients'.
const RelayBufferBytes = 1 << 20

// startRelay pairs connections in the order of their arrival, and passes what the first
// of each pair sends on to the second.
func startRelay(c Config) (addr string, stop func(), err error) {
	network, address, err := stream.SplitAddr(c.Listen)
	if err != nil {
		return "", nil, err
	}
	listener, err := net.Listen(network, address)
	if err != nil {
		return "", nil, err
	}
	go func() {
		defer listener.Close()
		for {
			in, err := listener.Accept()
			if err != nil {
				return
			}
			out, err := listener.Accept()
			if err != nil {
				in.Close()
				return
			}
			go relay(in, out)
		}
	}()
	return stream.FormatAddr(listener.Addr()), func() { listener.Close() }, nil
}

// relay avoids io.Copy, which would splice: whatever routes records has to read them.
// Its clients count bytes, so they see any failure.
func relay(in, out net.Conn) {
	defer in.Close()
	defer out.Close()
	stream.Tune(in)
	stream.Tune(out)
	buffer := make([]byte, RelayBufferBytes)
	for {
		n, err := in.Read(buffer)
		if err != nil {
			return
		}
		if _, err := out.Write(buffer[:n]); err != nil {
			return
		}
	}
}
