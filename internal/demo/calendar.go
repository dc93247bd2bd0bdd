package demo

import "math"

// The story repeats every four weeks from a Monday, so that any month has all of it. Its times are in UTC.
const (
	cycle       = 28 * day
	firstMonday = 4 * day

	// The hosts are patched and restarted, one after another, early on a Sunday.
	patchAt = 6*day + 4*hour
	// A campaign brings newcomers on a Tuesday morning, and fades over some days.
	campaignAt = 8*day + 9*hour
	// A release leaks memory on one host, until that runs out and the host restarts.
	leakAt, crashAt = 11*day + 10*hour, 15*day + 15*hour
	// On a Wednesday the database's disk fills up, and the shop is all but down until that is mended.
	floodAt, outageAt, mendedAt = 23*day + 2*hour, 23*day + 13*hour, 23*day + 16*hour
)

// A moment is what hosts and visitors have in common at one tick.
type moment struct {
	t int64
	// inCycle is the time since the story last began.
	inCycle int64
	// traffic is about 1 on a weekday's afternoon. Of it, campaign is the campaign's share.
	traffic, campaign float64
	outage            bool
}

func momentAt(t int64) moment {
	m := moment{t: t, inCycle: since(t, 0, cycle)}
	daily := 0.56 + 0.38*wave(t, 15*hour, day) + 0.08*wave(t, 9*hour, day/2)
	weekend := max(0, wave(t, 6*day, 7*day)-0.35) / 0.65
	usual := daily * (1 - 0.42*math.Sqrt(weekend)) * (1 + 0.1*drift(0, t, 2*day) + 0.07*drift(1, t, 40*minute))

	age := float64(since(t, campaignAt, cycle))
	boost := 0.9 * min(1, age/hour) * math.Exp(-age/(1.5*day))
	m.traffic, m.campaign = usual*(1+boost), boost/(1+boost)
	if m.outage = m.progress(outageAt, mendedAt) > 0; m.outage {
		m.traffic *= 0.12
	}
	return m
}

// progress rises from 0 to 1 between two times of the story, and is 0 at all others.
func (m moment) progress(from, to int64) float64 {
	if m.inCycle < from || m.inCycle >= to {
		return 0
	}
	return float64(m.inCycle-from) / float64(to-from)
}

// since returns the time since something last happened that happens at a time of the story, and every period from then.
func since(t, at, period int64) int64 { return (t - firstMonday - at) % period }

// wave goes from 1 at its peak to -1, and back.
func wave(t, peak, period int64) float64 {
	return math.Cos(2 * math.Pi * float64(since(t, peak, period)) / float64(period))
}

// noise is from -1 to 1, and follows from its arguments alone.
func noise(seed uint64, n int64) float64 {
	x := uint64(n)*0x9e3779b97f4a7c15 + seed
	for range 2 {
		x = (x ^ x>>32) * 0xd6e8feb86659fd93
	}
	return float64(int64(x)) / (1 << 63)
}

// drift is noise that takes a period to get from one value to the next.
func drift(seed uint64, t, period int64) float64 {
	n, along := t/period, float64(t%period)/float64(period)
	return (1-along)*noise(seed, n) + along*noise(seed, n+1)
}
