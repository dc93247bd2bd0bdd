package export

import (
	"fmt"
	"strings"

	"github.com/prometheus/common/model"

	"github.com/rollcall-tsdb/rollcall/internal/safetext"
)

// hiveNull is the folder of the series that lack the label.
const hiveNull = "__HIVE_DEFAULT_PARTITION__"

// hiveFolder returns one element of a path, whatever the key and value.
func hiveFolder(key, value string) string {
	switch value {
	case "":
		value = hiveNull
	case hiveNull:
		value = "%5F" + hiveNull[1:]
	default:
		value = hiveEscape(value)
	}
	return hiveEscape(key) + "=" + value
}

func hiveEscape(text string) string {
	var out []byte
	for _, c := range []byte(text) {
		if c < ' ' || strings.IndexByte("\"#%'*/:=?\\\x7f{[]^", c) >= 0 {
			out = fmt.Appendf(out, "%%%02X", c)
		} else {
			out = append(out, c)
		}
	}
	return string(out)
}

// hiveKey returns the name under which readers will see a label's folders as a column.
func hiveKey(label string, columns []string) string {
	if label == model.MetricNameLabel {
		return "name"
	}
	// Readers pass over folders that begin with these.
	if strings.IndexAny(label, "_.") == 0 {
		return "label_" + label
	}
	return safetext.Columns([]string{label}, append(columns, "date")...)[0]
}
