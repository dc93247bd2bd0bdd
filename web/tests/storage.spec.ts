import { readdirSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { config, fill } from "./data";
import { card, expect, test } from "./fixtures";
import type { Server } from "./server";

const files = (server: Server, suffix: string) =>
  readdirSync(join(server.folder, "data"))
    .filter((name) => name.endsWith(suffix))
    .map((name) => join(server.folder, "data", name));

test("it shows the partitions with the sizes of their files, and the rules", async ({ page, server }) => {
  await page.goto(`${server.url}/#/storage`);
  const size = (suffix: string) => {
    const bytes = files(server, suffix).reduce((total, file) => total + statSync(file).size, 0);
    return bytes < 1024 ? `${bytes} B` : `${(bytes / 1024).toFixed(1)} KiB`;
  };
  await expect(page.locator(".figures")).toContainText(`Raw samples${size(".raw")}`);
  await expect(page.locator(".figures")).toContainText(`Rollups and index${size(".roll")}`);
  await expect(page.getByRole("list", { name: "Rollups" }).getByRole("listitem")).toHaveCount(files(server, ".roll").length);
  await expect(card(page, "Rules").getByRole("cell")).toHaveText([
    "pageviews",
    "event",
    "userId",
    "referrer",
    "rows of 1m, once per eventId",
  ]);
  await expect(card(page, "Damage set aside")).toHaveCount(0);
});

test("it reports damage", async ({ page, own }) => {
  await fill(await own.start(config));
  await own.stop();
  for (const file of files(own, ".raw")) writeFileSync(file, readFileSync(file).subarray(0, 10));
  await page.goto(`${(await own.start(config)).url}/#/storage`);
  await expect(card(page, "Damage set aside").getByRole("alert").first()).toContainText(
    /from 2024-03-2.*could not be saved.*\.raw/,
  );
  await expect(page.getByRole("list", { name: "Lost" })).toBeVisible();
});
