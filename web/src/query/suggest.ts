// Example queries, made from the rules and the metrics of the server at hand.
import { type Cardinality, contentOf, getCardinality, getStorage, isCounter, type Rule } from "../api";
import { day, hour, minute } from "../format";
import { isRuleOf, labelName, quote, selector } from "../promql";
import type { Query } from "./state";

export interface Example {
  title: string;
  query: Query;
  /** Whether it reads few enough series to be run unasked. */
  isCheap: boolean;
}

interface Draft {
  metric: string;
  title: string;
  expr: string;
  range: number;
  step?: number;
}

/** How much there is to show: the age of the data, and a range and window that suit it. */
interface Scale {
  age: number;
  range: number;
  window: string;
}

const maxExamples = 9;
const maxCheapSeries = 2000;
/** A label with more values than this makes a graph that cannot be read. */
const maxLines = 16;

export async function suggest(rules: Rule[], signal: AbortSignal): Promise<Example[]> {
  const [stats, { partitions }] = await Promise.all([getCardinality(signal), getStorage(signal)]);
  const { minTime, maxTime } = stats.headStats;
  const scale = scaleOf(maxTime - Math.min(minTime, ...(partitions[0]?.blocks ?? []).map(({ first }) => Date.parse(first))));
  const series = new Map(stats.seriesCountByMetricName.map(({ name, value }) => [name, value]));
  const metrics = [...series.keys()];
  const folding = rules.filter((rule) => rule.kind !== "latest");
  const plain = metrics.filter((metric) => !folding.some((rule) => isRuleOf(rule, metric)));

  // A rule whose metric has stopped, or has yet to be sent, would show nothing.
  const fromRules = folding.flatMap((rule) => {
    const metric = metrics.find((name) => isRuleOf(rule, name));
    return metric === undefined ? [] : ofRule(rule, metric, groupingLabel(stats, metric), scale);
  });
  const fromHosts = ofHosts(scale).filter(({ metric }) => plain.includes(metric));
  const drafts = [...fromRules.slice(0, 3), ...fromHosts, ...fromRules.slice(3, 6)].slice(0, maxExamples);
  const others = plain.filter((name) => !drafts.some(({ metric }) => metric === name)).slice(0, maxExamples - drafts.length);
  drafts.push(...(await Promise.all(others.map((metric) => ofMetric(metric, stats, scale, signal)))));

  // Data that has stopped is shown up to its end.
  const end = maxTime < Date.now() - 10 * minute ? Math.ceil((maxTime + 1) / hour) * hour : undefined;
  return drafts.map(({ metric, title, ...query }) => ({
    title,
    query: { ...query, view: "graph", end },
    isCheap: (series.get(metric) ?? 0) <= maxCheapSeries,
  }));
}

function scaleOf(age: number): Scale {
  if (age > 2 * day) return { age, range: 7 * day, window: "1h" };
  return age > 3 * hour ? { age, range: day, window: "15m" } : { age, range: hour, window: "5m" };
}

function groupingLabel(stats: Cardinality, metric: string): string | undefined {
  return stats.labelValueCountByMetricAndLabelName.find(
    (label) => label.metric === metric && label.value > 1 && label.value <= maxLines && label.name !== "le",
  )?.name;
}

const by = (label?: string) => (label === undefined ? "" : ` by (${labelName(label)}) `);
const byTitle = (label?: string) => (label === undefined ? "" : ` by ${label}`);

function ofRule({ match, kind, unique }: Rule, metric: string, label: string | undefined, scale: Scale): Draft[] {
  const { age, range, window } = scale;
  const recent = `${match}[${window}]`;
  const expr = `sum${by(label)}(${kind === "event" ? "count_over_time" : "increase"}(${recent}))`;
  const total = { metric, title: `${metric} per ${window}${byTitle(label)}`, expr, range };
  const [counted] = unique;
  if (counted === undefined) return [total];

  const name = quote(counted);
  const distinct = {
    metric,
    title: `${metric}: distinct ${counted} per ${window}${byTitle(label)}`,
    expr: `unique_count(${recent}, ${label === undefined ? name : `${name}, ${quote(label)}`})`,
    range,
  };
  if (age < 14 * day) return [total, distinct];

  const today = `${match}[1d]`;
  const daily = (title: string, expr: string, days: number) => ({
    metric,
    title: `${metric}: ${title}`,
    expr,
    range: days * day,
    step: day,
  });
  return [
    daily(`distinct ${counted} each day`, `unique_count(${today}, ${name})`, 28),
    total,
    daily(`${counted} seen again a week later`, `unique_intersection(${today}, ${today} offset 7d, ${name})`, 21),
    distinct,
    daily(`${counted} not seen for a week`, `unique_difference(${today}, ${match}[7d] offset 1d, ${name})`, 21),
  ];
}

/** The metrics of Prometheus's node exporter are known well enough to do better than a guess. */
function ofHosts(scale: Scale): Draft[] {
  const { range, window } = scale.age > 14 * day ? { range: 30 * day, window: "2h" } : scale;
  const draft = (title: string, metric: string, expr: (metric: string) => string) => ({
    metric,
    title,
    expr: expr(metric),
    range,
  });
  return [
    draft("CPU in use", "node_cpu_seconds_total", (m) => `1 - avg by (instance) (rate(${m}{mode="idle"}[${window}]))`),
    draft("Memory available", "node_memory_MemAvailable_bytes", (m) => `min by (instance) (min_over_time(${m}[${window}]))`),
    draft("Disk space left", "node_filesystem_avail_bytes", (m) => `sum by (instance) (min_over_time(${m}[${window}]))`),
  ];
}

async function ofMetric(metric: string, stats: Cardinality, { range, window }: Scale, signal: AbortSignal): Promise<Draft> {
  const label = groupingLabel(stats, metric);
  const series = `${selector(metric)}[${window}]`;
  const draft = (title: string, expr: string) => ({ metric, title, expr, range });
  const [rises, content] = await Promise.all([isCounter(metric, signal), contentOf(metric, stats.headStats.maxTime, signal)]);
  if (content === "events")
    return draft(`${metric} per ${window}${byTitle(label)}`, `sum${by(label)}(count_over_time(${series}))`);
  const isNative = content === "histograms";
  if (isNative || metric.endsWith("_bucket")) {
    return draft(
      `90th percentile of ${metric}`,
      `histogram_quantile(0.9, sum${by(isNative ? undefined : "le")}(rate(${series})))`,
    );
  }
  if (rises) return draft(`Rate of ${metric}${byTitle(label)}`, `sum${by(label)}(rate(${series}))`);
  return draft(`Average ${metric}${byTitle(label)}`, `avg${by(label)}(avg_over_time(${series}))`);
}
