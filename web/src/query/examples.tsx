import type { Rule } from "../api";
import { formatDuration } from "../format";
import { useLoad } from "../load";
import { token } from "../token";
import { CopyButton } from "../ui/controls";
import { Card, Loaded } from "../ui/layout";
import { Preview } from "./preview";
import { queryLink } from "./state";
import { suggest } from "./suggest";

export function Examples({ rules }: { rules: Rule[] }) {
  const state = useLoad((signal) => suggest(rules, signal), [JSON.stringify(rules)]);
  return (
    <Loaded state={state}>
      {(examples) =>
        examples.length === 0 ? (
          <FirstSample />
        ) : (
          <section class="stack" aria-label="Examples">
            <h2>Try one of these</h2>
            <ul class="examples">
              {examples.map(({ title, query, isCheap }) => (
                <li key={queryLink(query)}>
                  <a class="card" href={queryLink(query)}>
                    <b>{title}</b>
                    <span class="tag">{formatDuration(query.range)}</span>
                    {isCheap ? <Preview query={query} /> : <span />}
                    <code title={query.expr}>{query.expr}</code>
                  </a>
                </li>
              ))}
            </ul>
            <p class="keys muted">
              <kbd>Enter</kbd> runs <kbd>Shift Enter</kbd> adds a line <kbd>Ctrl Space</kbd> completes <kbd>/</kbd> goes to the
              query
            </p>
          </section>
        )
      }
    </Loaded>
  );
}

function FirstSample() {
  const url = (path: string) => new URL(path, location.href).href;
  const event = `curl '${url("api/v1/events?metric=pageviews")}' -d '{"url": "/", "userId": "ada"}'`;
  const remoteWrite = `remote_write:\n  - url: ${url("api/v1/write")}\n`;
  return (
    <Card title="Nothing is stored yet">
      <div class="row spread">
        <p>Send an event:</p>
        <CopyButton label="Copy command" text={() => event} />
      </div>
      <pre>{event}</pre>
      <div class="row spread">
        <p>
          Or add this to <code>prometheus.yml</code>:
        </p>
        <CopyButton label="Copy setting" text={() => remoteWrite} />
      </div>
      <pre>{remoteWrite}</pre>
      <p>
        {token.value && (
          <>
            Either also needs a token with the scope <code>write</code>.{" "}
          </>
        )}
        Once something is sent, reload this page.
      </p>
      <p class="muted">
        To look around first, <code>rollcall serve --demo</code> generates a month of data.
      </p>
    </Card>
  );
}
