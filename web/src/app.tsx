import type { ComponentType } from "preact";
import { useEffect, useRef } from "preact/hooks";
import { ApiError, getStatus, type Status } from "./api";
import { CardinalityPage } from "./cardinality/page";
import { timeZone } from "./format";
import { useLoad } from "./load";
import { QueryPage } from "./query/page";
import { link, route } from "./route";
import { StoragePage } from "./storage/page";
import { useStore } from "./store";
import { theme, toggleTheme } from "./theme";
import { TokenButton, TokenForm, token } from "./token";
import { IconButton } from "./ui/controls";
import { Card, Notice } from "./ui/layout";

export interface PageProps {
  params: URLSearchParams;
  status: Status;
}

const query = { path: "query", title: "Query", Page: QueryPage };
const pages: { path: string; title: string; Page: ComponentType<PageProps> }[] = [
  query,
  { path: "cardinality", title: "Cardinality", Page: CardinalityPage },
  { path: "storage", title: "Storage", Page: StoragePage },
];

export function App() {
  const { page, params } = useStore(route);
  const secret = useStore(token);
  const { value: status, error } = useLoad(getStatus, [secret, page]);
  const { path, title, Page } = pages.find((candidate) => candidate.path === page) ?? query;
  useEffect(() => {
    document.title = [params.get("expr")?.slice(0, 80) ?? title, status?.demo ? "Rollcall demo" : "Rollcall"].join(" · ");
  }, [params, title, status]);
  return (
    <>
      <Header current={path} />
      {status?.demo && (
        <p class="demo" role="note">
          <b>Demo</b> The hosts and visitors here are generated. Their series have the label <code>demo="generated"</code>.
        </p>
      )}
      <main class="stack">
        <h1 class="unseen">{title}</h1>
        {error && <Failure error={error} />}
        {status && <Page key={secret} params={params} status={status} />}
      </main>
      <footer>
        <span>Rollcall {status?.version}</span>
        <span>Times are in {timeZone}</span>
        <a href="static/licenses.txt">Licences</a>
      </footer>
    </>
  );
}

function Header({ current }: { current: string }) {
  const dark = useStore(theme) === "dark";
  // A tab leads back to where its page was left.
  const left = useRef(new Map<string, string>()).current;
  left.set(current, location.hash);
  return (
    <header class="top">
      <a class="brand" href={link("query")} aria-label="Rollcall">
        <img src="static/icon.svg" alt="" width="26" height="26" />
        <span>Rollcall</span>
      </a>
      <nav>
        {pages.map(({ path, title }) => (
          <a
            key={path}
            href={(path !== current && left.get(path)) || link(path)}
            aria-current={path === current ? "page" : undefined}
          >
            {title}
          </a>
        ))}
      </nav>
      <TokenButton />
      <IconButton icon={dark ? "sun" : "moon"} label={dark ? "Light theme" : "Dark theme"} onClick={toggleTheme} />
    </header>
  );
}

function Failure({ error }: { error: Error }) {
  if (!(error instanceof ApiError && (error.status === 401 || error.status === 403))) {
    return (
      <Notice kind="error">
        {error.message}{" "}
        <button type="button" onClick={() => location.reload()}>
          Try again
        </button>
      </Notice>
    );
  }
  return (
    <div class="gate">
      <Card title="This server needs a token">
        <p class="muted">
          Give one with the read scope from its configuration, or the one in <code>admin.token</code> in its data folder.
        </p>
        {token.value && <Notice kind="error">{error.message}</Notice>}
        <TokenForm />
      </Card>
    </div>
  );
}
