import { readdirSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { config, fill, markup } from "./data";
import { button, card, expect, test } from "./fixtures";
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
  await expect(card(page, "Cluster")).toHaveCount(0);
});

test("it lists imports and refusals as text, without folded values", async ({ page, own }) => {
  await page.goto(`${(await own.start(config)).url}/#/storage`);
  await expect(card(page, "Recently refused")).toContainText("Nothing has been refused");
  own.run("import", "--metric", "orders", own.save("<b>orders.csv", "timestamp,shop\n2024-03-24T10:00:00Z,a\n"));
  const tooFarAhead = Date.now() + 7 * 86_400_000;
  const view = { metric: "pageviews", timestamp: tooFarAhead, value: 1, tags: { url: markup, userId: "sesame", eventId: "1" } };
  await own.post("/api/put", view, "400");
  await own.post("/api/put", view, "400");
  await button(page, "Refresh").click();
  await expect(card(page, "Imports").getByRole("row").last()).toContainText(/<b>orders.csv.*2024-03-24 11:0/);
  await expect(card(page, "Recently refused").getByRole("row").last()).toContainText(
    /2 samples in 2 writes.*ahead.*url="<img src=/,
  );
  await expect(page.locator("main")).not.toContainText("sesame");
  await own.post("/v1/write", { series: [{ samples: [{ timestamp: 1, value: 1 }] }] }, "400");
  await button(page, "Refresh").click();
  await expect(card(page, "Recently refused").getByRole("row").nth(1)).toContainText("gRPC or REST");
  await expect(page.locator("main img")).toHaveCount(0);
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

test("it shows a cluster's nodes, also while a shard has no owner", async ({ page, server }) => {
  const nodes = [
    { address: "10.0.0.1:9300", shards: [0], asked: true },
    { address: "10.0.0.2:9300", shards: [1], asked: false },
  ];
  let cluster = { nodes, unownedShards: [] as number[] };
  await page.route("**/v1/status", async (route) =>
    route.fulfill({ json: { ...(await (await route.fetch()).json()), cluster } }),
  );
  await page.route("**/v1/partitions", async (route) => {
    // The fixtures take a status of 503 for a fault of the page.
    if (cluster.unownedShards.length > 0) return route.fulfill({ status: 422, json: { error: "no node has them" } });
    const json = await (await route.fetch()).json();
    for (const partition of json.partitions) {
      partition.blocks = [0, 1].flatMap((shard) => partition.blocks.map((block: object) => ({ ...block, shard })));
    }
    return route.fulfill({ json });
  });
  await page.goto(`${server.url}/#/storage`);
  await expect(card(page, "Cluster").getByRole("cell")).toHaveText(["10.0.0.1:9300 this one", "0", "10.0.0.2:9300", "1"]);
  await expect(page.getByRole("list", { name: "Rollups" }).getByRole("listitem").first()).toHaveAttribute("title", /^\d+ blocks/);
  cluster = { nodes: nodes.slice(0, 1), unownedShards: [1] };
  await button(page, "Refresh").click();
  await expect(page.getByRole("alert")).toContainText(["No node has shard 1.", "no node has them"]);
});
