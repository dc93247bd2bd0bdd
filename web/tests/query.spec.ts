import { markup } from "./data";
import { button, clipboard, editor, expect, linkParam, openQuery, rows, test } from "./fixtures";

test("a typed query is drawn, and listed as a table", async ({ page, server }) => {
  await openQuery(page, server, {});
  await editor(page).fill("temperature");
  await page.keyboard.press("Enter");
  await expect(rows(page)).toHaveCount(3);
  await expect(rows(page).nth(1).getByRole("cell")).toHaveText(['temperature room="cellar"', "10", "15.9", "15.9"]);
  const hasFirstColor = (canvas: HTMLCanvasElement) => {
    const pixels = canvas.getContext("2d")?.getImageData(0, 0, canvas.width, canvas.height).data.buffer;
    return new Uint32Array(pixels ?? new ArrayBuffer()).includes(0xffee635b);
  };
  await expect.poll(() => page.locator("canvas").evaluate(hasFirstColor)).toBe(true);

  await button(page, "Table").click();
  await expect(rows(page).nth(2).getByRole("cell")).toHaveText(['temperature room="lab"', "25.9"]);
});

test("it tells the time taken and how much came from rollups", async ({ page, server }) => {
  await openQuery(page, server, { expr: "avg_over_time(temperature[1h])", range: "1d", step: "1h" });
  await expect(page.getByRole("status")).toContainText(
    /3 series[\d.]+ m?s on the server4,500 samples in 3 series100% from rollups/,
  );
  await openQuery(page, server, { expr: "avg_over_time(temperature[80m])", view: "table" });
  await expect(page.getByRole("status")).toContainText(/240 samples in 3 series75% from rollups/);
});

test("dragging zooms, and Back and Forward retrace it", async ({ page, server }) => {
  await openQuery(page, server, { expr: "temperature", range: "8h" });
  const box = await page.locator(".u-over").boundingBox();
  if (!box) throw new Error("no graph");
  await page.mouse.move(box.x + box.width / 4, box.y + 50);
  await page.mouse.down();
  await page.mouse.move(box.x + box.width / 2, box.y + 50, { steps: 4 });
  await page.mouse.up();
  const zoomed = /^(1h59m|2h|2h1m)$/;
  await expect(page.getByLabel("Range", { exact: true })).toHaveValue(zoomed);
  await expect(page.getByLabel("End", { exact: true })).toHaveValue(/^2024-03-24 (08:59|09:0[01]):00$/);
  await page.goBack();
  await expect(page.getByLabel("Range", { exact: true })).toHaveValue("8h");
  await page.goForward();
  await expect(page.getByLabel("Range", { exact: true })).toHaveValue(zoomed);
});

test("a copied link brings back the query, and pins its time", async ({ page, server }) => {
  const expr = 'vector(1) # 100% & "more" + ü';
  await page.goto(server.url);
  await editor(page).fill(expr);
  await button(page, "Run").click();
  await button(page, "6h").click();
  await button(page, "Copy link").click();
  const link = await clipboard(page);
  expect(Date.now() - Date.parse(linkParam(link, "end") ?? "")).toBeLessThan(60_000);
  await page.goBack();
  await page.goBack();
  await expect(editor(page)).toHaveText("Type a PromQL query");
  await page.goto(link);
  await page.reload();
  await expect(editor(page)).toHaveText(expr);
  await expect(button(page, "6h")).toHaveAttribute("aria-pressed", "true");
  await expect(rows(page)).toHaveCount(1);
});

test("typed times are local, and a mistake in one changes nothing", async ({ page, server }) => {
  await openQuery(page, server, { expr: 'temperature{room="attic"}', view: "table" });
  const time = page.getByLabel("Time", { exact: true });
  await time.fill("2024-03-24 12:30");
  await time.press("Enter");
  await expect(rows(page).getByRole("cell").last()).toHaveText("2.9");
  await time.fill("teatime");
  await time.press("Enter");
  await expect(time).toHaveJSProperty("validity.valid", false);
  expect(linkParam(page.url(), "end")).toBe("2024-03-24T11:30:00Z");
});

test("errors, warnings and infos are shown", async ({ page, server }) => {
  await openQuery(page, server, { expr: "rate(temperature)" });
  await expect(page.getByRole("alert")).toContainText("expected type range vector");
  await openQuery(page, server, { expr: "quantile(2, temperature)", view: "table" });
  await expect(page.getByRole("note")).toContainText(/^Warning.*quantile value should be between 0 and 1/);
  await openQuery(page, server, { expr: "rate(temperature[5m])" });
  await expect(page.getByRole("note")).toContainText(/^Note.*might not be a counter/);
  await openQuery(page, server, { expr: "missing" });
  await expect(page.getByText("No data at the steps up to 2024-03-24 13:00:00.")).toBeVisible();
});

test("every type of answer is shown", async ({ page, server }) => {
  for (const [expr, value] of [
    ["1 / 0", "+Inf"],
    ['"text"', "text"],
    ['unique_count(pageviews[1h], "userId")', "7"],
    ['temperature{room="lab"}[1h]', /^50 earlier, then25 2024-03-24 12:51:00.*25.9 2024-03-24 13:00:00$/],
    ["latency[2m]", /count 54, sum 180.*count 60, sum 200/],
    ["latency", /^count 60, sum 200.*2 to 4: 20/],
  ] as const) {
    await openQuery(page, server, { expr, view: "table" });
    await expect(rows(page).getByRole("cell").last()).toHaveText(value);
  }
  await button(page, "Graph").click();
  await expect(page.getByRole("note")).toContainText("Native histograms are drawn as their count");
  await expect(rows(page).getByRole("cell")).toHaveText(['latency zone="a"', "6", "60", "60"]);
  await openQuery(page, server, { expr: "0 / 0" });
  await expect(page.getByRole("note")).toContainText("drawn as gaps");
});

test("of very many series it shows some, and says so", async ({ page, server }) => {
  await openQuery(page, server, { expr: "requests_total" });
  await expect(page.getByRole("note")).toContainText("Only the first 100 series are shown");
  await expect(rows(page)).toHaveCount(100);
  await button(page, "Table").click();
  await expect(rows(page)).toHaveCount(500);
  await button(page, "Show up to 5,000").click();
  await expect(rows(page)).toHaveCount(1200);
  await expect(page.getByRole("note")).toHaveCount(0);
});

test("the graph can be read by keyboard", async ({ page, server }) => {
  await openQuery(page, server, { expr: "temperature", step: "1m" });
  await page.getByRole("button", { name: 'room="lab"' }).press("Enter");
  await expect(page.locator(".legend [aria-pressed=true]")).toHaveCount(1);
  await page.keyboard.press("/");
  await expect(editor(page)).toBeFocused();
  await page.keyboard.press("Tab");
  await expect(button(page, "Run")).toBeFocused();
  await page.getByRole("slider").press("ArrowLeft");
  await page.keyboard.press("ArrowLeft");
  await expect(page.getByRole("tooltip")).toHaveText('2024-03-24 12:58:00temperature room="lab"25.7');
});

test("names and values stay text", async ({ page, server }) => {
  const expr = `{${JSON.stringify(markup)}}`;
  const name = `${JSON.stringify(markup)} "<b>bold</b>"=${JSON.stringify(`${markup}0`)}`;
  await openQuery(page, server, { expr });
  await expect(rows(page).first()).toContainText(name);
  await page.getByRole("slider").press("End");
  await expect(page.getByRole("tooltip")).toContainText(name);
  await button(page, "Table").click();
  await expect(page.getByRole("columnheader", { name: "Value" })).toBeVisible();
  await expect(rows(page).first()).toContainText(name);
  await expect(page.locator("main img, main script")).toHaveCount(0);
  await openQuery(page, server, { expr: '{__name__=~"line.*"}', view: "table" });
  await expect(rows(page).first()).toContainText(String.raw`"line\nbreak\u0085\u2028\u007f\ufffd" "tab\t\u202e`);
  await openQuery(page, server, { expr: `up{a=~${JSON.stringify(`(${markup}`)}}` });
  await expect(page.getByRole("alert")).toContainText(markup);
});

test("each example has data, though the data has stopped", async ({ page, server }) => {
  await page.goto(server.url);
  const examples = page.locator(".examples a");
  await expect(examples).toHaveCount(9);
  await expect(examples.nth(1)).toContainText('unique_count(pageviews[15m], "userId", "url")');
  await expect(examples.filter({ hasText: "sum by (path) (rate(requests_total[15m]))" })).toHaveCount(1);
  await expect(page.getByText("here are generated")).toHaveCount(0);
  for (let index = 0; index < 9; index++) {
    await examples.nth(index).click();
    await expect(rows(page).first()).toBeVisible();
    await page.goBack();
  }
});

test("an empty server says how to send something, and then offers it", async ({ page, own }) => {
  await page.goto((await own.start()).url);
  await expect(page.locator("pre").first()).toContainText(`curl '${own.url}/api/v1/events?metric=pageviews'`);
  await own.post("/api/v1/events?metric=click_count", [{ userId: "ada" }, { userId: "ada" }]);
  await page.reload();
  await page.getByRole("link", { name: "click_count per 5m" }).click();
  await expect(rows(page).getByRole("cell").last()).toHaveText("2");
  // They are events, though no rule says so and the name is a counter's.
  await page.getByRole("link", { name: "Cardinality" }).click();
  await expect(page.locator("pre")).toContainText("kind: event");
});
