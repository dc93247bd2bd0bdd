import type { Page } from "@playwright/test";
import { markup } from "./data";
import { editor, expect, openQuery, rows, test } from "./fixtures";

const option = (page: Page, label: string) =>
  page.getByRole("option").filter({ has: page.locator(".cm-completionLabel").getByText(label, { exact: true }) });

/** Types, and takes a suggestion by keyboard. It returns the description. */
async function complete(page: Page, typed: string, label: string): Promise<string> {
  await page.keyboard.type(typed);
  await expect(option(page, label)).toBeVisible();
  await expect(page.locator(".cm-tooltip-autocomplete-disabled")).toHaveCount(0);
  await expect(async () => {
    await page.keyboard.press("ArrowDown");
    await expect(option(page, label)).toHaveAttribute("aria-selected", "true", { timeout: 50 });
  }).toPass({ intervals: [50], timeout: 10_000 });
  const description = (await page.locator(".cm-completionInfo").allTextContents()).join("");
  await page.keyboard.press("Tab");
  return description;
}

/** Typed over a selection, text would take on its style, which Chromium reports as against the policy. */
async function replace(page: Page, text: string): Promise<void> {
  await page.keyboard.press("ControlOrMeta+a");
  await page.keyboard.press("Backspace");
  await page.keyboard.insertText(text);
}

test.beforeEach(async ({ page, server }) => {
  await openQuery(page, server, { view: "table" });
  await editor(page).click();
});

test("it completes our functions, with their metrics and sketched labels", async ({ page }) => {
  expect(await complete(page, "unique_c", "unique_count")).toContain("Count the distinct values");
  await complete(page, "pagev", "pageviews");
  await page.keyboard.press("Tab");
  await page.keyboard.press("Tab");
  await complete(page, "us", "userId");
  await page.keyboard.press("End");
  await expect(editor(page)).toHaveText('unique_count(pageviews[1d], "userId")');
  await page.keyboard.press("Enter");
  await expect(rows(page)).toHaveText(["{}7"]);
});

test("it completes labels, values and the reserved matchers", async ({ page }) => {
  expect(await complete(page, "tempe", "temperature")).toBe(`Degrees ${markup}`);
  await complete(page, "{ro", "room");
  await complete(page, '="ce', "cellar");
  expect(await complete(page, '", __wh', "__where__")).toContain("Compare a label as a number");
  await expect(editor(page)).toHaveText('temperature{room="cellar", __where__=""}');
});

test("it quotes a name that needs it", async ({ page }) => {
  await complete(page, "onerror", markup);
  await page.keyboard.press("Enter");
  await expect(rows(page)).toHaveCount(2);
});

test("it marks what the server would refuse, and nothing else", async ({ page }) => {
  const marks = page.locator(".cm-lintRange-error");
  for (const valid of [
    'topk(3, unique_count(pageviews{__where__="1 <= n < 2"}[1h] offset 1d, "userId", "url")) / 2',
    'unique_intersection(a[1d], a[1d] offset 7d, "id") / unique_union(a{__bucket__="17"}[1d], b[1d], "id")',
    'unique_difference(a[1d], b[1d], "id")',
  ]) {
    await replace(page, 'up{a="üüü"} + unique_count(pageviews, "userId")');
    await expect(marks).toHaveText(["pageviews"]);
    const checked = page.waitForResponse("**/parse_query");
    await replace(page, valid);
    expect((await checked).status()).toBe(200);
    await expect(marks).toHaveCount(0);
  }
  const color = (word: string) =>
    editor(page)
      .getByText(word, { exact: true })
      .evaluate((node) => getComputedStyle(node).color);
  await replace(page, 'rate(a[1d]) + unique_intersection(a[1d], b[1d], "id") + unique_difference(a[1d], b[1d], "id")');
  expect(await color("unique_intersection")).toBe(await color("rate"));
  expect(await color("unique_difference")).toBe(await color("rate"));
});

test("it offers no function that the server refuses", async ({ page, server }) => {
  await page.keyboard.type("_over_time");
  await expect(option(page, "avg_over_time")).toBeVisible();
  for (const name of await page.locator(".cm-completionLabel").allTextContents()) {
    const answer = await fetch(`${server.url}/api/v1/parse_query?query=${name}(a[1h])`);
    expect(await answer.text()).not.toContain("not enabled");
  }
});
