import { awkward } from "./data";
import { button, card, clipboard, expect, test } from "./fixtures";

test("it ranks metrics and labels, and writes the rule that folds the worst", async ({ page, server }) => {
  await page.goto(server.url);
  await page.getByRole("link", { name: "Cardinality" }).click();
  await expect(card(page, "Metrics with the most series").getByRole("link").first()).toHaveText("requests_total1,200");
  await expect(card(page, "Labels with the most values").getByRole("link").first()).toHaveText("user_id1,200");
  await button(page, "Copy rule").click();
  const rule = await clipboard(page);
  expect(rule).toBe("rollups:\n  - match: requests_total\n    kind: counter\n    unique: [user_id]\n");
  expect(server.run("check-config", server.save("copied.yml", rule))).toContain("1200 series now, 3 after");
  await button(page, "Try it on the stored series").click();
  await expect(page.getByRole("status")).toHaveText("1,200 series would be 3");
});

test("a label leads to rules for the metrics that have it", async ({ page, server }) => {
  await page.goto(`${server.url}/#/cardinality`);
  await card(page, "Labels with the most values").getByRole("link", { name: "room" }).click();
  await expect(page.locator("pre")).toContainText("room");
  await button(page, "Drop them").click();
  await expect(page.locator("pre")).toHaveText("rollups: - match: temperature kind: event drop: [room]");
  await page.goBack();
  await expect(page.locator("pre")).toContainText("requests_total");
});

test("the rule is right whatever the names", async ({ page, server }) => {
  for (const [metric, label] of awkward) {
    await page.goto(`${server.url}/#/cardinality?${new URLSearchParams({ metric, label })}`);
    await page.reload();
    await button(page, "Copy rule").click();
    expect(server.run("check-config", server.save("copied.yml", await clipboard(page)))).toContain("2 series now, 1 after");
    await expect(page.locator("main img, main script")).toHaveCount(0);
  }
});

test("it offers no rule that would refuse samples or never apply", async ({ page, server }) => {
  for (const [search, reason] of [
    ["metric=latency&label=zone", "has native histograms"],
    ["metric=pageviews", "has a rule already"],
  ] as const) {
    await page.goto(`${server.url}/#/cardinality?${search}`);
    await expect(page.getByRole("note")).toContainText(reason);
    await expect(button(page, "Copy rule")).toHaveCount(0);
  }
});
