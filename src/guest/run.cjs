// Runs a Node run's code as if the file were in the working folder, so that relative paths and the
// packages installed there resolve. The code may be CommonJS or a module, and a module may use
// `require` too, since models mix the two.
'use strict';

const fs = require('node:fs');
const Module = require('node:module');
const path = require('node:path');
const url = require('node:url');
const vm = require('node:vm');

// A run that names a skill finds that skill's packages before any others.
const skill = process.env.SKILL_DIR;

/** @param {string} source */
function isModule(source) {
  try {
    vm.compileFunction(source, ['exports', 'require', 'module', '__filename', '__dirname']);
    return false;
  } catch (error) {
    // Any other syntax error is reported best by running it as CommonJS. Top-level await has no
    // message of its own: inside a call it shows as a missing bracket.
    const hint = /import|export|await|has already been declared/;
    return hint.test(String(error)) || /\bawait\b/.test(source);
  }
}

/** @param {string} source @param {string} filename */
function runCommonJs(source, filename) {
  // These members are not in Node's documented types, but every loader relies on them.
  const loader = /** @type {any} */ (Module);
  const main = new loader('.', null);
  main.filename = filename;
  main.paths = loader._nodeModulePaths(path.dirname(filename));
  if (skill) {
    main.paths.unshift(path.join(skill, 'node_modules'));
  }
  process.mainModule = main;
  main._compile(source, filename);
}

/** @param {string} script @param {string} filename */
function runModule(script, filename) {
  const address = url.pathToFileURL(filename).href;
  const hooks = `
    import { readFileSync } from 'node:fs';
    const url = ${JSON.stringify(address)};
    const skill = ${JSON.stringify(skill && url.pathToFileURL(`${skill}/`).href)};
    export async function resolve(name, context, next) {
      if (name === url) return { url, shortCircuit: true };
      if (!skill || context.parentURL !== url) return next(name, context);
      const from = (parentURL) => next(name, { ...context, parentURL });
      return name.startsWith('.')
        ? from(url).catch((error) => from(skill).catch(() => Promise.reject(error)))
        : from(skill).catch(() => from(url));
    }
    export const load = (name, context, next) =>
      name === url
        ? { format: 'module', source: readFileSync(${JSON.stringify(script)}), shortCircuit: true }
        : next(name, context);`;
  Module.register(`data:text/javascript,${encodeURIComponent(hooks)}`);
  Object.assign(globalThis, {
    require: Module.createRequire(filename),
    __filename: filename,
    __dirname: path.dirname(filename),
  });
  // Node gives this status when the await is in its own main module.
  const stuck = () => {
    console.error('A top-level await never settled.');
    process.exitCode ??= 13;
  };
  process.once('beforeExit', stuck);
  import(address).finally(() => process.off('beforeExit', stuck));
}

// Node queues what a full pipe won't take, and process.exit() would drop that.
for (const stream of [process.stdout, process.stderr]) {
  /** @type {any} */ (stream)._handle?.setBlocking?.(true);
}

const script = process.argv[2];
const filename = path.join(process.cwd(), path.basename(script));
const source = fs.readFileSync(script, 'utf8').replace(/^\uFEFF/, '');
process.argv.splice(1, 2, filename);
if (isModule(source)) {
  runModule(script, filename);
} else {
  runCommonJs(source, filename);
}
