package opentsdb

import (
	"bytes"
	"errors"
	"fmt"
	"runtime"
	"time"

	"github.com/rollcall-tsdb/rollcall/ingest"
)

const (
	// maxLineBytes limits a line, its line feed included.
	maxLineBytes = 64 << 10
	// maxReplyBytes is about as much as may wait for a sender. Further errors are only counted.
	maxReplyBytes = 16 << 10
)

var (
	errLongLine = fmt.Errorf("the line is longer than %d bytes", maxLineBytes)
	errHTTP     = errors.New("an HTTP request among put lines; closing the connection")
)

// outcome is what a run of lines asks of its connection.
type outcome struct {
	replies []byte
	awaited bool // a command was answered, so the sender is reading
	hangUp  bool
}

// interpreter runs lines. A connection borrows one for each read, so that idle
// connections hold no batch.
type interpreter struct {
	outcome
	server  *Server
	writer  *ingest.Writer
	queue   *ingest.Queue[putLine]
	scratch []byte
}

func newInterpreter(s *Server) *interpreter {
	it := &interpreter{server: s, writer: s.in.NewWriter(ingest.PutLines)}
	it.queue = ingest.NewQueue(it.writer, it)
	return it
}

// run interprets lines and commits their points. It leaves lines unchanged and
// sends nothing, so that after an error it can be called again.
func (it *interpreter) run(lines []byte) error {
	it.interpret(lines)
	result, err := it.writer.CommitUnsynced()
	it.server.stored.Add(int64(result.Samples))
	it.server.refused.Add(int64(result.Refused))
	return err
}

func (it *interpreter) interpret(lines []byte) {
	it.outcome = outcome{replies: it.replies[:0]}
	for len(lines) > 0 && !it.hangUp {
		line := lines
		if end := bytes.IndexByte(lines, '\n'); end >= 0 {
			line, lines = lines[:end], lines[end+1:]
		} else {
			lines = nil
		}
		it.runLine(line)
	}
	it.queue.Flush()
}

func (it *interpreter) runLine(line []byte) {
	if len(line) >= maxLineBytes {
		it.refuseLine("error: ", errLongLine)
		return
	}
	command, args := cutWord(skipSpace(line))
	if string(command) != "put" {
		it.runCommand(command, args)
		return
	}
	var p putLine
	if err := p.parse(it.server.in, args); err != nil {
		it.refuseLine(illegalArgument, err)
		return
	}
	it.queue.Push(p.alias(it.writer, p.spell(&it.scratch)), p)
}

func (it *interpreter) runCommand(command, args []byte) {
	s := it.server
	switch string(command) {
	case "":
	case "exit":
		it.hangUp = true
	case "version":
		it.answer(fmt.Sprintf("rollcall %s\nBuilt with %s", s.version, runtime.Version()))
	case "status":
		it.answer("ok")
	case "help":
		it.answer("available commands: exit help put stats status version")
	case "stats":
		it.answer(fmt.Sprintf("tsd.connectionmgr.connections %[1]d %[2]d type=open\n"+
			"tsd.datapoints.added %[1]d %[3]d type=all\ntsd.rpc.errors %[1]d %[4]d type=illegal_arguments",
			time.Now().Unix(), s.open.Load(), s.stored.Load(), s.refused.Load()))
	default:
		// A script can choose a method that does not look like HTTP, and fill
		// the body with put lines. It cannot leave out the Host header before them.
		if bytes.EqualFold(command, []byte("Host:")) || bytes.Contains(args, []byte(" HTTP/1.")) {
			it.refuseLine("error: ", errHTTP)
			it.hangUp = true
			return
		}
		word := bytes.Trim([]byte(s.in.Mention(command)), `"`)
		it.refuseLine("", fmt.Errorf("unknown command: %s.  Try `help'", word))
	}
}

// How OpenTSDB starts the replies to bad put lines.
const (
	illegalArgument = "put: illegal argument: "
	invalidValue    = "put: invalid value: "
)

func (it *interpreter) answer(text string) {
	it.queue.Flush() // Replies keep the order of their lines.
	it.awaited = true
	it.reply(text)
}

func (it *interpreter) refuseLine(prefix string, cause error) {
	it.queue.Flush()
	it.writer.RefuseInput(cause)
	it.reply(prefix + cause.Error())
}

func (it *interpreter) reply(text string) {
	if len(it.replies) < maxReplyBytes {
		it.replies = append(append(it.replies, text...), '\n')
	}
}

// Labels implements ingest.Decoder.
func (it *interpreter) Labels(p *putLine, ls *ingest.Labels) error { return p.labels(&it.scratch, ls) }

// Write implements ingest.Decoder.
func (it *interpreter) Write(p *putLine) {
	err := it.writer.Add(0, p.t, p.v)
	if err == nil || len(it.replies) >= maxReplyBytes {
		return
	}
	prefix := illegalArgument
	if p.err != nil {
		prefix = invalidValue
	}
	it.reply(prefix + it.writer.Explain(err))
}
