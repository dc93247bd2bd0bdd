package api

import (
	"bytes"
	"encoding/binary"
	"io"
	"sync"
)

// gRPC clients cut a message into HTTP/2 frames of 16 KiB, and for each frame net/http makes two reads, passes
// through three goroutines, and writes a window update. That costs more than decoding the message. So frames
// that have arrived together are joined into one, as any intermediary may do.

const (
	http2Preface    = "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"
	frameHeaderSize = 9
	fullFrameSize   = 16 << 10
	// It is within the size of a frame that net/http takes.
	joinBufferSize = 256 << 10
)

var joinBuffers = sync.Pool{New: func() any { return new([joinBufferSize]byte) }}

// A frameJoiner reads a connection. If that is HTTP/2 without TLS, it joins runs of DATA frames.
type frameJoiner struct {
	src io.Reader
	// preface is how much of that has been read, or -1 for another protocol.
	preface int

	header [frameHeaderSize]byte
	// have is how much of the next header has come, and unsent is what the reader has yet to get of the last.
	have   int
	unsent []byte
	// left is what remains of a frame's payload, after which so many frames follow that were joined to it.
	left, joined int

	// The buffer is held only while it has bytes that were read ahead.
	buffer *[joinBufferSize]byte
	ahead  []byte
}

func payloadSize(header []byte) int { return int(binary.BigEndian.Uint32(header) >> 8) }

func (j *frameJoiner) Read(p []byte) (n int, err error) {
	if j.preface < len(http2Preface) {
		n, err = j.src.Read(p)
		if j.preface >= 0 && bytes.HasPrefix([]byte(http2Preface)[j.preface:], p[:n]) {
			j.preface += n
		} else {
			j.preface = -1
		}
		return n, err
	}
	if len(j.unsent) == 0 && j.left == 0 {
		if err := j.nextFrame(); err != nil {
			return 0, err
		}
	}
	if len(j.unsent) > 0 {
		n = copy(p, j.unsent)
		j.unsent = j.unsent[n:]
		return n, nil
	}
	n, err = j.take(p[:min(len(p), j.left)])
	j.left -= n
	return n, err
}

// take reads the connection's next bytes.
func (j *frameJoiner) take(p []byte) (int, error) {
	if j.buffer == nil {
		return j.src.Read(p)
	}
	n := copy(p, j.ahead)
	j.ahead = j.ahead[n:]
	j.releaseIfEmpty()
	return n, nil
}

func (j *frameJoiner) releaseIfEmpty() {
	if len(j.ahead) == 0 {
		joinBuffers.Put(j.buffer)
		j.buffer, j.ahead = nil, nil
	}
}

func (j *frameJoiner) nextFrame() error {
	if j.joined > 0 {
		j.joined, j.left, j.ahead = j.joined-1, payloadSize(j.ahead), j.ahead[frameHeaderSize:]
		return nil
	}
	for j.have < frameHeaderSize {
		n, err := j.take(j.header[j.have:])
		if j.have += n; err != nil {
			return err
		}
	}
	j.left = payloadSize(j.header[:])
	// A full frame of the type DATA, with no flags, is likely to have others after it.
	if j.left == fullFrameSize && j.header[3] == 0 && j.header[4] == 0 {
		j.readAhead()
		j.join()
	}
	j.have, j.unsent = 0, j.header[:]
	return nil
}

// readAhead takes what has arrived. It waits only if the frame's payload has yet to begin. An error will come again.
func (j *frameJoiner) readAhead() {
	if j.buffer == nil {
		j.buffer = joinBuffers.Get().(*[joinBufferSize]byte)
		n, _ := j.src.Read(j.buffer[:])
		j.ahead = j.buffer[:n]
		j.releaseIfEmpty()
	}
}

// join lengthens the frame by the whole frames that follow it and differ only in their size.
func (j *frameJoiner) join() {
	total := j.left
	for at := j.left; at+frameHeaderSize <= len(j.ahead); j.joined++ {
		next := j.ahead[at : at+frameHeaderSize]
		size := payloadSize(next)
		if at += frameHeaderSize + size; at > len(j.ahead) || size == 0 || !bytes.Equal(next[3:], j.header[3:]) {
			break
		}
		total += size
	}
	binary.BigEndian.PutUint32(j.header[:], uint32(total)<<8)
}
