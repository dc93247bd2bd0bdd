import type { Block, Storage } from "../api";
import { day, formatBytes, formatCount, formatMinute, hour, plural } from "../format";

interface Period {
  from: number;
  to: number;
}

interface Stretch extends Period {
  kind: "partition" | "raw" | "rollups" | "expired" | "head" | "lost";
  title: string;
  text?: string;
}

const period = (from: string, to: string) => ({ from: Date.parse(from), to: Date.parse(to) });

/** Each of a cluster's shards has a block of the same hours. They would hide one another, so they are drawn as one. */
function piles(blocks: Block[]): (Period & { blocks: Block[] })[] {
  const single = blocks.map((block) => ({ ...period(block.first, block.last), blocks: [block] }));
  if (blocks.every(({ shard }) => shard === undefined)) return single;
  const joined: typeof single = [];
  for (const next of single.toSorted((a, b) => a.from - b.from)) {
    const last = joined.at(-1);
    if (last && next.from <= last.to) {
      last.to = Math.max(last.to, next.to);
      last.blocks.push(...next.blocks);
    } else joined.push(next);
  }
  return joined;
}

function ofBlocks(all: Block[], kind: Stretch["kind"], bytes: "rawBytes" | "rollupBytes"): Stretch[] {
  return piles(all).map(({ from, to, blocks }) => {
    const sum = (key: "series" | "samples" | typeof bytes) => blocks.reduce((total, one) => total + Number(one[key]), 0);
    const [text, samples] = [formatBytes(sum(bytes)), plural(sum("samples"), "raw sample")];
    const title =
      blocks.length > 1
        ? `${plural(blocks.length, "block")}: ${text}, ${samples}`
        : `Block ${blocks[0]?.id}: ${text}, ${formatCount(sum("series"))} series, ${samples}`;
    return { from, to, kind, text, title };
  });
}

function lanesOf({ partitions, head, setAside }: Storage): [name: string, stretches: Stretch[]][] {
  const blocks = partitions.flatMap((partition) => partition.blocks);
  const withSamples = blocks.filter((block) => Number(block.samples) > 0);
  const ofPartitions = partitions.map(({ start, end, rawBytes, rollupBytes }): Stretch => {
    const text = formatBytes(Number(rawBytes) + Number(rollupBytes));
    return { ...period(start, end), kind: "partition", text, title: `Partition of ${text}` };
  });
  const unsealed = (first: string, last: string): Stretch => ({
    ...period(first, last),
    kind: "head",
    title: `${formatCount(head.series)} series in memory and in the log`,
  });
  const lost = setAside.flatMap(({ firstLost, lastLost, cause }): Stretch[] =>
    firstLost && lastLost ? [{ ...period(firstLost, lastLost), kind: "lost", title: cause }] : [],
  );
  const expired = partitions.flatMap(({ start, rawExpiredThrough }): Stretch[] =>
    rawExpiredThrough
      ? [{ ...period(start, rawExpiredThrough), kind: "expired", title: "Some or all series have only rollups" }]
      : [],
  );
  const lanes: [string, Stretch[]][] = [
    ["Partitions", ofPartitions],
    ["Raw samples", ofBlocks(withSamples, "raw", "rawBytes")],
    ["Raw expired", expired],
    ["Rollups", ofBlocks(blocks, "rollups", "rollupBytes")],
    ["Not yet sealed", head.first && head.last ? [unsealed(head.first, head.last)] : []],
    ["Lost", lost],
  ];
  return lanes.filter(([, stretches]) => stretches.length > 0);
}

export function Timeline({ storage }: { storage: Storage }) {
  const lanes = lanesOf(storage);
  // Partitions reach beyond their data, and are cut off at its ends.
  const data = lanes.flatMap(([, stretches]) => stretches).filter(({ kind }) => kind !== "partition" && kind !== "expired");
  if (data.length === 0) return null;
  const end = Math.max(...data.map(({ to }) => to));
  const start = Math.min(end - hour, ...data.map(({ from }) => from));
  const place = (time: number) => (100 * (Math.min(Math.max(time, start), end) - start)) / (end - start);
  const tick = (share: number) => formatMinute(start + share * (end - start)).slice(...(end - start > 4 * day ? [0, 10] : [5]));
  return (
    <div class="timeline">
      {lanes.map(([name, stretches]) => (
        <div key={name} class="lane">
          <span class="muted">{name}</span>
          <ul aria-label={name}>
            {stretches.map(({ from, to, kind, title, text }, index) => (
              <li
                key={index}
                class={kind}
                style={{ left: `min(${place(from)}%, 100% - 5px)`, width: `${place(to) - place(from)}%` }}
                title={`${title}\n${formatMinute(from)} to ${formatMinute(to)}`}
              >
                <span>{text}</span>
              </li>
            ))}
          </ul>
        </div>
      ))}
      <div class="lane">
        <span />
        <div class="ticks muted">
          {[0, 0.25, 0.5, 0.75, 1].map((share) => (
            <span key={share}>{tick(share)}</span>
          ))}
        </div>
      </div>
    </div>
  );
}
