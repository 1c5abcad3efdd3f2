// An agent's whole task, through the official TypeScript client.
// Arguments: the directory that has that client installed, a package's tarball, and the server's command.
// It prints a line after each step, and disconnects when its input ends.
import assert from "node:assert/strict";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { createServer } from "node:http";
import { createRequire } from "node:module";

const [modules, tarball, command, ...args] = process.argv.slice(2);
const load = createRequire(modules + "/");
const { Client } = load("@modelcontextprotocol/sdk/client/index.js");
const { StdioClientTransport } = load("@modelcontextprotocol/sdk/client/stdio.js");

const url = "http://localhost:4873";
const registry = createServer((request, response) => {
  const version = { name: "greeting", version: "1.0.0", dist: { tarball: url + "/greeting.tgz" } };
  if (request.url === "/greeting.tgz") response.end(readFileSync(tarball));
  else if (request.url === "/greeting") response.end(JSON.stringify({ name: "greeting", "dist-tags": { latest: "1.0.0" }, versions: { "1.0.0": version } }));
  else response.writeHead(404).end();
});
await new Promise((listening) => registry.listen(4873, "127.0.0.1", listening));

const client = new Client({ name: "agent", version: "1" });
await client.connect(new StdioClientTransport({ command, args, env: process.env }));
assert.deepEqual((await client.listTools()).tools.map((tool) => tool.name).sort(), ["list", "poll", "run", "stop"]);

async function call(name, args) {
  const result = await client.callTool({ name, arguments: args }, undefined, { timeout: 110_000 });
  assert(!result.isError, result.content[0].text);
  return { ...result.structuredContent, text: result.content[0].text };
}

async function succeed(command) {
  const result = await call("run", { command, wait_s: 100 });
  assert.equal(result.exit_code, 0, result.text);
  return result;
}

await succeed(`echo {} >package.json && npm install --no-audit --no-fund --no-update-notifier --registry ${url} greeting`);
console.log("installed");

await succeed(`echo 'process.title = "dev-server"; require("http").createServer((_, r) => r.end(require("greeting"))).listen(5173, () => console.log("up"))' >server.js`);
await succeed(`mkfifo /tmp/up; node server.js >/tmp/up & read _ </tmp/up`);
assert.equal((await succeed(`node -e 'fetch("http://localhost:5173").then((r) => r.text()).then(console.log)'`)).output, "hello\n");
assert.deepEqual((await call("list", {})).processes.map((p) => p.ports), [[5173]]);
console.log("served");

const refused = await call("run", { command: `node -e 'fetch("http://other.example.com")'`, wait_s: 100 });
assert.match(refused.text, /The sandbox refused to connect to other\.example\.com.*--allow-host/);
console.log("refused");

const asking = await call("run", { command: `read -p 'message? ' message && echo "$message" >/tmp/message`, tty: true, wait_s: 0 });
for (let { output } = asking; !output.includes("message? "); ) output += (await call("poll", { id: asking.id, wait_s: 0.1 })).output;
assert.equal((await call("poll", { id: asking.id, input: "Serve a greeting\n", wait_s: 100 })).exit_code, 0);

assert.equal((await call("run", { command: "sleep 100", timeout_s: 0.2 })).reason, "timeout");

await succeed("git add server.js package.json && git commit -q -F /tmp/message");
console.log("committed");

await once(process.stdin.resume(), "end");
await client.close();
registry.close();
registry.closeAllConnections();
