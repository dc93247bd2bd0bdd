import { useLayoutEffect, useMemo, useState } from "preact/hooks";
import type { PageProps } from "../app";
import { Editor } from "../editor/editor";
import { formatCount, formatElapsed, formatShare, formatTime, plural } from "../format";
import { useLoad } from "../load";
import { go } from "../route";
import { Empty, Loaded, Notice } from "../ui/layout";
import { Examples } from "./examples";
import { Graph } from "./graph";
import { type Answer, type Query, queryLink, readQuery, runQuery } from "./state";
import { ResultTable } from "./table";
import { Toolbar } from "./toolbar";

/** How many series are shown at first. Ten times as many can be asked for. */
const limits = { graph: 100, table: 500 };

type Change = (change: Partial<Query>) => void;

export function QueryPage({ params, status }: PageProps) {
  const query = useMemo(() => readQuery(params), [params]);
  const [draft, setDraft] = useState(query.expr);
  useLayoutEffect(() => setDraft(query.expr), [query]);
  const change: Change = (changed) => go(queryLink({ ...query, expr: draft, ...changed }));
  return (
    <>
      <div class="query-bar">
        <Editor text={draft} rules={status.rules} onChange={setDraft} onRun={(expr) => change({ expr })} />
        <button type="button" class="primary" onClick={() => change({})}>
          Run
        </button>
      </div>
      {query.expr.trim() === "" ? <Examples rules={status.rules} /> : <Result query={query} change={change} />}
    </>
  );
}

function Result({ query, change }: { query: Query; change: Change }) {
  const [widened, setWidened] = useState("");
  const isWide = widened === query.expr;
  const limit = limits[query.view] * (isWide ? 10 : 1);
  const state = useLoad((signal) => runQuery(query, limit, signal), [query, limit]);
  return (
    <section class="card" aria-label="Result">
      <Toolbar query={query} change={change} />
      <Loaded state={state}>
        {(answer) => (
          <>
            <Notes answer={answer} />
            {answer.truncated && (
              <Notice kind="warning">
                Only the first {formatCount(answer.series.length)} series are shown. Aggregate them, or use <code>topk</code>.{" "}
                {!isWide && (
                  <button type="button" onClick={() => setWidened(query.expr)}>
                    Show up to {formatCount(10 * limit)}
                  </button>
                )}
              </Notice>
            )}
            <Cost answer={answer} />
            {answer.series.length === 0 ? (
              <Empty>
                {answer.grid
                  ? `No data at the steps up to ${formatTime(answer.grid.end)}. A shorter range has finer steps.`
                  : "No data at this time."}
              </Empty>
            ) : answer.grid ? (
              <Graph series={answer.series} grid={answer.grid} onZoom={(start, end) => change(zoom(query, start, end))} />
            ) : (
              <ResultTable series={answer.series} />
            )}
          </>
        )}
      </Loaded>
    </section>
  );
}

/** Rounds a dragged period to about a hundredth of itself, for a link that people can read. */
function zoom({ step }: Query, start: number, end: number): Partial<Query> {
  const unit = [3_600_000, 60_000].find((size) => end - start >= 24 * size) ?? 1000;
  const range = Math.max(Math.round((end - start) / unit), 1) * unit;
  return { range, end: Math.round(end / unit) * unit, step: step && step < range ? step : undefined };
}

function Notes({ answer }: { answer: Answer }) {
  const notes = (kind: "warning" | "info", texts: string[]) =>
    texts.map((text) => (
      <Notice key={text} kind={kind}>
        {text.replace(/^PromQL (warning|info): /, "")}
      </Notice>
    ));
  return (
    <>
      {notes("warning", answer.warnings)}
      {notes("info", answer.infos)}
    </>
  );
}

function Cost({ answer: { series, stats, elapsed } }: { answer: Answer }) {
  const { rawSamples, rollupSamples, rollupRows } = stats.sources;
  const samples = rawSamples + rollupSamples;
  const read = `${plural(rollupRows, "rollup row")} stood for ${plural(rollupSamples, "sample")}; ${formatCount(rawSamples)} more were read raw`;
  return (
    <p class="cost" role="status">
      <span>
        <b>{formatCount(series.length)}</b> series
      </span>
      <span title={`${formatElapsed(elapsed)} with the network`}>
        <b>{formatElapsed(stats.timings.execTotalTime * 1000)}</b> on the server
      </span>
      <span>
        <b>{formatCount(samples)}</b> {samples === 1 ? "sample" : "samples"} in {formatCount(stats.samples.seriesTouched)} series
      </span>
      {samples > 0 && (
        <span title={read}>
          <span class="meter" aria-hidden="true">
            <span style={{ width: `${(100 * rollupSamples) / samples}%` }} />
          </span>
          <b>{formatShare(rollupSamples / samples)}</b> from rollups
        </span>
      )}
    </p>
  );
}
