// The server's API, as far as the page uses it. Under /v1, protobuf's JSON gives
// 64-bit integers as strings and times in RFC 3339.
import { selector } from "./promql";
import { token } from "./token";

export type Labels = Record<string, string>;
export interface Histogram {
  count: string;
  sum: string;
  buckets?: [boundaries: number, lower: string, upper: string, count: string][];
}
export type Point<Value> = [seconds: number, value: Value];

export interface Series {
  metric: Labels;
  value?: Point<string>;
  values?: Point<string>[];
  histogram?: Point<Histogram>;
  histograms?: Point<Histogram>[];
}

export interface QueryStats {
  timings: { execTotalTime: number };
  sources: { rawSamples: number; rollupRows: number; rollupSamples: number };
  samples: { seriesTouched: number };
}

export type QueryData = { stats: QueryStats } & (
  | { resultType: "vector" | "matrix"; result: Series[] }
  | { resultType: "scalar" | "string"; result: Point<string> }
);

export interface Envelope<Data> {
  data: Data;
  warnings?: string[];
  infos?: string[];
}

export interface Count {
  name: string;
  value: number;
}

export interface Cardinality {
  headStats: { numSeries: number; numLabelPairs: number; minTime: number; maxTime: number };
  seriesCountByMetricName: Count[];
  labelValueCountByLabelName: Count[];
  labelValueCountByMetricAndLabelName: (Count & { metric: string })[];
}

export type Metadata = Record<string, { type: string; help: string }[]>;

export interface Rule {
  match: string;
  kind: "event" | "counter" | "latest";
  unique: string[];
  drop: string[];
  keep?: string[];
  granularity?: string;
  exact: boolean;
  id: string;
  version: string;
}

export interface Refusal {
  time: string;
  protocol: string;
  writes: string;
  samples: string;
  reasons: string[];
}

export interface Cluster {
  nodes: { address: string; shards: number[]; asked: boolean }[];
  unownedShards: number[];
}

export interface Status {
  version: string;
  demo: boolean;
  rules: Rule[];
  refusals: Refusal[];
  cluster?: Cluster | null;
}

interface Sizes {
  samples: string;
  rawBytes: string;
  rollupBytes: string;
}

export interface Block extends Sizes {
  id: string;
  first: string;
  last: string;
  series: number;
  compacted: boolean;
  shard?: number;
}

export interface Partition extends Sizes {
  start: string;
  end: string;
  rawExpiredThrough?: string;
  blocks: Block[];
}

export interface Damage {
  id: string;
  cause: string;
  firstLost?: string;
  lastLost?: string;
  shard?: number;
}

export interface Storage {
  partitions: Partition[];
  head: { first?: string; last?: string; series: number; bytes: string };
  setAside: Damage[];
}

export interface Receipt {
  id: string;
  name: string;
  time: string;
  start?: string;
  end?: string;
  rows: string;
  replace: boolean;
}

export class ApiError extends Error {
  constructor(
    message: string,
    readonly status: number,
  ) {
    super(message);
  }
}

/** More than this would hang the tab. */
const maxAnswerMiB = 64;

/** Fetches a path, which is relative to the page, with the token. */
function send(path: string, init: RequestInit = {}): Promise<Response> {
  const headers = new Headers(init.headers);
  // The server then leaves out the challenge that would make the browser ask for a password.
  headers.set("X-Requested-With", "fetch");
  if (token.value) headers.set("Authorization", `Bearer ${token.value}`);
  return fetch(path, { ...init, headers, cache: "no-store" });
}

async function readText(response: Response): Promise<string> {
  const reader = response.body?.pipeThrough(new TextDecoderStream()).getReader();
  let text = "";
  for (let part = await reader?.read(); part?.value !== undefined; part = await reader?.read()) {
    text += part.value;
    if (text.length > maxAnswerMiB << 20) {
      await reader?.cancel();
      throw new Error(`The answer is over ${maxAnswerMiB} MiB. Ask for fewer series or samples, or use rollcall export.`);
    }
  }
  return text;
}

export async function request<T>(path: string, init: RequestInit): Promise<T> {
  const response = await send(path, init).catch(() => {
    throw new Error("The server cannot be reached.");
  });
  const text = await readText(response);
  if (response.ok) return JSON.parse(text);
  const isJSON = response.headers.get("Content-Type")?.startsWith("application/json");
  throw new ApiError((isJSON ? JSON.parse(text).error : text.trim()) || `HTTP ${response.status}`, response.status);
}

type Params = Record<string, string>;

/** Calls the Prometheus API. */
export function get<Data>(path: string, params: Params, signal?: AbortSignal): Promise<Envelope<Data>> {
  return request(`api/v1/${path}?${new URLSearchParams(params)}`, { signal });
}

/** Calls the Prometheus API with parameters that may be too long for a URL. */
export function post<Data>(path: string, params: Params, signal?: AbortSignal): Promise<Envelope<Data>> {
  return request(`api/v1/${path}`, { method: "POST", body: new URLSearchParams(params), signal });
}

export const getStatus = (signal: AbortSignal) => request<Status>("v1/status", { signal });

export const getStorage = (signal: AbortSignal) => request<Storage>("v1/partitions", { signal });

/** The limit is high since it also bounds the labels of the ten largest metrics. */
export const getCardinality = async (signal: AbortSignal) =>
  (await get<Cardinality>("status/tsdb", { limit: "500" }, signal)).data;

/** Tells from a metric's metadata, or else from its name, whether it only rises. */
export async function isCounter(metric: string, signal: AbortSignal): Promise<boolean> {
  const [described] = Object.values((await get<Metadata>("metadata", { metric }, signal)).data).flat();
  if (described?.type === "counter" || described?.type === "gauge") return described.type === "counter";
  return /_(total|count|sum|bucket)$/.test(metric);
}

type Content = "histograms" | "events" | "other";

/** Tells what a metric held in the two hours up to a time. Events need no rule, so the rules cannot tell. */
export async function contentOf(metric: string, time: number, signal: AbortSignal): Promise<Content> {
  const query = `count(histogram_count(last_over_time(${selector(metric)}[2h])))`;
  return post<{ result: Series[] }>("query", { query, time: String(Math.min(time, Date.now()) / 1000) }, signal).then(
    ({ data }) => (data.result.length > 0 ? "histograms" : "other"),
    (error) => {
      if (!(error instanceof ApiError) || (error.status !== 400 && error.status !== 422)) throw error;
      // Rows have no last value, and the refusal names their kind.
      return error.message.includes("(kind: event)") ? "events" : "other";
    },
  );
}
