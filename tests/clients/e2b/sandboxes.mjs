import assert from 'node:assert/strict';
import { get } from 'node:http';
import { text } from 'node:stream/consumers';
import { isNewest, output, until } from './support.mjs';

const ids = (items) => items.map((item) => item.sandboxId ?? item.snapshotId);
const secondsLeft = async (sandbox) => ((await sandbox.getInfo()).endAt - Date.now()) / 1000;
// Each version, and in the older each kind of call, has its own class for a sandbox that has gone.
const dead = (sdk) => sdk.SandboxNotRunningError ?? /^(Timeout|SandboxNotFound)Error/;
const sleeper = { background: true, timeoutMs: 0 };

export async function createConnectAndKill(sdk) {
  const { Sandbox } = sdk;
  const metadata = { job: 'résumé 1' };
  const sandbox = await Sandbox.create({ metadata, envs: { WHO: 'wörld' }, timeoutMs: 900_000 });
  const info = await sandbox.getInfo();
  assert.deepEqual(
    [info.sandboxId, info.templateId, info.state, info.metadata, info.cpuCount, info.memoryMB],
    [sandbox.sandboxId, 'base', 'running', metadata, 1, 1024],
  );
  assert.deepEqual(info.lifecycle, { onTimeout: 'kill', autoResume: false });
  assert.ok(info.endAt - info.startedAt >= 900_000 && (await secondsLeft(sandbox)) <= 900);

  const again = await Sandbox.connect(sandbox.sandboxId, { timeoutMs: 1000 });
  assert.equal(await output(again, 'echo $WHO'), 'wörld\n');
  assert.ok((await secondsLeft(sandbox)) > 600, 'connecting never shortens its time');
  const waiting = await sandbox.commands.run('sleep 600', sleeper);
  assert.equal(await sandbox.isRunning(), true);

  assert.equal(await sandbox.kill(), true);
  assert.equal(await Sandbox.kill(sandbox.sandboxId), false);
  assert.equal(await sandbox.isRunning(), false);
  await assert.rejects(waiting.wait(), dead(sdk));
  await assert.rejects(sandbox.commands.run('true'), dead(sdk));
  await assert.rejects(sandbox.files.list('.'), dead(sdk));
  await assert.rejects(sandbox.files.read('a'), dead(sdk));
  await assert.rejects(sandbox.getInfo(), sdk.SandboxNotFoundError);
  await assert.rejects(sandbox.setTimeout(1000), sdk.SandboxNotFoundError);
  await assert.rejects(Sandbox.connect(sandbox.sandboxId), sdk.SandboxNotFoundError);
}

export async function listing({ Sandbox }) {
  const odd = { 'a b&c': 'x=y+z %41 日本' };
  const first = await Sandbox.create({ metadata: { team: 'red', ...odd } });
  const second = await Sandbox.create('code-interpreter-v1', { metadata: { team: 'red' } });
  const third = await Sandbox.create({ metadata: { team: 'blue' } });
  await third.pause();
  const list = async (options) => ids(await Sandbox.list(options).nextItems());

  assert.deepEqual(await list(), ids([third, second, first]));
  assert.deepEqual(await list({ order: 'asc' }), ids([first, second, third]));
  assert.deepEqual(await list({ query: { metadata: { team: 'red' } } }), ids([second, first]));
  assert.deepEqual(await list({ query: { metadata: { team: 'red', ...odd } } }), ids([first]));
  assert.deepEqual(await list({ query: { metadata: { team: 'r' } } }), []);
  assert.deepEqual(await list({ query: { state: ['paused'] } }), ids([third]));
  assert.equal((await list({ query: { state: ['running', 'paused'] } })).length, 3);
  assert.deepEqual(await list({ query: { template: 'code-interpreter-v1' } }), ids([second]));
  const startedAfter = (await second.getInfo()).startedAt;
  assert.deepEqual(await list({ query: { startedAfter } }), ids([third, second]));

  const pages = [];
  for (const pager = Sandbox.list({ limit: 2 }); pager.hasNext; ) {
    pages.push(ids(await pager.nextItems()));
  }
  assert.deepEqual(pages, [ids([third, second]), ids([first])]);
}

export async function timeouts(sdk) {
  const killed = await sdk.Sandbox.create();
  await killed.setTimeout(3_600_000);
  assert.ok((await secondsLeft(killed)) > 3000);
  await assert.rejects(killed.setTimeout(90_000_000), /timeout must be .* 86400/);
  await killed.setTimeout(0);
  await until(async () => !(await killed.isRunning()));
  await assert.rejects(killed.getInfo(), sdk.SandboxNotFoundError);

  const paused = await sdk.Sandbox.create({ lifecycle: { onTimeout: 'pause', autoResume: true } });
  const { pid } = await paused.commands.run('sleep 600', sleeper);
  const program = () => output(paused, `cat /proc/${pid}/comm`);
  await until(async () => (await program()) === 'sleep\n'); // a login shell starts it
  await paused.setTimeout(0);
  await until(async () => (await paused.getInfo()).state === 'paused');
  assert.equal(await paused.isRunning(), false);
  assert.equal(await program(), 'sleep\n');
  assert.equal((await paused.getInfo()).state, 'running');
  assert.ok((await secondsLeft(paused)) > 100);
}

export async function pausing(sdk) {
  const sandbox = await sdk.Sandbox.create();
  await sandbox.files.write('kept', 'yes');
  const { pid } = await sandbox.commands.run('sleep 600', sleeper);
  const pids = async () => (await sandbox.commands.list()).map((process) => process.pid);

  assert.equal(await sandbox.pause(), true);
  assert.equal(await sandbox.pause(), false);
  await assert.rejects(sandbox.commands.run('true'), dead(sdk));
  await sandbox.connect();
  assert.deepEqual(await pids(), [pid]);

  await sandbox.pause({ keepMemory: false });
  await sandbox.connect();
  await until(async () => (await pids()).length === 0);
  assert.equal(await sandbox.files.read('kept'), 'yes');

  await sandbox.commands.run('sleep 600', sleeper);
  await sandbox.pause();
  await sandbox.connect({ onResume: 'reboot' });
  await until(async () => (await pids()).length === 0);
}

export async function metrics({ Sandbox }) {
  const sandbox = await Sandbox.create();
  await sandbox.getMetrics();
  await sandbox.commands.run('head -c 8M /dev/zero > big; sync; sha256sum big');
  const samples = await until(async () => {
    const all = await sandbox.getMetrics();
    return all.at(-1).diskUsed >= 8 << 20 && all.some((one) => one.cpuUsedPct > 0) && all;
  });
  const last = samples.at(-1);
  assert.deepEqual([last.cpuCount, last.memTotal, last.diskTotal], [1, 2 ** 30, 2 ** 32]);
  assert.ok(last.memUsed + last.memCache > 0 && samples[0].timestamp < last.timestamp);
  assert.deepEqual(await sandbox.getMetrics({ end: new Date(Date.now() - 3_600_000) }), []);
  assert.deepEqual(await sandbox.getMetrics({ start: new Date(Date.now() + 3_600_000) }), []);
}

export async function snapshots({ Sandbox }) {
  const source = await Sandbox.create();
  await source.files.write('state', 'one');
  const first = await source.createSnapshot();
  await source.files.write('state', 'two');
  const second = await source.createSnapshot({ name: 'ready' });
  assert.deepEqual(second.names, ['ready']);
  const pager = source.listSnapshots({ limit: 1 });
  assert.deepEqual(ids(await pager.nextItems()), ids([second]));
  assert.deepEqual(ids(await pager.nextItems()), ids([first]));
  assert.equal(pager.hasNext, false);
  await source.kill();

  const early = await Sandbox.create(first.snapshotId);
  const named = await Sandbox.create('ready');
  assert.deepEqual(await early.listSnapshots().nextItems(), []);
  assert.deepEqual(await Sandbox.listSnapshots({ name: 'ready' }).nextItems(), [second]);
  assert.equal(await Sandbox.deleteSnapshot(first.snapshotId), true);
  assert.equal(await Sandbox.deleteSnapshot(first.snapshotId), false);
  assert.deepEqual([await early.files.read('state'), await named.files.read('state')], ['one', 'two']);
  await assert.rejects(Sandbox.create(first.snapshotId), /404.*configuration or a snapshot/);
}

export async function forks({ Sandbox }) {
  const parent = await Sandbox.create({ envs: { KIN: 'yes' }, metadata: { a: 'b' } });
  await parent.files.write('state', 'shared');
  const [one, other] = await parent.fork({ count: 2 });
  await one.files.write('state', 'own');
  await parent.kill();
  assert.equal(await output(one, 'cat state; echo " $KIN"'), 'own yes\n');
  assert.equal(await other.files.read('state'), 'shared');
  assert.deepEqual((await other.getInfo()).metadata, { a: 'b' });
}

export async function refusals(sdk) {
  const { Sandbox } = sdk;
  await assert.rejects(Sandbox.create({ apiKey: `e2b_${'0'.repeat(64)}` }), sdk.AuthenticationError);
  await assert.rejects(Sandbox.create({ envs: { 'a b': 'c' } }), /not a variable's name/);
  await assert.rejects(Sandbox.create({ network: { denyOut: ['a.test'] } }), /address or a range/);
  for (const attempt of [
    () => Sandbox.create({ volumeMounts: { '/data': 'volume' } }),
    () => Sandbox.create('base', { mcp: { search: {} } }),
    () => Sandbox.create({ network: { maskRequestHost: 'a.test' } }),
    () => Sandbox.create({ network: { rules: { 'a.test': [{}] } } }),
    () => sdk.Volume.create('data'),
    () => sdk.Volume.list(),
    () => sdk.Template.build(sdk.Template().fromBaseImage(), 'mine'),
    () => sdk.Secret.list().nextItems(),
  ]) {
    await assert.rejects(attempt, /not supported by Alcove/, String(attempt));
  }
  assert.equal(await sdk.Template.exists('base'), true);
  assert.equal(await sdk.Template.exists('mine'), false);
  assert.deepEqual(await Sandbox.list().nextItems(), []);
  if (!isNewest(sdk)) return;

  const once = await Sandbox.create({ idempotencyKey: 'k' });
  assert.equal((await Sandbox.create({ idempotencyKey: 'k' })).sandboxId, once.sandboxId);
  await assert.rejects(Sandbox.create({ idempotencyKey: 'k', timeoutMs: 5000 }), /422/);
  await assert.rejects(once.createSnapshot({ mode: 'full' }), /not supported by Alcove/);
}

// Names under .localhost are the loopback address, which not every resolver knows.
const visit = (host, headers = {}) =>
  new Promise((resolve, reject) => {
    get(`${process.env.E2B_SANDBOX_URL}/page`, { headers: { host, ...headers } }, async (reply) =>
      resolve([reply.statusCode, await text(reply)]),
    ).on('error', reject);
  });

export async function ports({ Sandbox }) {
  const serve = async (options) => {
    const sandbox = await Sandbox.create(options);
    await sandbox.files.write('page', sandbox.sandboxId);
    const server = await sandbox.commands.run('python3 -um http.server -b 127.0.0.1 8000', sleeper);
    await until(() => server.stdout.includes('Serving'));
    await server.disconnect();
    return sandbox;
  };
  const open = await serve({ lifecycle: { onTimeout: 'pause', autoResume: true } });
  const { port } = new URL(process.env.E2B_API_URL);
  assert.equal(open.getHost(8000), `8000-${open.sandboxId}.localhost:${port}`);
  assert.deepEqual(await visit(open.getHost(8000)), [200, open.sandboxId]);
  assert.equal((await visit(open.getHost(8001)))[0], 502);
  await open.pause();
  assert.deepEqual(await visit(open.getHost(8000)), [200, open.sandboxId]);
  assert.equal((await open.getInfo()).state, 'running');

  const closed = await serve({ network: { allowPublicTraffic: false } });
  const as = ({ trafficAccessToken }) =>
    visit(closed.getHost(8000), { 'e2b-traffic-access-token': trafficAccessToken });
  assert.equal((await visit(closed.getHost(8000)))[0], 403);
  assert.equal((await as(open))[0], 403);
  assert.deepEqual(await as(closed), [200, closed.sandboxId]);
  await closed.pause();
  assert.equal((await as(closed))[0], 404);
  await open.kill();
  assert.equal((await visit(open.getHost(8000)))[0], 404);
}
