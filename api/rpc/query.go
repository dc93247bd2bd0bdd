package rpc

import (
	"bytes"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/grpc-ecosystem/grpc-gateway/v2/runtime"
	"github.com/grpc-ecosystem/grpc-gateway/v2/utilities"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/rollcall-tsdb/rollcall/api/internal/promtime"
	"github.com/rollcall-tsdb/rollcall/api/rollcallv1"
)

const (
	timestampName = "google.protobuf.Timestamp"
	durationName  = "google.protobuf.Duration"
)

// ParseQuery fills a message from the parameters of a URL. It takes the spellings of
// the Prometheus API too, and refuses unknown names, since a misspelled one would
// silently widen a request.
func ParseQuery(message proto.Message, values url.Values) error {
	return queryParser{}.Parse(message, values, utilities.NewDoubleArray(nil))
}

// ParseForm is ParseQuery for a request that changes data, so it overlooks nothing: not a
// pair that is malformed, nor a value that is empty, as from a variable that a script failed to set.
func ParseForm(message proto.Message, encoded string) error {
	values, err := url.ParseQuery(encoded)
	if err != nil {
		return fmt.Errorf("invalid parameters: %w", err)
	}
	for name, texts := range values {
		if slices.Contains(texts, "") {
			return fmt.Errorf("invalid parameter %.64q: it is empty; give it a value, or leave it out", name)
		}
	}
	return ParseQuery(message, values)
}

// isForm reports whether a body is empty or begins with a parameter of the message. Its
// Content-Type cannot tell, since curl calls all that it sends a form.
func isForm(message proto.Message, body []byte) bool {
	first, _, found := bytes.Cut(body, []byte("="))
	if !found || body[0] == '{' {
		return len(body) == 0
	}
	name, _ := url.QueryUnescape(string(first))
	return fieldNamed(message, name) != nil
}

func fieldNamed(message proto.Message, name string) protoreflect.FieldDescriptor {
	fields := message.ProtoReflect().Descriptor().Fields()
	if field := fields.ByTextName(strings.TrimSuffix(name, "[]")); field != nil {
		return field
	}
	return fields.ByJSONName(name)
}

type queryParser struct{}

// Parse implements runtime.QueryParameterParser.
func (queryParser) Parse(message proto.Message, values url.Values, filter *utilities.DoubleArray) error {
	for name, texts := range values {
		field := fieldNamed(message, name)
		if field == nil || filter.HasCommonPrefix([]string{field.TextName()}) {
			return fmt.Errorf("invalid parameter %.64q: this route has none of that name", name)
		}
		if !field.IsList() && message.ProtoReflect().Has(field) {
			return fmt.Errorf("invalid parameter %q: it is given twice", name)
		}
		if err := setField(message, field, texts, filter); err != nil {
			return fmt.Errorf("invalid parameter %q: %w", name, err)
		}
	}
	return nil
}

func setField(message proto.Message, field protoreflect.FieldDescriptor, texts []string, filter *utilities.DoubleArray) (err error) {
	if !field.IsList() && len(texts) == 1 {
		if texts[0] == "" {
			return nil
		}
		respelled, err := respell(field, texts[0])
		if err != nil {
			return err
		}
		texts = []string{respelled}
	}
	return new(runtime.DefaultQueryParser).Parse(message, url.Values{field.TextName(): texts}, filter)
}

// respell turns a value that the Prometheus API would take into one that the gateway does.
func respell(field protoreflect.FieldDescriptor, text string) (string, error) {
	switch {
	case field.Kind() == protoreflect.BoolKind && text == "ok": // as in partial=ok
		return "true", nil
	case field.Message() == nil:
		return text, nil
	case field.Message().FullName() == timestampName:
		ms, err := promtime.ParseTime(text)
		return rollcallv1.Timestamp(ms).AsTime().Format(time.RFC3339Nano), err
	case field.Message().FullName() == durationName:
		d, err := promtime.ParseDuration(text)
		return d.String(), err
	}
	return text, nil
}
