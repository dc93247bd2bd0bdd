import { useState } from "preact/hooks";
import { getStatus, getStorage, type Partition, type Receipt, request, type Storage } from "../api";
import type { PageProps } from "../app";
import { formatBytes, formatCount, formatMinute, formatShare, plural } from "../format";
import { useLoad } from "../load";
import { IconButton } from "../ui/controls";
import { Card, Empty, Figures, Loaded, Table } from "../ui/layout";
import { DamageList, ImportList, NodeList, RefusalList, RuleList } from "./lists";
import { Timeline } from "./timeline";

const load = (signal: AbortSignal) =>
  Promise.all([getStorage(signal), request<{ imports: Receipt[] }>("v1/imports", { signal })]);

export function StoragePage({ status }: PageProps) {
  const [refreshes, setRefreshes] = useState(0);
  const state = useLoad(load, [refreshes]);
  // The status is loaded apart, since it tells which shard is missing when the rest fails.
  const { cluster, rules, refusals } = useLoad(getStatus, [refreshes]).value ?? status;
  const refresh = <IconButton icon="refresh" label="Refresh" onClick={() => setRefreshes(refreshes + 1)} />;
  return (
    <>
      {cluster && <NodeList cluster={cluster} aside={refresh} />}
      <Loaded state={state}>
        {([storage, { imports }]) => (
          <>
            <Totals storage={storage} />
            {storage.setAside.length > 0 && <DamageList damage={storage.setAside} />}
            <Card title="Partitions" aside={!cluster && refresh}>
              <Timeline storage={storage} />
              <Partitions partitions={storage.partitions} />
            </Card>
            <RefusalList refusals={refusals} />
            <RuleList rules={rules} />
            <ImportList imports={imports} />
          </>
        )}
      </Loaded>
    </>
  );
}

function Totals({ storage: { partitions, head } }: { storage: Storage }) {
  const sum = (key: "samples" | "rawBytes" | "rollupBytes") => partitions.reduce((total, one) => total + Number(one[key]), 0);
  const [samples, raw, rollups] = [sum("samples"), sum("rawBytes"), sum("rollupBytes")];
  const all = raw + rollups;
  const each = samples > 0 ? `${(all / samples).toFixed(2)} bytes a sample` : "no raw samples";
  return (
    <Figures
      figures={[
        ["Sealed", formatBytes(all), each],
        ["Raw samples", formatBytes(raw), plural(samples, "sample")],
        ["Rollups and index", formatBytes(rollups), `${formatShare(rollups / (all || 1))} of all`],
        ["Not yet sealed", formatBytes(Number(head.bytes)), `${formatCount(head.series)} series`],
      ]}
    />
  );
}

function Partitions({ partitions }: { partitions: Partition[] }) {
  if (partitions.length === 0) return <Empty>Nothing is sealed yet. That happens a minute after each hour.</Empty>;
  const largest = Math.max(...partitions.map((one) => Number(one.rawBytes) + Number(one.rollupBytes)));
  const width = (bytes: string) => ({ width: `${(100 * Number(bytes)) / largest}%` });
  return (
    <Table headings={["Period", "Blocks#", "Samples#", "Raw#", "Rollups#", "Size"]}>
      {partitions.toReversed().map(({ start, end, blocks, samples, rawBytes, rollupBytes, rawExpiredThrough }) => (
        <tr key={start}>
          <td class="brief">
            {formatMinute(start)} to {formatMinute(end)}
            {rawExpiredThrough && <div class="muted">Raw samples expired through {formatMinute(rawExpiredThrough)}</div>}
          </td>
          <td class="number">{formatCount(blocks.length)}</td>
          <td class="number">{formatCount(samples)}</td>
          <td class="number">{formatBytes(Number(rawBytes))}</td>
          <td class="number">{formatBytes(Number(rollupBytes))}</td>
          <td class="sizes">
            <div>
              <span class="raw" style={width(rawBytes)} title="Raw samples" />
              <span class="rollups" style={width(rollupBytes)} title="Rollups and index" />
            </div>
          </td>
        </tr>
      ))}
    </Table>
  );
}
