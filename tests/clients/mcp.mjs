// Makes the calls on standard input with an official MCP client, and prints their outcomes.
import { readFileSync } from 'node:fs';

const { library, url, headers, calls } = JSON.parse(readFileSync(0, 'utf8'));
const old = library === 'sdk';
const { Client, StreamableHTTPClientTransport } = old
  ? {
      ...(await import('@modelcontextprotocol/sdk/client/index.js')),
      ...(await import('@modelcontextprotocol/sdk/client/streamableHttp.js')),
    }
  : await import('@modelcontextprotocol/client');

const options = library === 'client' ? { versionNegotiation: { mode: 'auto' } } : {};
const client = new Client({ name: 'test', version: '1' }, options);
const transport = new StreamableHTTPClientTransport(new URL(url), { requestInit: { headers } });
const outcomes = [];
const progress = [];
const onprogress = ({ message }) => progress.push(message);

await client.connect(transport);
for (const [method, parameters] of calls) {
  const rest = old && method === 'callTool' ? [undefined, { onprogress }] : [{ onprogress }];
  outcomes.push(
    await client[method](parameters, ...rest).catch(({ code, message }) => ({ code, message })),
  );
}
const facts = { revision: transport.protocolVersion, instructions: client.getInstructions() };
console.log(JSON.stringify({ ...facts, outcomes, progress }));
await client.close();
