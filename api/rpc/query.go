package rpc

import (
	"fmt"
	"net/url"
	"strings"
	"time"

	"github.com/grpc-ecosystem/grpc-gateway/v2/runtime"
	"github.com/grpc-ecosystem/grpc-gateway/v2/utilities"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/rollcall-tsdb/rollcall/api/internal/promtime"
	"github.com/rollcall-tsdb/rollcall/api/rollcallv1"
)

// ParseQuery fills a message from the parameters of a URL. It takes the spellings of
// the Prometheus API too, and refuses unknown names, since a misspelled one would
// silently widen a request.
func ParseQuery(message proto.Message, values url.Values) error {
	return queryParser{}.Parse(message, values, utilities.NewDoubleArray(nil))
}

type queryParser struct{}

// Parse implements runtime.QueryParameterParser.
func (queryParser) Parse(message proto.Message, values url.Values, filter *utilities.DoubleArray) error {
	fields := message.ProtoReflect().Descriptor().Fields()
	for name, texts := range values {
		field := fields.ByTextName(strings.TrimSuffix(name, "[]"))
		if field == nil {
			field = fields.ByJSONName(name)
		}
		if field == nil || filter.HasCommonPrefix([]string{field.TextName()}) {
			return fmt.Errorf("invalid parameter %.64q: this route has none of that name", name)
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
	case field.Message().FullName() == "google.protobuf.Timestamp":
		ms, err := promtime.ParseTime(text)
		return rollcallv1.Timestamp(ms).AsTime().Format(time.RFC3339Nano), err
	case field.Message().FullName() == "google.protobuf.Duration":
		d, err := promtime.ParseDuration(text)
		return d.String(), err
	}
	return text, nil
}
