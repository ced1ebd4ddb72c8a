import assert from 'node:assert/strict';
import { numbers } from './support.mjs';

export async function cells(sdk) {
  const sandbox = await sdk.Sandbox.create({ envs: { A: 'sandbox' } });
  const text = async (code, options) => (await sandbox.runCode(code, options)).text;
  const lines = [];
  const first = await sandbox.runCode('import os, sys\nx = 6\nprint("é\\u2028")\nprint(1, file=sys.stderr)', {
    onStdout: ({ line }) => lines.push(line),
  });
  assert.deepEqual([lines.join(''), first.logs.stderr.join('')], ['é\u2028\n', '1\n']);
  assert.deepEqual([first.results, first.error, first.executionCount], [[], undefined, 1]);
  assert.equal(await text('x * 7'), '42');
  assert.equal(await text('os.environ["A"] + os.environ["B"]', { envs: { B: '!' } }), 'sandbox!');
  assert.equal(await text('"B" in os.environ'), 'False');
  await sandbox.files.write('data.txt', 'from a file');
  assert.equal(await text('open("data.txt").read()'), 'from a file');

  const { error, logs } = await sandbox.runCode('1 / 0');
  assert.deepEqual([error.name, error.value, logs.stderr], ['ZeroDivisionError', 'division by zero', []]);
  assert.match(error.traceback, /1 \/ 0/);
  await assert.rejects(text('import time; time.sleep(600)', { timeoutMs: 300 }), sdk.TimeoutError);
  assert.equal(await text('1 + 1'), '2');

  await sandbox.runCode('const y = await Promise.resolve(20)', { language: 'javascript' });
  assert.equal(await text('y + 1', { language: 'js' }), '21');
  const thrown = await sandbox.runCode('throw new TypeError("no")', { language: 'js' });
  assert.deepEqual([thrown.error.name, thrown.logs.stderr], ['TypeError', []]);
  const shell = await sandbox.runCode('echo $A; exit 2', { language: 'bash' });
  assert.deepEqual([shell.logs.stdout, shell.error.value], [['sandbox\n'], 'exit status 2']);
  await assert.rejects(text('1', { language: 'r' }), /not supported by Alcove/);
  await sandbox.kill();
  await assert.rejects(text('1'), sdk.TimeoutError);
}

export async function richResults({ Sandbox }) {
  const sandbox = await Sandbox.create();
  const results = async (code) => (await sandbox.runCode(code)).results;
  const [chart] = await results('import matplotlib.pyplot as plt\nplt.plot([1, 2])\nplt.show()');
  assert.equal(Buffer.from(chart.png, 'base64').toString('latin1', 1, 4), 'PNG');
  assert.equal(chart.isMainResult, false);
  const [table] = await results('import pandas as pd\npd.DataFrame({"a": [1, 2], "b": ["x", None]})');
  assert.deepEqual([table.data, table.isMainResult], [{ a: [1, 2], b: ['x', null] }, true]);
  assert.match(table.html, /<table/);
  assert.deepEqual((await results('{"a": [1, None]}'))[0].json, { a: [1, null] });
}

export async function contexts(sdk) {
  const sandbox = await sdk.Sandbox.create();
  const context = await sandbox.createCodeContext({ cwd: '/tmp' });
  const script = await sandbox.createCodeContext({ language: 'javascript' });
  const run = (code, where = context) => sandbox.runCode(code, { context: where });
  assert.deepEqual((await sandbox.listCodeContexts()).slice(2), [context, script]);
  assert.equal((await run('import os; x = 1; os.getcwd()')).text, '/tmp');
  assert.equal((await run('process.cwd()', script)).text, '/home/user');
  assert.equal((await sandbox.runCode('x')).error.name, 'NameError');
  assert.equal((await run('x')).text, '1');
  await sandbox.restartCodeContext(context);
  assert.equal((await run('x')).error.name, 'NameError');
  await sandbox.removeCodeContext(context);
  assert.equal((await sandbox.listCodeContexts()).length, 3);
  await assert.rejects(run('1'), sdk.NotFoundError);
  await assert.rejects(sandbox.restartCodeContext(context), sdk.NotFoundError);
  for (let more = 0; more < 13; more++) await sandbox.createCodeContext();
  await assert.rejects(sandbox.createCodeContext(), /may have 14 contexts/);
}

export async function slowReader(sdk) {
  const sandbox = await sdk.Sandbox.create();
  const whole = numbers(2_000_000);
  let delay;
  const { logs, error } = await sandbox.runCode('import os\n_ = os.system("seq 2000000")', {
    timeoutMs: 0,
    onStdout: () => (delay ??= sandbox.commands.run('sleep 5')),
  });
  const printed = logs.stdout.join('');
  assert.deepEqual([printed.length, printed === whole, error], [whole.length, true, undefined]);
}
