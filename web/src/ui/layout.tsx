import type { ComponentChildren } from "preact";
import type { Labels } from "../api";
import type { Loading } from "../load";
import { legible, quote } from "../promql";

export function Card({ title, aside, children }: { title: string; aside?: ComponentChildren; children: ComponentChildren }) {
  return (
    <section class="card" aria-label={title}>
      <header>
        <h2>{title}</h2>
        {aside}
      </header>
      {children}
    </section>
  );
}

export function Notice({ kind, children }: { kind: "error" | "warning" | "info"; children: ComponentChildren }) {
  return (
    <div class={`notice ${kind}`} role={kind === "error" ? "alert" : "note"}>
      <b>{{ error: "Error", warning: "Warning", info: "Note" }[kind]}</b>
      <div>{children}</div>
    </div>
  );
}

export const Empty = ({ children }: { children: ComponentChildren }) => <p class="empty">{children}</p>;

export function Loaded<T>({ state, children }: { state: Loading<T>; children: (value: T) => ComponentChildren }) {
  if (state.error) return <Notice kind="error">{state.error.message}</Notice>;
  return (
    <div class="stack" aria-busy={state.pending}>
      {state.value === undefined ? <Empty>Loading…</Empty> : children(state.value)}
    </div>
  );
}

export function Figures({ figures }: { figures: [name: string, value: string, remark?: string][] }) {
  return (
    <dl class="figures">
      {figures.map(([name, value, remark]) => (
        <div class="card" key={name}>
          <dt>{name}</dt>
          <dd>{value}</dd>
          {remark && <dd class="muted">{remark}</dd>}
        </div>
      ))}
    </dl>
  );
}

/** A heading that ends in # is that of a column of numbers. */
export function Table({ headings, children }: { headings: string[]; children: ComponentChildren }) {
  return (
    <div class="scroll">
      <table>
        <thead>
          <tr>
            {headings.map((heading) => (
              <th key={heading} scope="col" class={heading.endsWith("#") ? "number" : undefined}>
                {heading.replace("#", "")}
              </th>
            ))}
          </tr>
        </thead>
        <tbody>{children}</tbody>
      </table>
    </div>
  );
}

export function SeriesName({ labels: { __name__: name, ...rest } }: { labels: Labels }) {
  const pairs = Object.entries(rest);
  return (
    <span class="series">
      {(name || pairs.length === 0) && <b>{name ? legible(name) : "{}"}</b>}
      {pairs.map(([label, value]) => (
        <span key={label}>
          {" "}
          <span class="muted">{legible(label)}=</span>
          {quote(value)}
        </span>
      ))}
    </span>
  );
}
