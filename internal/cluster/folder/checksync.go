package folder

import (
	"context"
	"encoding/json"
	"io"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
)

const (
	// Servers answer a ping each for itself, so only a silence tells that all have.
	pingSilence  = 300 * time.Millisecond
	maxVarzBytes = 4 << 20
)

// varz is the part of a server's report on itself that tells how it syncs.
type varz struct {
	Name      string `json:"server_name"`
	JetStream struct {
		Config *struct {
			SyncAlways bool `json:"sync_always"`
		} `json:"config"`
	} `json:"jetstream"`
}

// CheckSync returns the names of the JetStream servers that acknowledge a write before it is on their disk.
// It asks the monitoring URLs or, with none, the system account, which conn is seldom allowed to.
// The answer is known if it names a server, or if all that were asked have answered.
func CheckSync(ctx context.Context, conn *nats.Conn, monitors []string) (unsynced []string, known bool) {
	var reports []varz
	for _, monitor := range monitors {
		if report, ok := askMonitor(ctx, monitor); ok {
			reports = append(reports, report)
		}
	}
	if len(monitors) == 0 {
		reports = askSystem(ctx, conn)
	}
	for _, report := range reports {
		if config := report.JetStream.Config; config != nil {
			if known = len(reports) >= len(monitors); !config.SyncAlways {
				unsynced = append(unsynced, report.Name)
			}
		}
	}
	slices.Sort(unsynced)
	return slices.Compact(unsynced), known || len(unsynced) > 0
}

func askMonitor(ctx context.Context, monitor string) (report varz, ok bool) {
	ctx, cancel := context.WithTimeout(ctx, attemptTimeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, strings.TrimSuffix(monitor, "/")+"/varz", nil)
	if err != nil {
		return report, false
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return report, false
	}
	defer response.Body.Close()
	err = json.NewDecoder(io.LimitReader(response.Body, maxVarzBytes)).Decode(&report)
	return report, err == nil && report.Name != ""
}

func askSystem(ctx context.Context, conn *nats.Conn) (reports []varz) {
	answers, err := conn.SubscribeSync(conn.NewInbox())
	if err != nil {
		return nil
	}
	defer func() { _ = answers.Unsubscribe() }()
	for err = conn.PublishRequest("$SYS.REQ.SERVER.PING.VARZ", answers.Subject, nil); err == nil && ctx.Err() == nil; {
		var answer *nats.Msg
		var report struct{ Data varz }
		if answer, err = answers.NextMsg(pingSilence); err == nil && json.Unmarshal(answer.Data, &report) == nil {
			reports = append(reports, report.Data)
		}
	}
	return reports
}
