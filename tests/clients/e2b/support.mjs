import assert from 'node:assert/strict';
import { setTimeout } from 'node:timers/promises';

const PATIENCE_MS = 1000 * Number(process.env.PATIENCE_S);
const known = new Map();

export async function until(condition) {
  for (const deadline = Date.now() + PATIENCE_MS; ; await setTimeout(20)) {
    const found = await condition();
    if (found) return found;
    assert.ok(Date.now() < deadline, `gave up waiting for ${condition}`);
  }
}

export const output = async (sandbox, command, options) =>
  (await sandbox.commands.run(command, options)).stdout;

// What `seq` prints.
export const numbers = (count) => Array.from({ length: count }, (_, n) => `${n + 1}\n`).join('');

export const isNewest = (sdk) => 'SandboxNotRunningError' in sdk;

// One call, such as `commands.run`, on a sandbox or else on the class. For tests that are in Python.
export async function call(sdk, { id, path, args }) {
  try {
    const names = path.split('.');
    const owner = names.slice(0, -1).reduce((at, name) => at[name], known.get(id) ?? sdk.Sandbox);
    const value = await owner[names.at(-1)](...args);
    if (!(value instanceof sdk.Sandbox)) return { value };
    known.set(value.sandboxId, value);
    return { value: value.sandboxId };
  } catch (error) {
    return { error: error.name, message: error.message, stdout: error.stdout };
  }
}

// What a client other than these SDKs would send.
export function tokens(sdk, { id }) {
  const { envdAccessToken, trafficAccessToken } = known.get(id);
  return { access: envdAccessToken, traffic: trafficAccessToken };
}
