import assert from 'node:assert/strict';
import { isNewest, numbers, output, until } from './support.mjs';

const bytes = (text) => new TextEncoder().encode(text);

export async function foreground(sdk) {
  const sandbox = await sdk.Sandbox.create({ envs: { A: 'sandbox', B: 'sandbox' } });
  const heard = { out: '', error: '' };
  const result = await sandbox.commands.run('echo $A $B 日本; echo oops >&2', {
    envs: { B: 'own' },
    onStdout: (text) => (heard.out += text),
    onStderr: (text) => (heard.error += text),
  });
  assert.deepEqual(heard, { out: 'sandbox own 日本\n', error: 'oops\n' });
  assert.deepEqual(result, { exitCode: 0, error: undefined, stdout: heard.out, stderr: 'oops\n' });
  assert.equal(await output(sandbox, 'cat; pwd', { cwd: '/tmp' }), '/tmp\n');
  assert.equal(await output(sandbox, 'pwd', { cwd: '~/.cache' }), '/home/user/.cache\n');
  assert.equal(await output(sandbox, 'yes é | head -n 1000000'), 'é\n'.repeat(1e6));
  assert.match(await output(sandbox, 'python3 -V; node -v'), /^Python 3.*\nv\d+/);

  await assert.rejects(sandbox.commands.run('echo so far; exit 3'), (error) => {
    assert.ok(error instanceof sdk.CommandExitError);
    assert.deepEqual([error.exitCode, error.stdout, error.error], [3, 'so far\n', 'exit status 3']);
    return true;
  });
  await assert.rejects(sandbox.commands.run('true', { cwd: '/none' }), sdk.InvalidArgumentError);
  await assert.rejects(sandbox.commands.run('sleep 600', { timeoutMs: 300 }), sdk.TimeoutError);
  await until(async () => (await output(sandbox, 'pgrep -c sleep || true')) === '0\n');
}

export async function users(sdk) {
  const sandbox = await sdk.Sandbox.create();
  const who = (user) => output(sandbox, 'echo $(whoami) $USER $HOME $PWD', { user });
  assert.equal(await who(), 'user user /home/user /home/user\n');
  assert.equal(await who('root'), 'root root /root /root\n');
  assert.equal(await output(sandbox, 'sudo whoami'), 'root\n');
  await assert.rejects(sandbox.commands.run('touch /etc/mine'), sdk.CommandExitError);
  await assert.rejects(who('ann'), sdk.AuthenticationError);
  await sandbox.commands.run('sudo useradd --create-home --home-dir /srv/ann ann');
  assert.equal(await who('ann'), 'ann ann /srv/ann /srv/ann\n');
}

export async function background(sdk) {
  const { commands } = await sdk.Sandbox.create();
  const options = { background: true, stdin: true };
  const first = await commands.run('read a; echo got $a; wc -c', { ...options, envs: { A: 'b' } });
  const [listed] = await commands.list();
  assert.deepEqual(
    [listed.pid, listed.cmd, listed.args.at(-1), listed.envs, listed.cwd],
    [first.pid, '/bin/bash', 'read a; echo got $a; wc -c', { A: 'b' }, '/home/user'],
  );
  await commands.sendStdin(first.pid, 'one\n');
  await until(() => first.stdout === 'got one\n');
  await first.disconnect();
  const again = await commands.connect(first.pid);
  await commands.sendStdin(first.pid, new Uint8Array(6_000_001));
  await commands.closeStdin(first.pid);
  const rest = await again.wait();
  assert.equal(rest.stdout, '6000001\n');
  assert.match(rest.error, /8 bytes of output were left out/);
  await assert.rejects(commands.connect(first.pid), sdk.NotFoundError);

  const sleeper = await commands.run('sleep 600', { background: true });
  await assert.rejects(commands.sendStdin(sleeper.pid, 'x'), /takes no more input/);
  assert.equal(await sleeper.kill(), true);
  assert.equal(await commands.kill(sleeper.pid), false);
  await assert.rejects(sleeper.wait(), { exitCode: -1, error: 'signal: killed' });
  assert.deepEqual(await commands.list(), []);
  if (!isNewest(sdk)) return;

  const cat = await commands.run('cat', options);
  const input = commands.streamInput(cat.pid);
  await input.send('as it ');
  await until(() => cat.stdout === 'as it ');
  await input.send(bytes('comes'));
  await input.close();
  await cat.closeStdin();
  assert.equal((await cat.wait()).stdout, 'as it comes');
  await assert.rejects(commands.streamInput(cat.pid).close(), sdk.NotFoundError);
}

export async function slowReaders(sdk) {
  const sandbox = await sdk.Sandbox.create();
  const { commands, pty, files } = sandbox;
  const [count, options] = [2_000_000, { timeoutMs: 0 }];
  const whole = numbers(count);
  // Longer than a command waits for any client but its first.
  const delay = commands.run('sleep 13', options);

  const command = commands.run(`seq ${count}`, { ...options, onStdout: () => delay });

  const pieces = [];
  const onData = (data) => pieces.push(data) && delay;
  const shell = await pty.create({ ...options, cols: 80, rows: 24, onData });
  await pty.sendInput(shell.pid, bytes(`stty -onlcr; echo; seq ${count}; exit\n`));

  const waits = `until [ -e go ]; do sleep 0.01; done; seq ${count}`;
  const leader = await commands.run(waits, { ...options, background: true });
  const ended = leader.wait();
  const follower = await commands.connect(leader.pid, { ...options, onStdout: () => ended });
  await files.write('go', '');

  for (const { stdout, error } of [await command, await ended]) {
    assert.deepEqual([stdout.length, stdout === whole, error], [whole.length, true, undefined]);
  }
  await shell.wait();
  assert.ok(Buffer.concat(pieces).includes(`\n${whole}`));
  const followed = await follower.wait();
  assert.ok(followed.stdout.includes('\n[... output left out ...]\n'));
  assert.match(followed.error, /bytes of output were left out/);
}

export async function killWhileUnread(sdk) {
  const { commands } = await sdk.Sandbox.create();
  let release;
  const released = new Promise((resolve) => (release = resolve));
  const flood = await commands.run('seq inf', { background: true, onStdout: () => released });
  await until(() => flood.stdout);
  assert.equal(await flood.kill(), true);
  assert.deepEqual(await commands.list(), []);
  release();
  await assert.rejects(flood.wait(), { error: 'signal: killed' });
  assert.ok(numbers(flood.stdout.split('\n').length).startsWith(flood.stdout));
}

export async function terminals(sdk) {
  const { pty } = await sdk.Sandbox.create();
  let screen = '';
  const onData = (data) => (screen += Buffer.from(data).toString());
  const shell = await pty.create({ cols: 80, rows: 24, onData, envs: { A: 'b' } });
  const type = async (line, expected) => {
    await pty.sendInput(shell.pid, bytes(`${line}\n`));
    await until(() => screen.includes(expected));
  };
  await type('echo $A $TERM $(whoami) $(stty size)', 'b xterm-256color user 24 80');
  await pty.resize(shell.pid, { cols: 100, rows: 30 });
  await type('stty size', '30 100');
  await shell.disconnect();
  const again = await pty.connect(shell.pid, { onData });
  await type('echo $((6 * 7))!', '42!');
  await pty.sendInput(shell.pid, bytes('exit 0\n'));
  assert.equal((await again.wait()).exitCode, 0);

  const other = await pty.create({ cols: 80, rows: 24, onData });
  assert.equal(await pty.kill(other.pid), true);
  await assert.rejects(other.wait(), sdk.CommandExitError);
}

export async function gitHelpers({ Sandbox }) {
  const { git, files } = await Sandbox.create();
  await git.configureUser('Ann', 'ann@example.com');
  await git.init('/home/user/origin.git', { bare: true, initialBranch: 'main' });
  await git.init('/home/user/work', { initialBranch: 'main' });
  await files.write('work/a.txt', 'one');
  assert.equal((await git.status('/home/user/work')).untrackedCount, 1);
  await git.add('/home/user/work');
  await git.commit('/home/user/work', "Ann's first");
  await git.remoteAdd('/home/user/work', 'origin', '/home/user/origin.git');
  await git.push('/home/user/work', { remote: 'origin', branch: 'main' });
  await git.clone('/home/user/origin.git', { path: '/home/user/copy' });
  await git.createBranch('/home/user/copy', 'next');
  const { branches, currentBranch } = await git.branches('/home/user/copy');
  assert.deepEqual([branches, currentBranch], [['main', 'next'], 'next']);
  assert.equal(await files.read('copy/a.txt'), 'one');
}
