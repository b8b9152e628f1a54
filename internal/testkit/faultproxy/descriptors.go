package faultproxy

import (
	"net"

	"golang.org/x/sys/unix"
)

// descriptors carries those that came with one read of a Unix socket to the next write.
type descriptors struct{ space, control []byte }

func newDescriptors() *descriptors { return &descriptors{space: make([]byte, unix.CmsgSpace(4*253))} }

func (d *descriptors) read(from net.Conn, b []byte) (int, error) {
	local, ok := from.(*net.UnixConn)
	if !ok {
		return from.Read(b)
	}
	n, controlBytes, _, _, err := local.ReadMsgUnix(b, d.space)
	d.control = d.space[:controlBytes]
	return n, err
}

func (d *descriptors) write(to net.Conn, b []byte) {
	if local, ok := to.(*net.UnixConn); ok && len(d.control) > 0 && len(b) > 0 {
		n, _, _ := local.WriteMsgUnix(b, d.control, nil)
		b = b[max(n, 0):]
	}
	d.close()
	_, _ = to.Write(b)
}

func (d *descriptors) close() {
	messages, _ := unix.ParseSocketControlMessage(d.control)
	for i := range messages {
		fds, _ := unix.ParseUnixRights(&messages[i])
		for _, fd := range fds {
			unix.Close(fd)
		}
	}
	d.control = nil
}
