// The page's state is in the fragment, as in #/query?expr=up. So every view is a link,
// Back works, and a proxy may serve the page under any path.
import { Store } from "./store";

export interface Route {
  page: string;
  params: URLSearchParams;
}

function read(): Route {
  const [, page, search] = /^#\/([^?]*)\??(.*)$/.exec(location.hash) ?? [];
  return { page: page || "query", params: new URLSearchParams(search) };
}

export const route = new Store(read());
addEventListener("hashchange", () => route.set(read()));

/** Empty parameters are left out. */
export function link(page: string, params: Record<string, string | undefined> = {}): string {
  const given = Object.entries(params).filter((entry): entry is [string, string] => Boolean(entry[1]));
  return given.length > 0 ? `#/${page}?${new URLSearchParams(given)}` : `#/${page}`;
}

/** Follows a link. One to the present view loads it afresh. */
export function go(href: string): void {
  if (href !== location.hash) history.pushState(null, "", href);
  route.set(read());
}
