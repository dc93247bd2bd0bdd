import { type ChildProcess, execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { binary } from "./build";

/** The real binary, on a free port and in a folder of its own. */
export class Server {
  readonly folder = mkdtempSync(join(tmpdir(), "rollcall-web-"));
  url = "";
  private process?: ChildProcess;

  async start(config = "", ...flags: string[]): Promise<this> {
    const args = ["--config", this.save("rollcall.yml", config), "--data", join(this.folder, "data"), ...flags];
    const child = spawn(binary, ["serve", "--listen=127.0.0.1:0", "--opentsdb-listen=", ...args], {
      stdio: ["ignore", "ignore", "pipe"],
    });
    this.process = child;
    this.url = await new Promise((resolve, reject) => {
      let log = "";
      child.stderr.on("data", (text) => {
        log += text;
        const address = /msg=ready .* listen=(\S+) /.exec(log)?.[1];
        if (address) resolve(`http://${address}`);
      });
      child.on("exit", () => reject(new Error(`the server ended:\n${log}`)));
    });
    return this;
  }

  async stop(): Promise<void> {
    if (this.process?.kill()) await once(this.process, "exit");
  }

  async remove(): Promise<void> {
    await this.stop();
    rmSync(this.folder, { recursive: true });
  }

  save(name: string, text: string): string {
    const path = join(this.folder, name);
    writeFileSync(path, text);
    return path;
  }

  /** Runs a client command against this server, and throws if it fails. */
  run(...args: string[]): string {
    return execFileSync(binary, [...args, "--url", this.url], { encoding: "utf8", stdio: "pipe" });
  }

  /** Throws unless the status begins as wanted. */
  async post(path: string, body?: object, want = "2"): Promise<void> {
    const headers = { "Content-Type": "application/json" };
    const response = await fetch(this.url + path, { method: "POST", headers, body: JSON.stringify(body) });
    const text = await response.text();
    if (!String(response.status).startsWith(want)) throw new Error(`${path}: ${response.status} ${text}`);
  }
}
