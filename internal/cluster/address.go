package cluster

import (
	"net"
	"slices"
)

// address is where the other nodes reach this one.
func (n *Node) address() string {
	if n.opts.Advertise != "" {
		return n.opts.Advertise
	}
	host, port, _ := net.SplitHostPort(n.opts.Listener.Addr().String())
	spelled, _, _ := net.SplitHostPort(n.jetStream.Conn().LocalAddr())
	if towardNATS := net.ParseIP(spelled); net.ParseIP(host).IsUnspecified() {
		own, _ := net.InterfaceAddrs() // With none, loopback is all that is left.
		host = outwardIP(towardNATS, own).String()
	} else if net.ParseIP(host).IsLoopback() && !towardNATS.IsLoopback() {
		n.opts.Logger.Warn("this node takes calls on loopback only, so nodes on other machines cannot reach its shards; see --cluster-listen")
	}
	return net.JoinHostPort(host, port)
}

// outwardIP chooses among a machine's addresses the one from which it reaches NATS. That tells
// nothing if the server is on the same machine, or the connection is down just now.
func outwardIP(towardNATS net.IP, own []net.Addr) net.IP {
	if towardNATS != nil && !towardNATS.IsLoopback() {
		return towardNATS
	}
	var found []net.IP
	for _, address := range own {
		if network, ok := address.(*net.IPNet); ok && network.IP.IsGlobalUnicast() {
			found = append(found, network.IP)
		}
	}
	if len(found) == 0 {
		return net.IPv4(127, 0, 0, 1)
	}
	return found[max(0, slices.IndexFunc(found, func(ip net.IP) bool { return ip.To4() != nil }))]
}
