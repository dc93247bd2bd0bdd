package downsample

// A Cut is where a plan's spans fall among some rows. It depends on their times
// alone, so the series of one target share it.
type Cut struct {
	// Runs are the rows of each span that has any. Raw samples that are taken one by one may share a run.
	Runs []Run
	// Rows is the number of rows in all runs, and Samples of the samples that they stand for.
	Rows, Samples int

	// times holds the times of the rows that the cut yields.
	times Rows
	// Short runs with no gap between them are cheaper to copy than to merge.
	copied bool
}

// Set finds spans, which are disjoint and ascend, among the times of src.
func (c *Cut) Set(src *Rows, spans []Span, splitLast bool) {
	c.Runs, c.Rows, c.Samples, c.copied = c.Runs[:0], 0, 0, false
	c.times.Reset()
	times := src.LastT
	if len(times) == 0 {
		return
	}
	spans = Closed(times[0], times[len(times)-1]).Within(spans)
	if src.bare && len(times) <= 3*len(spans) && isUnbroken(spans) {
		// They will be copied as they are, so where the spans part them is of no account.
		c.Runs = append(c.Runs, spans[0].Hull(spans[len(spans)-1]).Run(times))
		c.Rows = int(c.Runs[0].Hi - c.Runs[0].Lo)
		c.Samples, c.copied = c.Rows, true
		c.times.LastT = append(c.times.LastT, times[c.Runs[0].Lo:c.Runs[0].Hi]...)
		return
	}
	for hi := 0; len(spans) > 0 && hi < len(times); spans = spans[1:] {
		if len(spans) > 8 && spans[8].Hi < times[hi] {
			// Sparse rows must not cost as much as the spans between them.
			if spans = (Span{times[hi] - 1, Forever}).Within(spans); len(spans) == 0 {
				break
			}
		}
		s := spans[0]
		lo := Seek(times, hi, s.Lo)
		hi = Seek(times, lo, s.Hi)
		c.Rows += hi - lo
		c.Samples += src.samplesIn(lo, hi)
		if splitLast && hi-lo > 1 {
			c.Runs = append(c.Runs, Run{int32(lo), int32(hi - 1)})
			lo = hi - 1
		}
		if lo < hi {
			c.Runs = append(c.Runs, Run{int32(lo), int32(hi)})
		}
	}
	if c.Rows == 0 {
		return
	}
	all := c.extent()
	if c.copied = c.Rows == int(all.Hi-all.Lo) && c.Rows <= 3*len(c.Runs)+16; !c.copied {
		c.times.AppendMerged(src, c.Runs, 0)
		return
	}
	c.times.LastT = append(c.times.LastT, times[all.Lo:all.Hi]...)
	if !src.bare {
		c.times.FirstT = append(c.times.FirstT, src.FirstT[all.Lo:all.Hi]...)
	}
}

func isUnbroken(spans []Span) bool {
	for i := 1; i < len(spans); i++ {
		if spans[i].Lo != spans[i-1].Hi {
			return false
		}
	}
	return true
}

func (r *Rows) samplesIn(lo, hi int) int {
	if r.bare {
		return hi - lo
	}
	var samples float64
	for _, count := range r.Values[Count][lo:hi] {
		samples += count
	}
	return int(samples)
}

func (c *Cut) extent() Run { return Run{c.Runs[0].Lo, c.Runs[len(c.Runs)-1].Hi} }

// AppendCut appends the rows that c takes from src. It reads none of src's times,
// and no value outside c's runs can change the result.
func (r *Rows) AppendCut(src *Rows, c *Cut, need Columns) {
	switch {
	case c.Rows == 0:
	case c.copied && src.bare && (r.bare || r.Len() == 0):
		all := c.extent()
		r.SetSamples(append(r.LastT, c.times.LastT...), append(r.Values[Last], src.Values[Last][all.Lo:all.Hi]...))
	case c.copied:
		all := c.extent()
		part := Rows{FirstT: c.times.FirstT, LastT: c.times.LastT, bare: src.bare}
		if src.bare {
			part.Values[Last] = src.Values[Last][all.Lo:all.Hi]
		} else {
			for column := range need.All {
				part.Values[column] = src.Values[column][all.Lo:all.Hi]
			}
		}
		r.Append(&part, part.Whole(), need)
	default:
		r.Expand(need)
		r.FirstT = append(r.FirstT, c.times.FirstT...)
		r.LastT = append(r.LastT, c.times.LastT...)
		r.AppendMergedValues(src, c.Runs, need)
	}
}

// A Cutter cuts one series after another, and reuses its last cut when it can.
type Cutter struct {
	cut           Cut
	firstT, lastT []int64
	counts        []float64
	spans         []Span
}

// Cut returns the cut of src by spans, which is valid until the next call.
func (c *Cutter) Cut(src *Rows, spans []Span, splitLast bool) *Cut {
	counts := src.Column(Count)
	if !SameSpans(spans, c.spans) || !Identical(src.LastT, c.lastT) || !Identical(src.FirstT, c.firstT) || !Identical(counts, c.counts) {
		c.firstT, c.lastT = append(c.firstT[:0], src.FirstT...), append(c.lastT[:0], src.LastT...)
		c.counts, c.spans = append(c.counts[:0], counts...), spans
		c.cut.Set(src, spans, splitLast)
	}
	return &c.cut
}

// SameSpans reports whether a and b are one list of one plan.
func SameSpans(a, b []Span) bool { return len(a) == len(b) && (len(a) == 0 || &a[0] == &b[0]) }
