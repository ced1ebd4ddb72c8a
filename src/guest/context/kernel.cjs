// The process behind a Node context. include/alcove/sandbox/kernel_protocol.h has its protocol.
// Cells are evaluated as in a browser's console, so they can await and declare a name again.
'use strict';

(() => {
  const fs = require('node:fs');
  const inspector = require('node:inspector');
  const Module = require('node:module');
  const timers = require('node:timers/promises');
  const util = require('node:util');
  const { Worker } = require('node:worker_threads');

  const FRAME_BYTES = 4000;
  const MOST_RESULTS = 100;
  const MOST_RESULT_BYTES = 12 << 20;
  const SIGNATURES = { png: '89504e47', jpeg: 'ffd8ff' };
  const IMPORT = /^([ \t]*)import\s*(?:([\w$\s,{}*]+?)\s*from\s*)?(['"][^'"\n]+['"]);?/gm;

  /**
   * @typedef {{marker: string, code: string, args: string[], env: Record<string, string>,
   *   cwd: string, input: string, most_chars: number, notebook: boolean}} Request
   * @typedef {{request: Request, results: object[], room: number, undo: (() => void)[]}} Cell
   */

  const scope = /** @type {any} */ (globalThis);
  const session = new inspector.Session();
  const heard = new Int32Array(new SharedArrayBuffer(4));
  /** @type {Cell | null} */
  let current = null;
  /** @type {Record<string, string | undefined>} */
  let replaced = {};
  let cwd = process.cwd();
  let count = 0;

  class Exit extends Error {}

  // A thread of its own, which can read an interruption while a cell holds the main one.
  function listen() {
    const { readdirSync, readFileSync } = require('node:fs');
    const { parentPort, workerData } = require('node:worker_threads');
    const debuggee = new (require('node:inspector').Session)();
    const input = new (require('node:net').Socket)({ fd: workerData.channel, writable: false });
    const processes = () => readdirSync('/proc').filter((name) => /^\d+$/.test(name));
    const groupOf = (/** @type {string} */ pid) => readFileSync(`/proc/${pid}/cgroup`, 'utf8');
    let before = new Set();

    function interrupt() {
      Atomics.store(workerData.heard, 0, 0);
      parentPort?.postMessage('');
      if (Atomics.wait(workerData.heard, 0, 0, 200) === 'timed-out') {
        debuggee.post('Runtime.terminateExecution');
      }
    }

    // The context's cgroup holds its detached processes too, and no other run's.
    function killStarted() {
      for (const pid of processes().filter((each) => !before.has(each))) {
        try {
          if (groupOf(pid) === groupOf('self')) process.kill(Number(pid), 'SIGKILL');
        } catch {
          // It has ended by itself.
        }
      }
    }

    debuggee.connectToMainThread();
    require('node:readline')
      .createInterface({ input })
      .on('line', (line) => {
        if (line) {
          before = new Set(processes());
          parentPort?.postMessage(line);
        } else {
          interrupt();
          killStarted();
        }
      });
  }

  /** @param {Cell} cell @param {string} text */
  function shorten({ request: { most_chars: most } }, text) {
    const half = most >> 1;
    const short = text.length <= most ? text : `${text.slice(0, half)}…${text.slice(-half || 1e9)}`;
    return Buffer.from(short).toString();
  }

  /** @param {Cell} cell @param {unknown} value @param {boolean} main */
  function add(cell, value, main) {
    /** @type {Record<string, unknown>} */
    const result = { text: shorten(cell, util.inspect(value, { depth: 4 })), main };
    for (const [name, signature] of Object.entries(SIGNATURES)) {
      if (Buffer.isBuffer(value) && value.toString('hex', 0, 4).startsWith(signature)) {
        result[name] = value.toString('base64');
      }
    }
    const size = Buffer.byteLength(JSON.stringify(result));
    if (size > cell.room || (cell.results.length >= MOST_RESULTS - 1 && !main)) {
      console.error('alcove: a result was left out, as the cell has too many or too large ones');
      return;
    }
    cell.room -= size;
    cell.results.push(result);
  }

  /** @param {Cell} cell @param {object} report */
  function answer(cell, report) {
    if (cell !== current) return;
    current = null;
    const peak = process.resourceUsage().maxRSS * 1024;
    const all = { ...report, results: cell.results, peak_memory_bytes: peak };
    const data = Buffer.from(JSON.stringify(all));
    /** @param {number} fd @param {Buffer} piece */
    const frame = (fd, piece) => {
      const head = cell.request.marker + piece.length.toString(16).padStart(4, '0');
      fs.writeSync(fd, Buffer.concat([Buffer.from(head), piece]));
    };
    for (let at = 0; at < data.length; at += FRAME_BYTES) {
      frame(1, data.subarray(at, at + FRAME_BYTES));
    }
    frame(1, Buffer.alloc(0));
    frame(2, Buffer.alloc(0));
  }

  /** @param {Cell | null} cell @param {any} thrown */
  function fail(cell, thrown) {
    if (!cell || cell !== current || thrown instanceof Exit) return;
    const isError = util.types.isNativeError(thrown);
    const own = /\n +at .*(node:inspector|\[eval\])[^]*/;
    const traceback = isError ? String(thrown.stack).replace(own, '') : util.inspect(thrown);
    if (!cell.request.notebook) console.error(traceback);
    const error = {
      name: shorten(cell, isError ? String(thrown.name) : 'Error'),
      value: shorten(cell, isError ? String(thrown.message) : traceback),
      traceback: shorten(cell, traceback),
    };
    answer(cell, { exit_code: 1, error });
  }

  /** @param {string} source */
  function compiles(source) {
    try {
      return Boolean(Reflect.construct((async () => {}).constructor, [source]));
    } catch {
      return false;
    }
  }

  /** @param {string} whole @param {string} indent @param {string} names @param {string} from */
  function plainImport(whole, indent, names = '', from) {
    const module = `await __import(${from})`;
    const parts = (names.match(/\{[^}]*\}|[^,\s][^,]*/g) ?? []).map((part) => {
      if (part.startsWith('*')) return `${part.replace(/^\*\s*as/, '')} = ${module}`;
      if (part.startsWith('{')) return `${part.replace(/\s+as\s+|\n/g, asColon)} = ${module}`;
      return `${part} = (${module}).default`;
    });
    const lineEnds = whole.replace(/[^\n]/g, '');
    return `${indent}${parts.length ? `const ${parts.join(', ')}` : module};${lineEnds}`;
  }

  /** @param {string} match */
  const asColon = (match) => (match === '\n' ? ' ' : ': ');

  // The console has neither form of import. One inside a string still compiles when it is spoilt.
  /** @param {string} code */
  function withoutImports(code) {
    const source = compiles(code) ? code : code.replace(IMPORT, plainImport);
    return source.replace(/(?<![\w$.])import(?=\s*\()/g, (word, at) =>
      compiles(`${source.slice(0, at)}@${source.slice(at)}`) ? word : '__import',
    );
  }

  /** @param {Request} request */
  function prepare(request) {
    for (const [name, value] of Object.entries(replaced)) {
      if (value === undefined) delete process.env[name];
      else process.env[name] = value;
    }
    replaced = Object.fromEntries(Object.keys(request.env).map((key) => [key, process.env[key]]));
    Object.assign(process.env, request.env);
    if (request.cwd !== cwd) process.chdir(request.cwd);
    cwd = request.cwd;
    scope.require = Module.createRequire(`${process.cwd()}/cell.js`);
    process.argv.splice(1, Infinity, '', ...request.args);
    replaceInput(request.input);
  }

  // A file that is opened takes the lowest free number, which is that of standard input.
  /** @param {string} text */
  function replaceInput(text) {
    const path = text ? `/dev/shm/.context-${process.pid}` : '/dev/null';
    /** @type {import('node:fs').ReadStream | undefined} */
    let stream;
    if (text) fs.writeFileSync(path, text, { mode: 0o600 });
    fs.closeSync(0);
    fs.openSync(path, 'r');
    if (text) fs.unlinkSync(path);
    Object.defineProperty(process, 'stdin', {
      configurable: true,
      get: () => (stream ??= fs.createReadStream('', { fd: 0, autoClose: false })),
    });
  }

  /** @param {inspector.Runtime.RemoteObject} remote */
  function valueOf({ value, unserializableValue, objectId }) {
    let taken;
    scope.__take = (/** @type {unknown} */ given) => void (taken = given);
    session.post('Runtime.evaluate', { expression: '__take' }, (_, { result }) => {
      session.post('Runtime.callFunctionOn', {
        objectId: result.objectId,
        functionDeclaration: 'function (value) { this(value); }',
        arguments: [{ value, unserializableValue, objectId }],
      });
      session.post('Runtime.releaseObject', { objectId: String(result.objectId) });
    });
    delete scope.__take;
    session.post('Runtime.releaseObjectGroup', { objectGroup: 'cell' });
    return taken;
  }

  /** @param {Cell} cell @param {inspector.Runtime.EvaluateReturnType} outcome */
  async function conclude(cell, { result, exceptionDetails }) {
    if (exceptionDetails) throw valueOf(exceptionDetails.exception ?? result);
    const value = await valueOf(result);
    if (value !== undefined) add(cell, value, true);
    answer(cell, { exit_code: 0 });
  }

  /** @param {Cell} cell */
  async function run(cell) {
    prepare(cell.request);
    const code = withoutImports(cell.request.code.replace(/^\uFEFF/, ''));
    const expression = `${code}\n//# sourceURL=cell-${++count}.js`;
    const options = { expression, replMode: true, awaitPromise: true, objectGroup: 'cell' };
    const outcome = await new Promise((resolve, reject) =>
      session.post('Runtime.evaluate', options, (no, yes) => (no ? reject(no) : resolve(yes))),
    );
    await conclude(cell, outcome);
  }

  /** @param {string} line */
  function receive(line) {
    if (line) {
      const cell = { request: JSON.parse(line), results: [], room: MOST_RESULT_BYTES, undo: [] };
      current = cell;
      run(cell).catch((error) => error?.code === 'ERR_INSPECTOR_COMMAND' || fail(cell, error));
      return;
    }
    Atomics.store(heard, 0, 1);
    Atomics.notify(heard, 0);
    current?.undo.forEach((undo) => undo());
    fail(current, new Error('The cell was interrupted.'));
  }

  // A cell that awaits can't be stopped, but it can be kept from being woken by its timers.
  function trackTimers() {
    for (const kind of ['Timeout', 'Interval']) {
      const set = scope[`set${kind}`];
      const tracked = (/** @type {unknown[]} */ ...given) => {
        const timer = set(...given);
        current?.undo.push(() => scope[`clear${kind}`](timer));
        return timer;
      };
      scope[`set${kind}`] = Object.defineProperties(tracked, Object.getOwnPropertyDescriptors(set));
    }
    /** @type {any} */ (timers).setTimeout = ((sleep) => {
      return (/** @type {any[]} */ ...given) =>
        new Promise((resolve, reject) => {
          let wake = resolve;
          current?.undo.push(() => (wake = () => {}));
          sleep(...given).then((value) => wake(value), reject);
        });
    })(timers.setTimeout);
  }

  for (const stream of [process.stdout, process.stderr]) {
    /** @type {any} */ (stream)._handle?.setBlocking?.(true);
  }
  process.title = 'node';
  process.execArgv = [];
  process.exit = (status) => {
    if (current) answer(current, { exit_code: Number(status ?? 0) & 0xff });
    throw new Exit();
  };
  process.on('uncaughtException', (error) => fail(current, error));
  scope.__import = (/** @type {string} */ name) => import(name);
  scope.display = (/** @type {unknown[]} */ ...values) =>
    values.forEach((value) => current && add(current, value, false));
  trackTimers();
  session.connect();
  const workerData = { channel: fs.openSync('/proc/self/fd/0', 'r'), heard };
  new Worker(`(${listen})()`, { eval: true, execArgv: [], workerData }).on('message', receive);
})();
