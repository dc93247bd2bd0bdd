package rollcallv1

import (
	"errors"
	"time"

	"google.golang.org/protobuf/types/known/structpb"
	"google.golang.org/protobuf/types/known/timestamppb"
)

// A Timestamp holds the years 1 to 9999. These are their bounds in milliseconds.
const firstMillis, lastMillis = -62135596800000, 253402300799999

// Timestamp returns the nearest timestamp to some milliseconds since 1970.
func Timestamp(ms int64) *timestamppb.Timestamp {
	return timestamppb.New(time.UnixMilli(min(max(ms, firstMillis), lastMillis)))
}

// Millis returns a timestamp in milliseconds since 1970, or the fallback if there is none.
func Millis(t *timestamppb.Timestamp, fallback int64) (int64, error) {
	if t == nil {
		return fallback, nil
	}
	return t.AsTime().UnixMilli(), t.CheckValid()
}

// NameList returns a list that, unlike a repeated field, tells empty from nil.
func NameList(names []string) *structpb.ListValue {
	if names == nil {
		return nil
	}
	list := &structpb.ListValue{}
	for _, name := range names {
		list.Values = append(list.Values, structpb.NewStringValue(name))
	}
	return list
}

// Names is the inverse of NameList.
func Names(list *structpb.ListValue) ([]string, error) {
	if list == nil {
		return nil, nil
	}
	names := make([]string, len(list.GetValues()))
	for i, value := range list.GetValues() {
		if names[i] = value.GetStringValue(); names[i] == "" {
			return nil, errors.New("keep must be a list of label names")
		}
	}
	return names, nil
}
