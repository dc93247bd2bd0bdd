package jsonscan

// A FlatMember is where the parts of a member lie. Name and value are without their quotes.
type FlatMember struct {
	Name, NameEnd, Value, ValueEnd int
	// End is past the comma or brace that follows it.
	End int
}

// IsQuoted reports whether the value is a string. If not, it is an unchecked number or word.
func (m *FlatMember) IsQuoted() bool { return m.End == m.ValueEnd+2 }

// Find locates the member at b[at:] if it has no escapes, its value is no object or array, and
// it has no white space but for one space before its name and its value, as Python writes.
func (m *FlatMember) Find(b []byte, at int) bool {
	if at < len(b) && b[at] == ' ' {
		at++
	}
	if at >= len(b) || b[at] != '"' {
		return false
	}
	m.Name, at = at+1, quoteOrEscape(b, at+1)
	if at+3 >= len(b) || b[at] != '"' || b[at+1] != ':' {
		return false
	}
	if m.NameEnd, at = at, at+2; b[at] == ' ' {
		at++
	}
	if b[at] == '"' {
		if m.Value, at = at+1, quoteOrEscape(b, at+1); at == len(b) || b[at] != '"' {
			return false
		}
		m.ValueEnd, at = at, at+1
	} else {
		for m.Value = at; at < len(b) && isBare(b[at]); {
			at++
		}
		if m.ValueEnd = at; at == m.Value {
			return false
		}
	}
	m.End = at + 1
	return at < len(b) && (b[at] == ',' || b[at] == '}')
}
