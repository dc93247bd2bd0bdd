import { useEffect, useRef } from "preact/hooks";
import { type Cardinality, type Count, getCardinality, type Rule } from "../api";
import type { PageProps } from "../app";
import { formatCount, formatMinute, formatShare } from "../format";
import { useLoad } from "../load";
import { legible } from "../promql";
import { link } from "../route";
import { Card, Empty, Figures, Loaded } from "../ui/layout";
import { Proposal } from "./proposal";

const listLength = 10;
/** These name a series or a part of a histogram, and must stay. */
const structural = ["__name__", "__value__", "le", "quantile"];

export function CardinalityPage({ params, status }: PageProps) {
  const state = useLoad(getCardinality, []);
  return (
    <Loaded state={state}>
      {(stats) =>
        stats.headStats.numSeries === 0 ? (
          <Card title="Cardinality">
            <Empty>There are no series yet.</Empty>
          </Card>
        ) : (
          <Rankings stats={stats} params={params} rules={status.rules} />
        )
      }
    </Loaded>
  );
}

function Rankings({ stats, params, rules }: { stats: Cardinality; params: URLSearchParams; rules: Rule[] }) {
  const { numSeries, numLabelPairs, maxTime } = stats.headStats;
  const foldable = (counts: Count[]) => counts.filter(({ name }) => !structural.includes(name));
  const labelsOf = (of: string) => foldable(stats.labelValueCountByMetricAndLabelName.filter((label) => label.metric === of));
  const metrics = stats.seriesCountByMetricName.slice(0, listLength);
  const labels = foldable(stats.labelValueCountByLabelName).slice(0, listLength);
  // A link names a metric, a label, or a label of a metric.
  const metric = params.get("metric") ?? (params.has("label") ? undefined : metrics[0]?.name);
  const choices = metric === undefined ? [] : labelsOf(metric);
  const label = params.get("label") ?? choices[0]?.name;
  // On a narrow screen the rule is below the lists.
  const proposal = useRef<HTMLDivElement>(null);
  useEffect(() => {
    if (params.size > 0) proposal.current?.scrollIntoView({ block: "nearest" });
  }, [params]);
  return (
    <>
      <Figures
        figures={[
          ["Active series", formatCount(numSeries), `in the two hours to ${formatMinute(Math.min(maxTime, Date.now()))}`],
          ["Label pairs", formatCount(numLabelPairs), "distinct names and values"],
          ["Largest metric", formatShare((metrics[0]?.value ?? 0) / numSeries), "of the active series"],
        ]}
      />
      <div class="columns">
        <div class="stack">
          <Card title="Metrics with the most series">
            <Ranking counts={metrics} current={metric} href={(name) => link("cardinality", { metric: name })} />
          </Card>
          <Card title="Labels with the most values">
            <Ranking
              counts={labels}
              current={metric === undefined ? label : undefined}
              href={(name) => link("cardinality", { label: name })}
            />
          </Card>
        </div>
        <div class="sticky" ref={proposal}>
          <Card title="A rule that folds it">
            <p>
              {metric === undefined ? (
                <>
                  The label <code>{legible(label ?? "")}</code>, in the metrics that have it.
                </>
              ) : (
                <>
                  The labels of <code>{legible(metric)}</code>, by their number of values.
                </>
              )}
            </p>
            {metric !== undefined && (
              <Ranking
                counts={choices.slice(0, listLength)}
                current={label}
                href={(name) => link("cardinality", { metric, label: name })}
              />
            )}
            {label === undefined ? (
              <Empty>It has no label to fold.</Empty>
            ) : (
              <Proposal key={link("", { metric, label })} metric={metric} label={label} time={maxTime} rules={rules} />
            )}
          </Card>
        </div>
      </div>
    </>
  );
}

function Ranking({ counts, current, href }: { counts: Count[]; current?: string; href: (name: string) => string }) {
  const most = counts[0]?.value ?? 1;
  return (
    <ol class="ranking">
      {counts.map(({ name, value }) => (
        <li key={name}>
          <a href={href(name)} aria-current={name === current ? "true" : undefined}>
            <span class="bar" style={{ width: `${(100 * value) / most}%` }} />
            <code>{legible(name)}</code>
            <span class="number">{formatCount(value)}</span>
          </a>
        </li>
      ))}
    </ol>
  );
}
