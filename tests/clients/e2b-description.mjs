// Checks requests, given on standard input, against what the package e2b carries: the types that are
// generated from E2B's OpenAPI documents, and the Protobuf descriptor of its process service.
import { readFileSync, writeFileSync } from 'node:fs';
import { createFileRegistry, fromBinary, fromJson } from '@bufbuild/protobuf';
import { FileDescriptorProtoSchema } from '@bufbuild/protobuf/wkt';
import ts from 'typescript';

const dist = new URL('node_modules/e2b/dist/', import.meta.url);
const types = readFileSync(new URL('index.d.ts', dist), 'utf8');
const [, encoded] = /file_process_process = .*?fileDesc\("([^"]+)"/.exec(
  readFileSync(new URL('index.mjs', dist), 'utf8'),
) ?? ['', ''];
const descriptor = fromBinary(FileDescriptorProtoSchema, Buffer.from(encoded, 'base64'));
const service = createFileRegistry(descriptor, () => undefined).getService('process.Process');
const routes = [...types.matchAll(/^ {2}"(\/[^"]*)": \{/gm)].map(([, route]) => route);

/** @typedef {{method: string, path: string, query: Record<string, string>, body: any}} Request */

/** @param {Request} request */
function checkProcessCall({ path, body }) {
  const method = service?.methods.find(({ name }) => path === `/process.Process/${name}`);
  try {
    return method ? fromJson(method.input, body) && [] : [`${path} is no method`];
  } catch (error) {
    return [`${path}: ${error}`];
  }
}

/** A line that compiles only if the request fits. @param {Request} request */
function asTypeScript({ method, path, query, body }) {
  const route = routes.find((it) => new RegExp(`^${it.replace(/\{\w+\}/g, '[^/]+')}$`).test(path));
  const call = `${path === '/files' ? 'paths$1' : 'paths'}["${route ?? path}"]["${method}"]`;
  const media = path === '/files' ? 'multipart/form-data' : 'application/json';
  const typed = Object.entries(query).map(([name, text]) => [
    name,
    name === 'state' ? text.split(',') : /^\d+$/.test(text) ? Number(text) : text,
  ]);
  const bodyType = `NonNullable<${call}["requestBody"]>["content"]["${media}"]`;
  const queryText = typed.length ? JSON.stringify(Object.fromEntries(typed)) : 'undefined';
  return [
    `const exists: ${call}["responses"] | 0 = 0;`,
    `const query: ${call}["parameters"]["query"] = ${queryText};`,
    body
      ? `const body: ${bodyType} = ${JSON.stringify(body)};`
      : `const body: ${call}["requestBody"] = undefined;`,
  ].join(' ');
}

/** @param {Request[]} requests */
function checkRest(requests) {
  const lines = [...new Set(requests.map(asTypeScript))].map((line) => `{ ${line} }`);
  const described = [...types.matchAll(/^interface (paths|components)(\$\d)? \{$.*?^\}$/gms)];
  writeFileSync('/tmp/requests.ts', [...lines, ...described.map(([text]) => text)].join('\n'));
  const program = ts.createProgram(['/tmp/requests.ts'], { strict: true, lib: ['lib.es5.d.ts'] });
  const byLine = new Map();
  for (const { file, start, messageText } of ts.getPreEmitDiagnostics(program)) {
    const line = file?.getLineAndCharacterOfPosition(start ?? 0).line ?? 0;
    byLine.set(line, `${lines[line]}: ${ts.flattenDiagnosticMessageText(messageText, ' ')}`);
  }
  return [...byLine.values()];
}

/** @type {Request[]} */
const requests = JSON.parse(readFileSync(0, 'utf8'));
/** @param {Request} request */
const isProcessCall = ({ path }) => path.startsWith('/process.Process/');
console.log(
  JSON.stringify([
    ...requests.filter(isProcessCall).flatMap(checkProcessCall),
    ...checkRest(requests.filter((it) => !isProcessCall(it))),
  ]),
);
