import { useState } from "preact/hooks";
import { contentOf, get, isCounter, type Rule, request } from "../api";
import { formatCount } from "../format";
import { useLoad } from "../load";
import { isRuleOf, legible, quote, selector } from "../promql";
import { Choice, CopyButton } from "../ui/controls";
import { Loaded, Notice } from "../ui/layout";
import { type Folding, rulesYAML } from "./rule";

const maxMetrics = 10;

interface Props {
  /** With none, the rules are for the metrics that have the label. */
  metric?: string;
  label: string;
  /** When the metrics were last sent. */
  time: number;
  rules: Rule[];
}

interface Candidate {
  metric: string;
  kind: Folding["kind"];
  /** Why a new rule would do nothing, or do harm. */
  obstacle?: string;
  /** Why it would apply to only some of the series. */
  caveat?: string;
}

async function findCandidates({ metric, label, time, rules }: Props, signal: AbortSignal) {
  const having = { "match[]": `{${quote(label)}!=""}`, start: String(Math.min(time, Date.now()) / 1000 - 7200) };
  const metrics = metric === undefined ? (await get<string[]>("label/__name__/values", having, signal)).data : [metric];
  const examine = async (name: string): Promise<Candidate> => {
    const [rises, content] = await Promise.all([isCounter(name, signal), contentOf(name, time, signal)]);
    const candidate: Candidate = { metric: name, kind: rises && content !== "events" ? "counter" : "event" };
    const earlier = rules.find((rule) => isRuleOf(rule, name));
    if (content === "histograms") candidate.obstacle = "has native histograms, which a rule would refuse.";
    else if (earlier) {
      const advice = `Only the first rule that matches applies, so add ${quote(label)} to that one's unique or drop.`;
      const isWhole = earlier.match === selector(name) || earlier.match === `{__name__=${quote(name)}}`;
      candidate[isWhole ? "obstacle" : "caveat"] = `has a rule already${isWhole ? "" : `, for ${earlier.match}`}. ${advice}`;
    }
    return candidate;
  };
  return { candidates: await Promise.all(metrics.slice(0, maxMetrics).map(examine)), total: metrics.length };
}

export function Proposal(props: Props) {
  const state = useLoad((signal) => findCandidates(props, signal), []);
  return (
    <Loaded state={state}>
      {({ candidates, total }) => {
        const free = candidates.filter(({ obstacle }) => !obstacle);
        return (
          <>
            {free.length > 0 && <Rules candidates={free} label={props.label} />}
            {total > candidates.length && (
              <Notice kind="info">
                These are the first {candidates.length} of {formatCount(total)} metrics with this label.
              </Notice>
            )}
            {candidates.map(
              ({ metric, obstacle, caveat }) =>
                (obstacle ?? caveat) && (
                  <Notice key={metric} kind="info">
                    <code>{legible(metric)}</code> {obstacle ?? caveat}
                  </Notice>
                ),
            )}
          </>
        );
      }}
    </Loaded>
  );
}

const meanings = {
  unique: "The label's values become a sketch: unique_count still counts them, but no query can single one out.",
  drop: "The label's values are forgotten.",
  counter: "A counter keeps its rate and increase.",
  event: "Events, and gauges too, keep their count, sum, average, minimum and maximum over time.",
};

function Rules({ candidates, label }: { candidates: Candidate[]; label: string }) {
  const [fate, setFate] = useState<Folding["fate"]>("unique");
  const [chosenKind, setKind] = useState<Folding["kind"] | undefined>(undefined);
  const foldings = candidates.map(({ metric, kind }) => ({ metric, kind: chosenKind ?? kind, label, fate }));
  const kinds = [...new Set(foldings.map(({ kind }) => kind))];
  const yaml = rulesYAML(foldings);
  return (
    <>
      <div class="row">
        <Choice
          label="The label's values"
          options={[
            ["unique", "Keep them countable"],
            ["drop", "Drop them"],
          ]}
          value={fate}
          onChange={setFate}
        />
        {foldings.length === 1 && kinds[0] && (
          <Choice
            label="The metric's kind"
            options={[
              ["counter", "Counter"],
              ["event", "Event or gauge"],
            ]}
            value={kinds[0]}
            onChange={setKind}
          />
        )}
      </div>
      <pre>{yaml}</pre>
      <div class="row">
        <CopyButton label="Copy rule" text={() => yaml} />
        <Trial key={yaml} foldings={foldings} />
      </div>
      <p class="muted">
        {[fate, ...kinds].map((word) => meanings[word]).join(" ")} Put the rule in the file that <code>--config</code> names, and
        send SIGHUP. It applies to new samples.
      </p>
    </>
  );
}

/** A dry run reads every series, so it waits to be asked for. */
function Trial({ foldings }: { foldings: Folding[] }) {
  const [asked, setAsked] = useState(false);
  const { value, error } = useLoad(async (signal) => (asked ? dryRun(foldings, signal) : undefined), [asked]);
  return (
    <>
      <button type="button" onClick={() => setAsked(true)}>
        Try it on the stored series
      </button>
      <span role="status">
        {value ? (
          <>
            <b>{formatCount(value.now)}</b> series would be <b>{formatCount(value.after)}</b>
          </>
        ) : (
          asked && (error?.message ?? "Counting…")
        )}
      </span>
    </>
  );
}

async function dryRun(foldings: Folding[], signal: AbortSignal) {
  const rules = foldings.map(({ metric, label, fate }) => ({ match: selector(metric), [fate]: [label] }));
  const reports = await request<{ rules: { seriesNow: number; seriesAfter: number }[] }>("v1/admin/dry-run", {
    method: "POST",
    headers: { "Content-Type": "application/json" },
    body: JSON.stringify({ rules }),
    signal,
  });
  const sum = (key: "seriesNow" | "seriesAfter") => reports.rules.reduce((total, report) => total + report[key], 0);
  return { now: sum("seriesNow"), after: sum("seriesAfter") };
}
