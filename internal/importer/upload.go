package importer

import (
	"context"
	"errors"
	"io"
	"slices"
	"strings"

	"github.com/rollcall-tsdb/rollcall/api/rollcallv1"
)

const chunkBytes = 256 << 10

// An upload is the stream of one import. Writes go to the file that was begun last.
type upload struct {
	stream rollcallv1.ImportService_ImportClient
}

// upload commits what fill writes, unless that fails.
func (im *importer) upload(ctx context.Context, options *rollcallv1.ImportOptions, fill func(upload) error) (*rollcallv1.ImportResponse, error) {
	// Only closing the stream commits. To cancel it drops the import.
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stream, err := im.service.Import(ctx)
	if err != nil {
		return nil, err
	}
	u := upload{stream}
	if err = u.send(&rollcallv1.ImportRequest{Part: &rollcallv1.ImportRequest_Options{Options: options}}); err == nil {
		err = fill(u)
	}
	if err != nil {
		return nil, err
	}
	return stream.CloseAndRecv()
}

func (u upload) send(request *rollcallv1.ImportRequest) error {
	err := u.stream.Send(request)
	if errors.Is(err, io.EOF) { // The server has ended the call, and its answer says why.
		if _, cause := u.stream.CloseAndRecv(); cause != nil {
			return cause
		}
	}
	return err
}

func (u upload) beginFile(name string) error {
	return u.send(&rollcallv1.ImportRequest{Part: &rollcallv1.ImportRequest_File{File: strings.ToValidUTF8(name, "?")}})
}

func (u upload) Write(p []byte) (int, error) {
	for chunk := range slices.Chunk(p, chunkBytes) {
		if err := u.send(&rollcallv1.ImportRequest{Part: &rollcallv1.ImportRequest_Chunk{Chunk: chunk}}); err != nil {
			return 0, err
		}
	}
	return len(p), nil
}
