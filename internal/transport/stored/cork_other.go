//go:build !linux

package stored

import "net"

func cork(net.Conn, bool) {}
