package export

import "io"

// A textOutput buffers whole lines of JSON Lines or CSV.
type textOutput struct {
	to      io.Writer
	buffer  []byte
	started bool
}

const textBufferBytes = 256 << 10

// brokenOff is neither JSON nor CSV, since its quote never closes.
const brokenOff = "\"The export failed here, so this output is incomplete.\n"

// endLine ends the line that the caller has appended to the buffer.
func (o *textOutput) endLine(buffer []byte) error {
	buffer = append(buffer, '\n')
	if o.buffer = buffer; len(o.buffer) < textBufferBytes {
		return nil
	}
	return o.flush()
}

func (o *textOutput) flush() error {
	_, err := o.to.Write(o.buffer)
	o.buffer, o.started = o.buffer[:0], true
	return err
}

// close takes the outcome of the export. What has gone down a pipe cannot be taken
// back, so after a failure the last line is one that no reader accepts.
func (o *textOutput) close(failure error) error {
	if failure == nil {
		return o.flush()
	}
	if o.started {
		_, _ = io.WriteString(o.to, brokenOff) // the first failure is the one to report
	}
	return failure
}
