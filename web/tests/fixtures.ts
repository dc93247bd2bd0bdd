import { test as base, expect, type Page } from "@playwright/test";
import { config, end, fill } from "./data";
import { Server } from "./server";

export { expect };

interface PerTest {
  /** A server that is yet to be started. */
  own: Server;
  watch: undefined;
}

export const test = base.extend<PerTest, { server: Server }>({
  server: [
    // biome-ignore lint/correctness/noEmptyPattern: Playwright reads the dependencies from the pattern
    async ({}, use) => {
      const server = await new Server().start(config);
      try {
        await fill(server);
        await use(server);
      } finally {
        await server.remove();
      }
    },
    { scope: "worker" },
  ],
  // biome-ignore lint/correctness/noEmptyPattern: as above
  own: async ({}, use) => {
    const server = new Server();
    await use(server);
    await server.remove();
  },
  // In every test, the page must stay within its origin and its policy, and throw nothing.
  watch: [
    async ({ page }, use) => {
      const faults: string[] = [];
      page.on("request", (request) => {
        const isOwn = new URL(request.url()).origin === new URL(page.url()).origin;
        if (!isOwn && !request.isNavigationRequest()) faults.push(`request to ${request.url()}`);
      });
      page.on("pageerror", (error) => faults.push(String(error.stack)));
      page.on("console", (message) => {
        const isStatus = message.text().includes("the server responded with a status of 4");
        if (message.type() === "error" && !isStatus) faults.push(message.text());
      });
      await use(undefined);
      expect(faults).toEqual([]);
    },
    { auto: true },
  ],
});

/** Opens the query page at the end of the data. */
export const openQuery = (page: Page, server: Server, params: Record<string, string>) =>
  page.goto(`${server.url}/#/query?${new URLSearchParams({ end, ...params })}`);

export const editor = (page: Page) => page.getByRole("textbox", { name: "Query" });
export const button = (page: Page, name: string) => page.getByRole("button", { name, exact: true });
export const card = (page: Page, name: string) => page.getByRole("region", { name, exact: true });
export const rows = (page: Page) => page.locator("tbody tr");
export const clipboard = (page: Page) => page.evaluate(() => navigator.clipboard.readText());
export const linkParam = (url: string, name: string) => new URLSearchParams(url.split("?")[1]).get(name);
