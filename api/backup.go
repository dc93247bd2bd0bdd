package api

import (
	"slices"

	"github.com/rollcall-tsdb/rollcall/api/access"
	"github.com/rollcall-tsdb/rollcall/api/rollcallv1"
	"github.com/rollcall-tsdb/rollcall/downsample"
)

func (a *API) serveBackup(s surfaces) {
	rollcallv1.RegisterBackupServiceServer(s.grpc(access.Admin, nil), backupService{API: a})
}

type backupService struct {
	rollcallv1.UnimplementedBackupServiceServer
	*API
}

func (s backupService) Backup(r *rollcallv1.BackupRequest, stream rollcallv1.BackupService_BackupServer) error {
	backup, err := s.opts.Store.Backup(stream.Context(), r.Held)
	if err != nil {
		return err
	}
	defer backup.Close()
	list := &rollcallv1.BackupResponse{KeyId: s.opts.DB.SketchKey().ID()}
	for _, lost := range backup.Lost {
		list.Gaps = append(list.Gaps, downsample.FormatSecond(max(lost.Lo+1, 0))+" to "+downsample.FormatSecond(lost.Hi))
	}
	var contents [][]byte
	sent := map[string]bool{}
	for _, f := range backup.Files {
		size, held := r.Held[f.Digest]
		send := !sent[f.Digest] && (!held || size != int64(len(f.Data)))
		if send {
			contents, sent[f.Digest] = append(contents, f.Data), true
		}
		list.Files = append(list.Files, &rollcallv1.BackupFile{Name: f.Name, Size: int64(len(f.Data)), Digest: f.Digest, Sent: send})
	}
	if err := stream.Send(list); err != nil {
		return err
	}
	for _, content := range contents {
		for data := range slices.Chunk(content, streamedBytes) {
			if err := stream.Send(&rollcallv1.BackupResponse{Data: data}); err != nil {
				return err
			}
		}
	}
	return nil
}
