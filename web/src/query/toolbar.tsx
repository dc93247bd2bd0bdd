import { day, formatDuration, parseDuration, second } from "../format";
import { Choice, CopyButton, IconButton } from "../ui/controls";
import { duration, Field, time } from "./field";
import { type Query, queryLink, suitableStep } from "./state";

const presets = ["1h", "6h", "1d", "7d", "30d"];
const longestRange = 50 * 365 * day;

interface Props {
  query: Query;
  change: (change: Partial<Query>) => void;
}

export function Toolbar({ query, change }: Props) {
  // Whoever opens the link sees the same period, however much later.
  const pinned = () => new URL(queryLink({ ...query, end: query.end ?? Date.now() }), location.href).href;
  return (
    <div class="toolbar">
      <Choice
        label="View"
        options={[
          ["graph", "Graph"],
          ["table", "Table"],
        ]}
        value={query.view}
        onChange={(view) => change({ view })}
      />
      {query.view === "graph" && <RangeControls query={query} change={change} />}
      <EndControls query={query} change={change} />
      {query.view === "graph" && (
        <Field
          type={duration}
          label="Step"
          value={query.step}
          placeholder={formatDuration(suitableStep(query.range))}
          onChange={(step) => change({ step })}
        />
      )}
      <CopyButton label="Copy link" text={pinned} />
    </div>
  );
}

/** An end that has reached the present follows it. */
const unlessFuture = (end: number) => (end < Date.now() ? Math.round(end) : undefined);

function RangeControls({ query: { range, end }, change }: Props) {
  const scale = (factor: number) => {
    const scaled = Math.min(Math.ceil((range * factor) / second) * second, longestRange);
    change({ range: scaled, end: end && unlessFuture(end + (scaled - range) / 2) });
  };
  return (
    <>
      <Choice
        label="Usual ranges"
        options={presets.map((preset) => [preset, preset])}
        value={formatDuration(range)}
        onChange={(preset) => change({ range: parseDuration(preset), step: undefined })}
      />
      <div class="row tight">
        <Field type={duration} label="Range" value={range} onChange={(typed) => change({ range: typed ?? range })} />
        <IconButton icon="minus" label="Zoom out" onClick={() => scale(2)} />
        <IconButton icon="plus" label="Zoom in" onClick={() => scale(0.5)} />
      </div>
    </>
  );
}

function EndControls({ query: { range, end, view }, change }: Props) {
  const pan = (direction: number) => change({ end: unlessFuture((end ?? Date.now()) + (direction * range) / 2) });
  return (
    <div class="row tight">
      <Field
        label={view === "graph" ? "End" : "Time"}
        type={time}
        value={end}
        placeholder="now"
        onChange={(typed) => change({ end: typed })}
      />
      {end !== undefined && <IconButton icon="close" label="Back to now" onClick={() => change({ end: undefined })} />}
      <IconButton icon="back" label="Earlier" onClick={() => pan(-1)} />
      <IconButton icon="forward" label="Later" onClick={() => pan(1)} />
    </div>
  );
}
