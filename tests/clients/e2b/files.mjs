import assert from 'node:assert/strict';
import { randomBytes } from 'node:crypto';
import { output, until } from './support.mjs';

const names = (entries) => entries.map((entry) => entry.path.replace('/home/user/', ''));

export async function readingAndWriting(sdk) {
  const sandbox = await sdk.Sandbox.create();
  const { files } = sandbox;
  const name = 'Отчёт 日本 a+b&c%41 "q".TXT';
  const text = '\ufeffone\r\n--two\r\n\r\n';
  assert.deepEqual(await files.write(`new/${name}`, text), {
    name,
    type: 'file',
    path: `/home/user/new/${name}`,
    metadata: undefined,
  });
  assert.deepEqual(Buffer.from(await files.read(`new/${name}`, { format: 'bytes' })), Buffer.from(text));
  assert.equal(await output(sandbox, 'stat -c %U new new/*'), 'user\nuser\n');

  const noise = randomBytes(3_000_001);
  for (const [data, options] of [
    [new Blob([noise]), {}],
    [new Blob([noise]), { useOctetStream: true }],
    [new Blob([noise]), { gzip: true }],
    [new Blob([noise]).stream(), {}],
  ]) {
    await files.write('noise', 'shorter');
    assert.equal(await files.read('noise'), 'shorter');
    await files.write('noise', data, options);
    const stream = await files.read('noise', { format: 'stream', gzip: true });
    assert.ok(noise.equals(Buffer.from(await new Response(stream).arrayBuffer())));
  }
  await files.write('zeros', '0'.repeat(1 << 20), { gzip: true });
  assert.equal((await files.read('zeros', { format: 'blob' })).size, 1 << 20);

  const several = { 'a/empty': '', 'a/é b': 'x', 'a/c': 'y'.repeat(200_000), 'a/last': '' };
  const written = await files.write(Object.entries(several).map(([path, data]) => ({ path, data })));
  assert.deepEqual(names(written), Object.keys(several));
  for (const [path, data] of Object.entries(several)) assert.equal(await files.read(path), data);

  await files.write('mine', 'r', { user: 'root' });
  assert.equal((await files.getInfo('/root/mine')).owner, 'root');
  await assert.rejects(files.read('none'), sdk.FileNotFoundError);
  await assert.rejects(files.read('a'), sdk.InvalidArgumentError);
  await assert.rejects(files.write('a', 'x'), sdk.InvalidArgumentError);
  await assert.rejects(files.read('noise', { user: 'nobody-here' }), sdk.AuthenticationError);
  await sandbox.commands.run('mkfifo pipe');
  for (const path of ['pipe', '/dev/zero', '/proc/self/environ']) {
    await assert.rejects(files.read(path), /not an ordinary file/);
  }
  await assert.rejects(files.rename('/proc/self/environ', 'moved'), /not permitted/);
  assert.equal(await files.exists('moved'), false);
}

export async function brokenUploads({ Sandbox }) {
  const sandbox = await Sandbox.create();
  const writers = () => output(sandbox, 'pgrep -fc "^alcove-filer write" || true');
  await sandbox.files.write('old', 'as it was');
  for (const path of ['old', 'new']) {
    const stop = new AbortController();
    const endless = new ReadableStream({ start: (source) => source.enqueue(randomBytes(1000)) });
    const upload = sandbox.files.write(path, endless, { signal: stop.signal });
    await until(async () => (await writers()) === '1\n');
    stop.abort();
    await assert.rejects(upload);
    await until(async () => (await writers()) === '0\n');
  }
  assert.equal(await sandbox.files.read('old'), 'as it was');
  assert.equal(await sandbox.files.exists('new'), false);
}

export async function folders(sdk) {
  const sandbox = await sdk.Sandbox.create();
  const { files } = sandbox;
  assert.equal(await files.makeDir('top/sub'), true);
  assert.equal(await files.makeDir('~/top/../top/sub/'), false);
  await files.write('top/sub/a', 'abc', { metadata: { Author: 'Ann B', kind: 'x' } });
  await sandbox.commands.run('ln -s sub/a top/link');
  assert.deepEqual(names(await files.list('top')), ['top/link', 'top/sub']);
  assert.deepEqual(names(await files.list('top', { depth: 2 })), ['top/link', 'top/sub', 'top/sub/a']);

  const { modifiedTime, ...info } = await files.getInfo('top/sub/a');
  assert.ok(Math.abs(modifiedTime - Date.now()) < 600_000);
  assert.deepEqual(info, {
    name: 'a',
    type: 'file',
    path: '/home/user/top/sub/a',
    size: 3,
    mode: 0o644,
    permissions: '-rw-r--r--',
    owner: 'user',
    group: 'user',
    symlinkTarget: undefined,
    metadata: { author: 'Ann B', kind: 'x' },
  });
  assert.equal((await files.getInfo('top')).type, sdk.FileType.DIR);
  assert.equal((await files.getInfo('top/link')).symlinkTarget, '/home/user/top/sub/a');
  assert.equal(await files.read('top/link'), 'abc');

  const moved = await files.rename('top/sub/a', 'other/b');
  assert.deepEqual([moved.path, moved.metadata.kind], ['/home/user/other/b', 'x']);
  assert.equal((await files.write('other/b', 'new')).metadata, undefined);
  assert.equal((await files.rename('other', '/workspace/other')).path, '/workspace/other');
  assert.equal(await files.read('/workspace/other/b'), 'new');
  await files.remove('top');
  await files.remove('top');
  assert.deepEqual([await files.exists('top'), await files.exists('other')], [false, false]);
  for (const root of ['/', '/home/user/../..']) {
    await assert.rejects(files.remove(root), sdk.InvalidArgumentError);
  }
  await assert.rejects(files.list('top'), sdk.FileNotFoundError);
  await assert.rejects(files.rename('top', 'x'), sdk.FileNotFoundError);
  await assert.rejects(files.makeDir('/workspace/other/b'), sdk.InvalidArgumentError);
}

export async function watching(sdk) {
  const sandbox = await sdk.Sandbox.create();
  const { files } = sandbox;
  const [flat, deep] = [[], []];
  const seen = (events, type, name) =>
    until(() => events.find((event) => event.type === type && event.name === name));
  await files.makeDir('w/old');
  const options = { recursive: true, includeEntry: true };
  const handles = [
    await files.watchDir('w', (event) => flat.push(event)),
    await files.watchDir('w', (event) => deep.push(event), options),
  ];
  await files.write('w/old/a', 'x');
  await files.write('w/new/b', 'x');
  assert.equal((await seen(deep, 'write', 'old/a')).entry.path, '/home/user/w/old/a');
  await seen(deep, 'create', 'new/b');
  await sandbox.commands.run('cd w; echo > f; chmod +x f; mv f g; rm g');
  for (const event of ['create f', 'write f', 'chmod f', 'rename f', 'create g', 'remove g']) {
    assert.equal((await seen(flat, ...event.split(' '))).entry, undefined);
  }
  assert.ok(flat.every((event) => !event.name.includes('/')));

  for (const handle of handles) await handle.stop();
  await until(async () => (await output(sandbox, 'pgrep -fc ^alcove-filer || true')) === '0\n');
  await assert.rejects(files.watchDir('none', Boolean), sdk.FileNotFoundError);
  await assert.rejects(files.watchDir('w/old/a', Boolean), sdk.InvalidArgumentError);
}

export async function signedUrls({ Sandbox }) {
  const [sandbox, other] = [await Sandbox.create(), await Sandbox.create()];
  const post = async (url, name) => {
    const body = new FormData();
    body.append('file', new Blob(['sent']), name);
    return (await fetch(url, { method: 'POST', body })).status;
  };
  const status = async (url) => (await fetch(url)).status;
  assert.equal(await post(await sandbox.uploadUrl('a b', { useSignatureExpiration: 600 }), 'c'), 200);
  assert.equal(await post(await sandbox.uploadUrl(), 'named'), 200);
  assert.deepEqual([await sandbox.files.exists('named'), await sandbox.files.exists('c')], [true, false]);

  const url = await sandbox.downloadUrl('a b');
  assert.equal(await (await fetch(url)).text(), 'sent');
  assert.equal(await status(await other.downloadUrl('a b')), 404);
  assert.equal(await status(url.replace('a+b', 'named')), 401);
  assert.equal(await status(`${url}&username=root`), 401);
  assert.equal(await status(url.replace(/&signature.*/, '')), 401);
  assert.equal(await post(url, 'a b'), 401);
  assert.equal(await status(await sandbox.downloadUrl('a b', { useSignatureExpiration: -5 })), 401);
  await sandbox.kill();
  assert.equal(await status(url), 401);
}
