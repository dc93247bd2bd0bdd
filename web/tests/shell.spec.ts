import { once } from "node:events";
import { createServer, request } from "node:http";
import type { AddressInfo } from "node:net";
import { markup } from "./data";
import { button, clipboard, editor, expect, openQuery, rows, test } from "./fixtures";

const tokens = "tokens: [{token: sesamereader, scopes: [read]}, {token: sesamewriter, scopes: [write]}]";

test("a server with tokens asks for one in the page, and no URL holds it", async ({ page, own }) => {
  await own.start(tokens);
  const urls: string[] = [];
  const challenges = new Set<string | undefined>();
  page.on("request", (request) => urls.push(request.url(), page.url()));
  page.on("response", (response) => response.status() === 401 && challenges.add(response.headers()["www-authenticate"]));
  const give = async (token: string) => {
    await page.getByLabel("Token", { exact: true }).fill(token);
    await page.keyboard.press("Enter");
  };
  await openQuery(page, own, { expr: "vector(1)" });
  await give("wrong");
  await expect(page.getByRole("alert")).toContainText("not one of this server's");
  await give("sesamewriter");
  await expect(page.getByRole("alert")).toContainText("needs a token with the scope read");
  await give(" sesamereader ");
  await expect(rows(page)).toHaveCount(1);
  await page.reload();
  await button(page, "Copy link").click();
  await editor(page).fill("");
  const completed = page.waitForResponse(/label\/__name__\/values/);
  await page.keyboard.type("u");
  expect((await completed).status()).toBe(200);
  expect([...urls, await clipboard(page), await page.evaluate(() => JSON.stringify(localStorage))].join()).not.toContain(
    "sesame",
  );
  // A Basic challenge would open the browser's own dialog.
  expect([...challenges]).toEqual(["Bearer"]);

  await button(page, "Change the token").click();
  await button(page, "Forget the present one").click();
  await expect(page.getByRole("heading", { name: "This server needs a token" })).toBeVisible();
  await expect(editor(page)).toHaveCount(0);
});

test("a token outlasts its tab only if that is asked for", async ({ page, context, own }) => {
  await page.goto((await own.start(tokens)).url);
  await page.getByLabel("Token", { exact: true }).fill("sesamereader");
  await page.getByLabel("Remember it").check();
  await button(page, "Use token").click();
  const other = await context.newPage();
  await other.goto(own.url);
  await expect(editor(other)).toBeVisible();
});

test("the theme follows the system until it is chosen", async ({ page, server }) => {
  const [light, dark] = ["rgb(246, 247, 250)", "rgb(14, 16, 22)"];
  await page.goto(server.url);
  await expect(page.locator("body")).toHaveCSS("background-color", light);
  await page.emulateMedia({ colorScheme: "dark" });
  await expect(page.locator("body")).toHaveCSS("background-color", dark);
  await button(page, "Light theme").click();
  await page.reload();
  await expect(page.locator("body")).toHaveCSS("background-color", light);
});

test("no page is wider than a phone", async ({ page, server }) => {
  await page.setViewportSize({ width: 360, height: 740 });
  const query = new URLSearchParams({ expr: `{${JSON.stringify(markup)}}`, end: "2024-03-24T12:00:00Z" });
  for (const [fragment, content] of [
    ["query", ".examples"],
    [`query?${query}`, ".legend"],
    [`query?${query}&view=table`, "td.value"],
    ["cardinality", "pre"],
    ["storage", ".timeline"],
  ] as const) {
    await page.goto(`${server.url}/#/${fragment}`);
    await expect(page.locator(content).first()).toBeVisible();
    expect(await page.evaluate(() => document.documentElement.scrollWidth), fragment).toBe(360);
  }
});

test("it works behind a proxy, under a path", async ({ page, server }) => {
  const proxy = createServer(({ url = "", method, headers }, response) => {
    if (!url.startsWith("/under/")) return response.writeHead(502).end();
    const onward = request(server.url + url.slice("/under".length), { method, headers }, (answer) =>
      answer.pipe(response.writeHead(answer.statusCode ?? 502, answer.headers)),
    );
    return response.req.pipe(onward);
  }).listen(0, "127.0.0.1");
  await once(proxy, "listening");
  try {
    await page.goto(`http://127.0.0.1:${(proxy.address() as AddressInfo).port}/under/#/query?expr=vector(1)`);
    await expect(rows(page)).toHaveCount(1);
    await page.getByRole("link", { name: "Storage" }).click();
    await expect(page.locator(".timeline")).toBeVisible();
    await page.getByRole("link", { name: "Query" }).click();
    await expect(rows(page)).toHaveCount(1);
  } finally {
    proxy.close();
  }
});

test("the demo says that it is generated, has data for each example, and is too much for one table", async ({ page, own }) => {
  await page.goto((await own.start("", "--demo")).url);
  await expect(page.getByRole("note")).toContainText("here are generated");
  await expect(page.locator(".preview:has(path)")).toHaveCount(9);
  const examples = page.locator(".examples a");
  await expect(examples).toHaveCount(9);
  for (let index = 0; index < 9; index++) {
    await examples.nth(index).click();
    await expect(rows(page).first()).toBeVisible();
    await expect(page.locator(".notice")).toHaveCount(0);
    await page.goBack();
  }
  await page.goto(`${own.url}/#/query?${new URLSearchParams({ expr: '{job="node"}[30d]', view: "table" })}`);
  await expect(page.getByRole("alert")).toContainText("The answer is over 64 MiB");
});
