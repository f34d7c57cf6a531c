// Puts a bridge device in headless Chromium, and passes the driver's bytes to and from its page.

import { spawn } from "node:child_process";
import { randomUUID } from "node:crypto";
import { readFileSync } from "node:fs";
import { createServer } from "node:http";
import type { IncomingMessage, ServerResponse } from "node:http";
import type { AddressInfo } from "node:net";
import type { Writable } from "node:stream";

import { mayHaveGPU } from "../../Web/src/node-platform.js";

const startMilliseconds = 120_000;

// The host may be killed outright. Chromium then sees its debugging pipe close and exits, and this
// shell is still there to remove its profile. Chromium would wait for ever for a driver that is
// stuck, so it gets only a few seconds from when the shell's input closes.
const launcher = `profile=$(mktemp -d) || exit
"$@" --user-data-dir="$profile" & browser=$!
exec 3<&0 4>&-
{ read -r _ <&3; sleep 3; kill -KILL $browser; } >/dev/null 2>&1 & watchdog=$!
wait $browser; status=$?; kill $watchdog 2>/dev/null; rm -rf "$profile"; exit $status`;

function chromiumFlags(): string[] {
  return [
    ..."--headless --remote-debugging-pipe --no-first-run --no-proxy-server".split(" "),
    ..."--disable-background-networking --disable-component-update --disable-extensions".split(" "),
    ..."--enable-unsafe-webgpu --enable-webgpu-developer-features".split(" "),
    ...(mayHaveGPU()
      ? ["--use-angle=vulkan", "--enable-features=Vulkan"]
      : [
          "--use-webgpu-adapter=swiftshader",
          "--use-angle=swiftshader",
          "--enable-unsafe-swiftshader",
        ]),
    // Chromium does not start as root otherwise.
    ...(process.getuid?.() === 0 ? ["--no-sandbox"] : []),
  ];
}

/** The driver reports these last words. */
function die(reason: string): never {
  console.error(reason);
  process.exit(1);
}

export class BrowserRelay {
  /** Known only to the page, so that no other one can talk to the driver. */
  private readonly folder = `/${randomUUID()}/`;
  private readonly script = readFileSync(new URL("page.js", import.meta.url));
  private readonly isolated: boolean;
  private readonly driver: Writable;
  private readonly startTimer = setTimeout(die, startMilliseconds, "the browser did not start");
  private readonly pending: Buffer[] = [];
  private waitingPage: ServerResponse | undefined;

  constructor(browser: string, query: Record<string, string>, isolated: boolean, driver: Writable) {
    this.isolated = isolated;
    this.driver = driver;
    const server = createServer(this.answer.bind(this)).listen(0, "127.0.0.1", () => {
      const { port } = server.address() as AddressInfo;
      const url = `http://127.0.0.1:${port}${this.folder}?${new URLSearchParams(query).toString()}`;
      spawn("sh", ["-c", launcher, "sh", browser, ...chromiumFlags(), url], {
        stdio: ["pipe", "inherit", "inherit", "pipe", "pipe"],
      }).on("exit", (status) => die(`'${browser}' exited with status ${status ?? "unknown"}`));
    });
  }

  receive(data: Uint8Array): number {
    this.pending.push(Buffer.from(data));
    this.forward();
    return data.length;
  }

  private forward(): void {
    if (!this.waitingPage || !this.pending.length) return;
    this.waitingPage.end(Buffer.concat(this.pending.splice(0)));
    this.waitingPage = undefined;
  }

  private answer(request: IncomingMessage, response: ServerResponse): void {
    response.setHeader("Cache-Control", "no-store");
    if (this.isolated) {
      response.setHeader("Cross-Origin-Opener-Policy", "same-origin");
      response.setHeader("Cross-Origin-Embedder-Policy", "require-corp");
    }
    switch (request.url?.split("?")[0]) {
      case this.folder:
        response.setHeader("Content-Type", "text/html");
        response.end('<!doctype html><script type="module" src="page.js"></script>');
        break;
      case `${this.folder}page.js`:
        response.setHeader("Content-Type", "text/javascript").end(this.script);
        break;
      case `${this.folder}requests`:
        this.waitingPage = response.on("close", () => {
          if (!response.writableEnded) die("the browser's page crashed");
        });
        this.forward();
        break;
      case `${this.folder}reply`:
        clearTimeout(this.startTimer);
        request.on("end", () => response.end()).pipe(this.driver, { end: false });
        break;
      default:
        response.writeHead(404).end();
    }
  }
}
