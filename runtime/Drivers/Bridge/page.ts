// The bridge's end in a browser: takes requests from browser.ts, and posts back the replies.

import { backends } from "../../Web/src/platform.js";
import { refuse, Server } from "./server.js";
import type { Send } from "./server.js";

// The driver waits for each reply, so no two are ever on their way at once.
const send: Send = (header, payload) => {
  const body = new Uint8Array(header.length + payload.length);
  body.set(header);
  body.set(payload, header.length);
  void fetch("reply", { method: "POST", body });
};

async function serve(server: Server): Promise<never> {
  for (let rest = new Uint8Array(); ;) {
    const more = new Uint8Array(await (await fetch("requests")).arrayBuffer());
    const data = new Uint8Array(rest.length + more.length);
    data.set(rest);
    data.set(more, rest.length);
    rest = data.subarray(server.receive(data));
  }
}

try {
  const query = new URLSearchParams(location.search);
  const device = query.get("device") as keyof typeof backends;
  const options = {
    threads: Number(query.get("threads")),
    matrices: query.get("matrices") === "true",
  };
  void serve(new Server(await backends[device](options), send));
} catch (error) {
  refuse(send, error);
}
