// What the tests' server holds: two days that end at a fixed time.
import type { Server } from "./server";

export const end = "2024-03-24T12:00:00Z";
const [endMillis, minute, hour] = [Date.parse(end), 60_000, 3_600_000];

export const config = `
rollups:
  - {match: pageviews, kind: event, unique: [userId], drop: [referrer], id: eventId}
`;

export const markup = `<img src="x" onerror="document.title='run'"><script>document.title='run'</script>`;

/** Metrics and labels whose names mean something to HTML, YAML, PromQL or JavaScript. */
export const awkward: [metric: string, label: string][] = [
  [markup, "<b>bold</b>"],
  [`it's: "a" #metric \\ {x}`, `a, b]: 'c' "d" \\`],
  ["null", "no"],
  ["inf", "1e3"],
  ["line\nbreak\u0085\u2028\u007f\ufffd", "tab\t\u202e\u{1f600}\u{e0001}\ufeff"],
  ["constructor", "__proto__"],
];

function series(labels: [string, string][], values: number[], interval = minute) {
  return {
    labels: labels.map(([name, value]) => ({ name, value })),
    samples: values.map((value, index) => ({ value, timestamp: endMillis - (values.length - 1 - index) * interval })),
  };
}

const named = (metric: string, labels: Record<string, string> = {}) => Object.entries({ __name__: metric, ...labels });
const times = <T>(count: number, make: (index: number) => T) => Array.from({ length: count }, (_, index) => make(index));

export async function fill(server: Server): Promise<void> {
  const temperatures = ["attic", "cellar", "lab"].map((room, base) =>
    series(
      named("temperature", { room }),
      times(48 * 60, (index) => 10 * base + (index % 60) / 10),
    ),
  );
  const requests = times(1200, (user) =>
    series(named("requests_total", { user_id: `u${user}`, path: `/${user % 3}` }), [1, 2, 4]),
  );
  const latency = {
    labels: series(named("latency", { zone: "a" }), []).labels,
    histograms: times(10, (index) => ({
      timestamp: endMillis - (9 - index) * minute,
      countInt: 6 * (index + 1),
      sum: 20 * (index + 1),
      positiveSpans: [{ offset: 1, length: 3 }],
      positiveDeltas: [index + 1, index + 1, index + 1],
    })),
  };
  const odd = awkward.flatMap(([metric, label]) =>
    times(2, (index) =>
      series(
        [
          ["__name__", metric],
          [label, `${markup}${index}`],
        ],
        [index],
      ),
    ),
  );
  await server.post("/v1/write", {
    series: [...temperatures, ...requests, latency, ...odd],
    metadata: [{ family: "temperature", type: "METRIC_TYPE_GAUGE", help: `Degrees ${markup}` }],
  });
  const views = times(20, (index) => ({
    timestamp: endMillis - hour / 2,
    url: `/${index % 2}`,
    userId: index % 7,
    eventId: index,
  }));
  await server.post("/api/v1/events?metric=pageviews", views);
  await server.post("/v1/admin/compact");
}
