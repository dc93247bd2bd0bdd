package backup

import (
	"context"
	"errors"
	"io"

	"github.com/rollcall-tsdb/rollcall/api/rollcallv1"
	"github.com/rollcall-tsdb/rollcall/internal/dial"
)

// FromServer returns the Source that asks a server, which keeps the files until the context ends.
func FromServer(server rollcallv1.BackupServiceClient) Source {
	return func(ctx context.Context, held map[string]int64) (*Backup, Files, io.Reader, error) {
		stream, err := server.Backup(ctx, &rollcallv1.BackupRequest{Held: held})
		if err != nil {
			return nil, nil, nil, dial.Explain(err)
		}
		list, err := stream.Recv()
		if err != nil {
			return nil, nil, nil, dial.Explain(err)
		}
		b := &Backup{KeyID: list.KeyId, Gaps: list.Gaps}
		var lacking Files
		for _, m := range list.Files {
			f := File{m.Name, m.Size, m.Digest}
			if b.Files = append(b.Files, f); m.Sent {
				lacking = append(lacking, f)
			}
		}
		return b, lacking, &streamReader{stream: stream}, nil
	}
}

type streamReader struct {
	stream rollcallv1.BackupService_BackupClient
	unread []byte
}

func (r *streamReader) Read(p []byte) (int, error) {
	for len(r.unread) == 0 {
		m, err := r.stream.Recv()
		if errors.Is(err, io.EOF) {
			return 0, io.EOF
		} else if err != nil {
			return 0, dial.Explain(err)
		}
		r.unread = m.Data
	}
	n := copy(p, r.unread)
	r.unread = r.unread[n:]
	return n, nil
}
