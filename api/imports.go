package api

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/rollcall-tsdb/rollcall/api/access"
	"github.com/rollcall-tsdb/rollcall/api/rollcallv1"
	"github.com/rollcall-tsdb/rollcall/api/rpc"
	"github.com/rollcall-tsdb/rollcall/downsample"
	"github.com/rollcall-tsdb/rollcall/ingest"
	"github.com/rollcall-tsdb/rollcall/ingest/events"
	"github.com/rollcall-tsdb/rollcall/ingest/imports"
	"github.com/rollcall-tsdb/rollcall/tsdb"
)

var errImportOrder = fmt.Errorf("%w stream: send the options first and once, and then each file's name before its chunks", errInvalid)

func (a *API) serveImports(s surfaces) {
	begin := a.opts.Stager
	if begin == nil {
		begin = imports.Into(a.opts.DB, a.opts.Ingester)
	}
	service := importService{API: a, importer: imports.New(begin)}
	rollcallv1.RegisterImportServiceServer(s.grpc(access.Write, scopes{rollcallv1.ImportService_ListImports_FullMethodName: readOrWrite}), service)
	connect(s, rollcallv1.RegisterImportServiceHandlerClient, rollcallv1.NewImportServiceClient)
	s.rest(readOrWrite, onlyGet, "/v1/imports")
	s.route(access.Write, onlyPost, "/v1/imports", http.HandlerFunc(service.importBody))
}

type importService struct {
	rollcallv1.UnimplementedImportServiceServer
	*API
	importer *imports.Importer
}

// A nextFile returns the name and the content of an import's next file, or io.EOF.
type nextFile func() (string, io.Reader, error)

func (s importService) Import(stream rollcallv1.ImportService_ImportServer) error {
	first, err := stream.Recv()
	if err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	if first.GetOptions() == nil {
		return errImportOrder
	}
	response, err := s.run(stream.Context(), first.GetOptions(), (&fileStream{stream: stream}).nextFile)
	if err != nil {
		return err
	}
	return stream.SendAndClose(response)
}

// importBody takes one file as it is, which is what curl can send.
func (s importService) importBody(w http.ResponseWriter, r *http.Request) {
	var options rollcallv1.ImportOptions
	if err := rpc.ParseForm(&options, r.URL.RawQuery); err != nil {
		s.fail(w, r, classified{badData, err.Error()})
		return
	}
	if err := ingest.RefuseMultipart(r); err != nil {
		s.fail(w, r, err)
		return
	}
	var end error
	response, err := s.run(r.Context(), &options, func() (name string, body io.Reader, err error) {
		err, end = end, io.EOF
		return cmp.Or(options.GetName(), "the body"), r.Body, err
	})
	var text []byte
	if err == nil {
		text, err = rpc.JSON(response)
	}
	if err != nil {
		s.fail(w, r, err)
		return
	}
	w.Header().Set("Content-Type", "application/json")
	_, _ = w.Write(text) // fails only if the client has left
}

func (s importService) run(ctx context.Context, options *rollcallv1.ImportOptions, next nextFile) (*rollcallv1.ImportResponse, error) {
	scope := access.Write
	if options.GetReplace() {
		scope = access.Admin
	}
	opts, err := importOptions(options)
	if err = cmp.Or(access.Require(ctx, scope), err); err != nil {
		return nil, err
	}
	imp, err := s.importer.Begin(ctx, opts)
	if err != nil {
		return nil, err
	}
	defer imp.Close() // What it fails to remove, the next start does.
	var response rollcallv1.ImportResponse
	for name, content, err := next(); !errors.Is(err, io.EOF); name, content, err = next() {
		if err != nil {
			return nil, err
		}
		f, err := imp.Add(ctx, name, content)
		if err != nil {
			return nil, err
		}
		response.Files = append(response.Files, &rollcallv1.ImportedFile{
			Name: f.Name, Format: string(f.Format), Repeat: f.Repeat, Samples: int64(f.Samples), Exemplars: int64(f.Exemplars),
			Duplicates: int64(f.Duplicates), Standby: int64(f.Standby), Outdated: int64(f.Outdated), Untimed: int64(f.Untimed),
		})
	}
	// An upload can outlast its token.
	if err := access.Require(ctx, scope); err != nil {
		return nil, err
	}
	receipt, err := imp.Commit(ctx)
	response.Receipt = receiptMessage(receipt)
	return &response, err
}

func importOptions(o *rollcallv1.ImportOptions) (imports.Options, error) {
	opts := imports.Options{
		ImportOptions: tsdb.ImportOptions{Name: o.GetName(), Replace: o.GetReplace(), Period: downsample.Always},
		Format:        imports.Format(o.GetFormat()), Metric: o.GetMetric(), Source: o.GetSource(),
		Fields: events.Fields{Time: o.GetTime(), Value: o.GetValue(), Dates: o.GetDates(), Decimal: o.GetDecimal()},
	}
	if o.GetStart() != nil {
		opts.Period.Lo = o.GetStart().AsTime().UnixMilli() - 1
	}
	if o.GetEnd() != nil {
		opts.Period.Hi = o.GetEnd().AsTime().UnixMilli() - 1
	}
	switch {
	case opts.Period.Empty():
		return opts, invalidParameter("end", errors.New("it must be after start"))
	case !opts.Replace && opts.Period != downsample.Always:
		return opts, invalidParameter("replace", errors.New("start and end are the period to replace, so they need it"))
	}
	return opts, nil
}

func (s importService) ListImports(ctx context.Context, _ *rollcallv1.ListImportsRequest) (*rollcallv1.ListImportsResponse, error) {
	receipts, err := s.opts.Store.Imports(ctx)
	if err != nil {
		return nil, err
	}
	response := &rollcallv1.ListImportsResponse{Rules: s.opts.Ingester.RuleSelectors()}
	for _, receipt := range receipts {
		response.Imports = append(response.Imports, receiptMessage(receipt))
	}
	return response, nil
}

func receiptMessage(r tsdb.Receipt) *rollcallv1.ImportReceipt {
	at := func(ms int64) *timestamppb.Timestamp { return timestamppb.New(time.UnixMilli(ms)) }
	message := &rollcallv1.ImportReceipt{Id: r.ID, Name: r.Name, Time: at(r.At), Replace: r.Replace, Rows: r.Rows}
	if !r.Span.Empty() {
		message.Start, message.End = at(r.Span.Lo+1), at(r.Span.Hi+1)
	}
	for _, p := range r.Replaced {
		message.Replaced = append(message.Replaced, &rollcallv1.ReplacedPeriod{Metric: p.Metric, Start: at(p.Span.Lo + 1), End: at(p.Span.Hi + 1)})
	}
	return message
}

// A fileStream reads the messages that follow the options as one file after another.
type fileStream struct {
	stream rollcallv1.ImportService_ImportServer
	// The last message is a chunk, of which some is unread, or it has ended a file.
	unread []byte
	next   *rollcallv1.ImportRequest_File
	err    error
}

func (f *fileStream) receive() {
	var request *rollcallv1.ImportRequest
	if request, f.err = f.stream.Recv(); f.err != nil {
		return
	}
	switch part := request.GetPart().(type) {
	case *rollcallv1.ImportRequest_Chunk:
		f.unread = part.Chunk
	case *rollcallv1.ImportRequest_File:
		f.next = part
	default:
		f.err = errImportOrder
	}
}

func (f *fileStream) nextFile() (string, io.Reader, error) {
	if f.next == nil && f.err == nil {
		f.receive()
	}
	if f.next == nil {
		return "", nil, cmp.Or(f.err, errImportOrder)
	}
	name := f.next.File
	f.next = nil
	return name, f, nil
}

func (f *fileStream) Read(p []byte) (int, error) {
	for len(f.unread) == 0 {
		if f.next != nil || f.err != nil {
			return 0, cmp.Or(f.err, io.EOF)
		}
		f.receive()
	}
	n := copy(p, f.unread)
	f.unread = f.unread[n:]
	return n, nil
}
