package cluster

import (
	"net"
	"strings"
	"testing"
)

func TestANodeBesideItsNATSServerAdvertisesNoLoopback(t *testing.T) {
	for _, c := range []struct{ towardNATS, own, want string }{
		{"10.0.0.5", "127.0.0.1 172.17.0.1 10.0.0.5", "10.0.0.5"},
		{"127.0.0.1", "127.0.0.1 fe80::1 fd00::5 10.0.0.5 172.17.0.1", "10.0.0.5"},
		{"::1", "::1 fe80::1 fd00::5", "fd00::5"},
		{"", "127.0.0.1 10.0.0.5", "10.0.0.5"},
		{"127.0.0.1", "127.0.0.1", "127.0.0.1"},
	} {
		var own []net.Addr
		for ip := range strings.FieldsSeq(c.own) {
			own = append(own, &net.IPNet{IP: net.ParseIP(ip)})
		}
		if got := outwardIP(net.ParseIP(c.towardNATS), own).String(); got != c.want {
			t.Errorf("%+v: got %s", c, got)
		}
	}
}
