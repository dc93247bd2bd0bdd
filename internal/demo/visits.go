package demo

import (
	"math"
	"math/rand/v2"
	"slices"
	"strconv"

	"github.com/prometheus/common/model"
)

const (
	pageviewsMetric, purchasesMetric = "pageviews", "purchases"

	// arrivalsPerTick is at a traffic of 1.
	arrivalsPerTick = 3.2
	// longestVisit bounds how far back the visits that are under way began.
	longestVisit = 10 * minute

	// Regulars are a crowd in which one takes the place of another every so often.
	regulars, regularTurnover = 1800, 45 * minute
	// Newcomers are numbered by when they first came, and their interest fades.
	newcomerInterval, meanReturnAfter = 30 * 1000, 3 * day
)

// Each list begins with the most common, and a page leads on to any that is listed for it.
var (
	devices   = []string{"mobile", "desktop"}
	countries = []string{"US", "DE", "BR", "JP"}
	landings  = []string{"/", "/products", "/blog", "/search"}
	links     = map[string][]string{
		"/":         {"/products", "/search", "/blog"},
		"/blog":     {"/blog", "/", "/products"},
		"/search":   {"/products", "/search"},
		"/products": {"/products", "/cart", "/search"},
		"/cart":     {"/products", "/checkout"},
		"/checkout": {"/"},
	}
)

// A visit is one visitor's way through the shop.
type visit struct {
	random                  *rand.Rand
	userID, country, device string
	url                     string
	next, end               int64 // when the next page is viewed, and when the visitor leaves
}

// visits are those under way.
type visits struct{ open []*visit }

// advance passes on the events of the tick that ends at m.
func (vs *visits) advance(m moment, emit func(*series)) {
	random := newRandom(uint64(m.t))
	// A Poisson process: the gaps between arrivals are exponential.
	rate := arrivalsPerTick * m.traffic / tick
	for after := random.ExpFloat64() / rate; after < tick; after += random.ExpFloat64() / rate {
		vs.open = append(vs.open, newVisit(m, m.t-tick+int64(after), newRandom(random.Uint64())))
	}
	vs.open = slices.DeleteFunc(vs.open, func(v *visit) bool {
		for v.next < min(m.t, v.end) {
			v.view(emit)
		}
		return v.next >= v.end
	})
}

func newRandom(seed uint64) *rand.Rand { return rand.New(rand.NewPCG(seed, seed)) }

func newVisit(m moment, start int64, random *rand.Rand) *visit {
	visitor := pickVisitor(m, random)
	traits := newRandom(visitor)
	return &visit{
		random: random, userID: strconv.FormatUint(visitor, 36), country: pick(countries, traits), device: pick(devices, traits),
		url: pick(landings, random), next: start, end: start + 1 + int64(min(random.ExpFloat64()*2*minute, longestVisit-1)),
	}
}

// pickVisitor returns an even number for a regular, and an odd one for anyone else.
func pickVisitor(m moment, random *rand.Rand) uint64 {
	firstCame := m.t
	switch kind := random.Float64(); {
	case random.Float64() < m.campaign:
		return random.Uint64() | 1
	case kind < 0.45:
		// Those in the middle of their time as regulars come most often.
		return 2 * uint64(m.t/regularTurnover+random.Int64N(regulars/2)+random.Int64N(regulars/2))
	case kind < 0.7:
		// About the same time of day suits them again.
		firstCame -= day*int64(1+random.ExpFloat64()*meanReturnAfter/day) + random.Int64N(hour) - hour/2
	}
	return 2*uint64(firstCame/newcomerInterval) + 1
}

// pick favours the start of a list.
func pick(list []string, random *rand.Rand) string {
	return list[int(math.Pow(random.Float64(), 1.5)*float64(len(list)))]
}

func (v *visit) view(emit func(*series)) {
	event := func(metric string, value float64, labels ...string) {
		s := generated(metric, append(labels, "country", v.country, "device", v.device, "userId", v.userID)...)
		s.add(v.next, value)
		emit(s)
	}
	event(pageviewsMetric, 1, "url", v.url)
	if v.url == "/checkout" && v.random.Float64() < 0.7 {
		event(purchasesMetric, math.Round(100*math.Exp(3.6+0.6*v.random.NormFloat64()))/100)
	}
	v.url = pick(links[v.url], v.random)
	v.next += 5000 + v.random.Int64N(minute)
}

func describeVisits(w *writer) {
	w.describe(pageviewsMetric, model.MetricTypeUnknown, "An event for each page that was viewed. A rule folds userId.")
	w.describe(purchasesMetric, model.MetricTypeUnknown, "An event for each purchase, whose value is its price. A rule folds userId.")
}
