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
const { ElicitRequestSchema } = load("@modelcontextprotocol/sdk/types.js");

const url = "http://localhost:4873";
const registry = createServer((request, response) => {
  const version = { name: "greeting", version: "1.0.0", dist: { tarball: url + "/greeting.tgz" } };
  if (request.url === "/greeting.tgz") response.end(readFileSync(tarball));
  else if (request.url === "/greeting") response.end(JSON.stringify({ name: "greeting", "dist-tags": { latest: "1.0.0" }, versions: { "1.0.0": version } }));
  else response.writeHead(404).end();
});
await new Promise((listening) => registry.listen(4873, "127.0.0.1", listening));

const client = new Client({ name: "agent", version: "1" }, { capabilities: { elicitation: {} } });
client.setRequestHandler(ElicitRequestSchema, () => ({ action: "accept", content: { "more.example.com": true } }));
await client.connect(new StdioClientTransport({ command, args, env: process.env }));
assert.deepEqual((await client.listTools()).tools.map((tool) => tool.name).sort(), ["list", "poll", "read_file", "read_output", "run", "stop", "write_file"]);

async function call(name, args) {
  const result = await client.callTool({ name, arguments: args }, undefined, { timeout: 110_000 });
  assert(!result.isError, result.content[0].text);
  for (const note of result.structuredContent.notes) assert(result.content[0].text.includes(note));
  return { ...result.structuredContent, text: result.content[0].text };
}

async function succeed(command) {
  const result = await call("run", { command, wait_s: 100 });
  assert.equal(result.exit_code, 0, result.text);
  return result;
}

await succeed(`echo {} >package.json && npm install --no-audit --no-fund --no-update-notifier --registry ${url} greeting`);
console.log("installed");

const serve = `require("http").createServer((_, r) => r.end(require("greeting"))).listen(5173, () => console.log("up"));\n`;
await call("write_file", { path: "server.js", content: `process.title = "draft";\n${serve}` });
await call("write_file", { path: "server.js", content: `process.title = "dev-server";`, start_line: 1, line_count: 1 });
assert.equal((await call("read_file", { path: "server.js", start_line: 2 })).content, serve);
assert((await client.callTool({ name: "read_file", arguments: { path: "/bin/sh" } })).isError);
const { output_id } = await succeed("node server.js &");
while ((await call("read_output", { id: output_id })).output !== "up\n");
assert.equal((await succeed(`node -e 'fetch("http://localhost:5173").then((r) => r.text()).then(console.log)'`)).output, "hello\n");
assert.deepEqual((await call("list", {})).processes.map((p) => p.ports), [[5173]]);
console.log("served");

const refused = await call("run", { command: `node -e 'fetch("http://other.example.com")'`, wait_s: 100 });
assert.match(refused.notes.join(" "), /The sandbox refused to connect to other\.example\.com.*--allow-host/);
assert.match(refused.notes.at(-1), /did not allow other\.example\.com/);
const allowed = await call("run", { command: `node -e 'fetch("http://more.example.com")'`, wait_s: 100 });
assert.match(allowed.notes.at(-1), /has now allowed more\.example\.com/);
console.log("refused");

const asking = await call("run", { command: `read -p 'message? ' message && echo "$message" >/tmp/message`, tty: true, wait_s: 100 });
assert.deepEqual([asking.output, asking.waiting_for_input], ["message? ", true]);
await assert.rejects(client.callTool({ name: "poll", arguments: { id: asking.id, wait_s: 100 } }, undefined, { timeout: 100 }), /timed out/);
assert.equal((await call("poll", { id: asking.id, input: "Serve a greeting\n", wait_s: 100 })).exit_code, 0);

const cut = await call("run", { command: "seq 1000", max_output_bytes: 8, wait_s: 100 });
assert.equal((await call("read_output", { id: cut.output_id, offset: 4, max_output_bytes: 4 })).output, "3\n4\n");
assert.equal((await call("run", { command: "sleep 100", timeout_s: 0.2 })).reason, "timeout");

await succeed("git add server.js package.json && git commit -q -F /tmp/message");
console.log("committed");

await once(process.stdin.resume(), "end");
await client.close();
registry.close();
registry.closeAllConnections();
