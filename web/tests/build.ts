import { execFileSync } from "node:child_process";
import { join } from "node:path";

export const binary = join(import.meta.dirname, "../node_modules/.cache/rollcall");

/** Builds the server, with the page as it is in api/web/static. */
export default function build(): void {
  execFileSync("go", ["build", "-o", binary, "./cmd/rollcall"], {
    cwd: join(import.meta.dirname, "../.."),
    env: { ...process.env, CGO_ENABLED: "0" },
    stdio: "inherit",
  });
}
