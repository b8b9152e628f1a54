package admin

import (
	"cmp"
	"net"
	"net/netip"
	"strings"
)

// localAddr returns how a client on the daemon's machine reaches it, and whether it is
// listening on all the machine's addresses.
func localAddr(listen []string) (addr string, everywhere bool) {
	if len(listen) == 0 {
		return "", false
	}
	host, port, _ := net.SplitHostPort(listen[0])
	if ip, _ := netip.ParseAddr(host); ip.IsUnspecified() {
		return net.JoinHostPort("127.0.0.1", port), true
	}
	return listen[0], false
}

// dataAddr returns the daemon's address for a client that reaches its admin port at admin.
// It is "" if the daemon does not say where it listens.
func dataAddr(listen []string, admin string) string {
	host, _, _ := net.SplitHostPort(admin)
	if ip, err := netip.ParseAddr(host); err == nil {
		for _, addr := range listen {
			switch at, err := netip.ParseAddrPort(addr); {
			case err != nil:
			case at.Addr().IsUnspecified():
				return netip.AddrPortFrom(ip, at.Port()).String()
			case ip.IsLoopback() || !at.Addr().IsLoopback():
				return addr
			}
		}
	}
	addr, _ := localAddr(listen)
	return addr
}

// addrFlag returns the value of --addr that reaches a run, given its daemons' admin addresses
// if the report is merged. ADDR stands for a daemon that does not say where it listens.
func (v viewpoint) addrFlag(daemons []string) string {
	addrs := []string{v.addr}
	if v.merged {
		addrs = nil
		for _, daemon := range daemons {
			addrs = append(addrs, v.dataAddrs[daemon])
		}
	}
	for i, addr := range addrs {
		addrs[i] = strings.ReplaceAll(cmp.Or(addr, "ADDR"), ",", `\,`)
	}
	return strings.Join(addrs, ",")
}
