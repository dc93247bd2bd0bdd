import type { ComponentChildren } from "preact";
import type { Cluster, Damage, Receipt, Refusal, Rule } from "../api";
import { formatCount, formatDuration, formatMinute, formatTime, plural } from "../format";
import { Card, Empty, Notice, Table } from "../ui/layout";

export function NodeList({ cluster: { nodes, unownedShards }, aside }: { cluster: Cluster; aside: ComponentChildren }) {
  return (
    <Card title="Cluster" aside={aside}>
      {unownedShards.length > 0 && (
        <Notice kind="error">
          No node has {unownedShards.length === 1 ? "shard" : "shards"} {unownedShards.join(", ")}. Reads fail until one does.
        </Notice>
      )}
      <Table headings={["Node", "Shards"]}>
        {nodes.map(({ address, shards, asked }, index) => (
          <tr key={index}>
            <td class="brief">
              <code>{address}</code> {asked && <span class="tag">this one</span>}
            </td>
            <td>
              <Names names={shards.map(String)} />
            </td>
          </tr>
        ))}
      </Table>
    </Card>
  );
}

export function DamageList({ damage }: { damage: Damage[] }) {
  return (
    <Card title="Damage set aside">
      {damage.map(({ id, shard, cause, firstLost, lastLost }) => (
        <Notice key={`${shard}/${id}`} kind={firstLost ? "error" : "warning"}>
          {firstLost && lastLost
            ? `Samples from ${formatTime(firstLost)} to ${formatTime(lastLost)} could not be saved.`
            : "All samples were saved."}{" "}
          {shard !== undefined && `Shard ${shard}: `}
          <code>{cause}</code>
        </Notice>
      ))}
      <p class="muted">
        {damage.some(({ shard }) => shard !== undefined) ? (
          "The damaged files are kept in the bucket, and no longer served."
        ) : (
          <>
            The damaged files are kept in the data folder, and no longer served. <code>rollcall verify</code> checks the rest.
          </>
        )}
      </p>
    </Card>
  );
}

const protocols: Record<string, string> = {
  remote_write: "Remote write",
  opentsdb_line: "Put lines",
  opentsdb_http: "OpenTSDB JSON",
  events: "Events",
  grpc: "gRPC or REST",
};

export function RefusalList({ refusals }: { refusals: Refusal[] }) {
  return (
    <Card title="Recently refused">
      {refusals.length === 0 ? (
        <Empty>Nothing has been refused since the server started.</Empty>
      ) : (
        <Table headings={["Last seen", "Sent as", "Refused", "Reasons"]}>
          {refusals.map(({ time, protocol, writes, samples, reasons }, index) => (
            <tr key={index}>
              <td class="brief">{formatTime(time)}</td>
              <td class="brief">{protocols[protocol] ?? protocol}</td>
              <td class="brief">
                {samples === "0" ? plural(writes, "whole write") : `${plural(samples, "sample")} in ${plural(writes, "write")}`}
              </td>
              <td class="reasons">
                <code>{reasons.join("\n")}</code>
              </td>
            </tr>
          ))}
        </Table>
      )}
    </Card>
  );
}

function Names({ names }: { names: string[] }) {
  return <>{names.length === 0 ? <span class="muted">none</span> : <code>{names.join(", ")}</code>}</>;
}

export function RuleList({ rules }: { rules: Rule[] }) {
  return (
    <Card title="Rules">
      {rules.length === 0 ? (
        <Empty>
          There are no rules. Every series still gets hourly rollups, and <a href="#/cardinality">Cardinality</a> shows where a
          rule would help.
        </Empty>
      ) : (
        <Table headings={["Match", "Kind", "Countable", "Dropped", "Settings"]}>
          {rules.map((rule, index) => (
            <tr key={index}>
              <td>
                <code>{rule.match}</code>
              </td>
              <td>
                <span class="tag">{rule.kind}</span>
              </td>
              <td>
                <Names names={rule.unique} />
              </td>
              <td>
                {rule.keep && "all but "}
                <Names names={rule.keep ? ["__name__", ...rule.keep] : rule.drop} />
              </td>
              <td class="brief">{settings(rule)}</td>
            </tr>
          ))}
        </Table>
      )}
    </Card>
  );
}

function settings({ granularity, exact, id, version }: Rule): string {
  const all = [
    granularity && `rows of ${formatDuration(Number.parseFloat(granularity) * 1000)}`,
    exact && "exact counts",
    id && `once per ${id}`,
    version && `the greatest ${version} wins`,
  ];
  return all.filter(Boolean).join(", ");
}

export function ImportList({ imports }: { imports: Receipt[] }) {
  return (
    <Card title="Imports">
      {imports.length === 0 ? (
        <Empty>
          Nothing has been imported. <code>rollcall import</code> loads files, or the history of a Prometheus.
        </Empty>
      ) : (
        <Table headings={["Name", "Imported", "Period", "Rows#"]}>
          {imports.toReversed().map(({ id, name, time, start, end, rows, replace }) => (
            <tr key={id}>
              <td>
                <code>{name}</code> {replace && <span class="tag">replaced</span>}
              </td>
              <td class="brief">{formatTime(time)}</td>
              <td class="brief">{start && end && `${formatMinute(start)} to ${formatMinute(end)}`}</td>
              <td class="number">{formatCount(rows)}</td>
            </tr>
          ))}
        </Table>
      )}
    </Card>
  );
}
