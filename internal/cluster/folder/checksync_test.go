package folder_test

import (
	"net/http"
	"net/http/httptest"
	"slices"
	"testing"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"

	"github.com/rollcall-tsdb/rollcall/internal/cluster/folder"
	"github.com/rollcall-tsdb/rollcall/internal/cluster/natstest"
)

func TestCheckSyncNamesTheServersThatDoNotSync(t *testing.T) {
	start := func(name string, always bool) (url, monitor string) {
		s := natstest.StartWith(t, func(o *server.Options) {
			system := server.NewAccount("SYS")
			o.ServerName, o.SyncAlways, o.HTTPHost, o.HTTPPort = name, always, "127.0.0.1", server.RANDOM_PORT
			o.Accounts, o.SystemAccount = []*server.Account{system}, system.Name
			o.Users = []*server.User{{Username: "operator", Password: "test", Account: system}, {Username: "rollcall", Password: "test"}}
		})
		return s.ClientURL(), "http://" + s.MonitorAddr().String()
	}
	_, careful := start("careful", true)
	url, hasty := start("hasty", false)
	other := httptest.NewServer(http.NotFoundHandler())
	defer other.Close()
	for _, c := range []struct {
		user           string
		monitors, want []string
		known          bool
	}{
		{"rollcall", []string{careful + "/"}, nil, true},
		{"rollcall", []string{careful, hasty}, []string{"hasty"}, true},
		{"rollcall", []string{careful, other.URL}, nil, false},
		{"rollcall", []string{other.URL, hasty}, []string{"hasty"}, true},
		{"rollcall", nil, nil, false},
		{"operator", nil, []string{"hasty"}, true},
	} {
		got, known := folder.CheckSync(t.Context(), connect(t, url, nats.UserInfo(c.user, "test")), c.monitors)
		if !slices.Equal(got, c.want) || known != c.known {
			t.Errorf("%+v: got %v, %v", c, got, known)
		}
	}
}
