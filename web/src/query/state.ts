// What a link to the query page says, and the requests that follow from it.
import { type Envelope, post, type QueryData, type QueryStats, type Series } from "../api";
import { formatDuration, hour, minute, parseDuration } from "../format";
import { link } from "../route";

/** Times and durations are in milliseconds. */
export interface Query {
  expr: string;
  view: "graph" | "table";
  range: number;
  /** By default, now. */
  end?: number;
  /** By default, one that suits the range. */
  step?: number;
}

export function readQuery(params: URLSearchParams): Query {
  const end = Date.parse(params.get("end") ?? "");
  return {
    expr: params.get("expr") ?? "",
    view: params.get("view") === "table" ? "table" : "graph",
    range: parseDuration(params.get("range") ?? "") ?? hour,
    end: Number.isNaN(end) ? undefined : end,
    step: parseDuration(params.get("step") ?? ""),
  };
}

export function queryLink({ expr, view, range, end, step }: Query): string {
  return link("query", {
    expr,
    view: view === "graph" ? undefined : view,
    range: formatDuration(range),
    end: end === undefined ? undefined : new Date(end).toISOString().replace(".000", ""),
    step: step === undefined ? undefined : formatDuration(step),
  });
}

const wantedPoints = 400;
const roundSteps = "1s 2s 5s 15s 30s 1m 2m 5m 15m 1h 2h 3h 6h 12h 1d".split(" ").flatMap((step) => parseDuration(step) ?? []);

export function suitableStep(range: number): number {
  const least = range / wantedPoints;
  return roundSteps.find((step) => step >= least) ?? Math.ceil(least / (24 * hour)) * 24 * hour;
}

export interface Grid {
  start: number;
  end: number;
  step: number;
}

/** Steps on whole hours are answered from rollups alone. Short steps are not rounded, so as to show the newest sample. */
function gridOf({ range, end = Date.now(), step = suitableStep(range) }: Query): Grid {
  const last = step >= minute ? Math.floor(end / step) * step : end;
  return { start: last - Math.ceil(range / step) * step, end: last, step };
}

export interface Answer {
  /** Only a graph has one. */
  grid?: Grid;
  series: Series[];
  /** Whether there are more series than were asked for. */
  truncated: boolean;
  warnings: string[];
  infos: string[];
  stats: QueryStats;
  elapsed: number;
}

export async function runQuery(query: Query, limit: number, signal: AbortSignal): Promise<Answer> {
  const seconds = (millis: number) => String(millis / 1000);
  const grid = query.view === "graph" ? gridOf(query) : undefined;
  const params: Record<string, string> = { query: query.expr, stats: "all", limit: String(limit + 1) };
  if (grid) Object.assign(params, { start: seconds(grid.start), end: seconds(grid.end), step: seconds(grid.step) });
  else if (query.end !== undefined) params.time = seconds(query.end);
  const began = performance.now();
  const { data, warnings = [], infos = [] }: Envelope<QueryData> = await post(grid ? "query_range" : "query", params, signal);
  const series = seriesOf(data);
  return {
    grid,
    series: series.slice(0, limit),
    truncated: series.length > limit,
    warnings: warnings.filter((warning) => warning !== "results truncated due to limit"),
    infos,
    stats: data.stats,
    elapsed: performance.now() - began,
  };
}

function seriesOf(data: QueryData): Series[] {
  switch (data.resultType) {
    case "scalar":
    case "string":
      return [{ metric: {}, value: data.result }];
    default:
      return data.result;
  }
}
