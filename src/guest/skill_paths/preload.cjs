// In a run with a skill, finds in SKILL_DIR the relative paths that are not in the working folder.
// sitecustomize.py has the same rules, and says why.
'use strict';

const fs = require('node:fs');
const Module = require('node:module');
const path = require('node:path');

const WORKSPACE = '/workspace';
const skill = process.env.SKILL_DIR;
const { existsSync: exists } = fs;

/** @param {string | undefined} place */
const inSkill = (place) =>
  place && exists(place) && `${fs.realpathSync.native(place)}/`.startsWith(`${skill}/`);

/** @param {unknown} given @returns {string | undefined} */
function elsewhere(given, writes = false) {
  if (typeof given !== 'string') return;
  const here = process.cwd();
  const relative = path.relative(here, given) || '.';
  const folder = path.dirname(relative);
  if (relative.startsWith('..') || (path.isAbsolute(given) && folder === '.')) return;
  if (exists(writes ? folder : relative)) return;
  const root = (inSkill(here) ? [skill, WORKSPACE] : [skill]).find((it) =>
    exists(`${it}/${writes ? folder : relative}`),
  );
  return root && `${root}/${relative}`;
}

/** @typedef {(given: unknown, next: any) => string | undefined} Find */
/** @type {Find} */
const toRead = (given) => elsewhere(given);
/** @type {Find} */
const toChange = (given) => elsewhere(given, true);
/** @type {Find} */
const toOpen = (given, flags) => elsewhere(given, typeof flags === 'string' && flags[0] !== 'r');
/** @type {Find} */
const toMake = (given, options) => (options?.recursive ? undefined : elsewhere(given, true));
/** @type {Find} */
function toExamine(given) {
  const found = elsewhere(given);
  const seesFolders = inSkill(process.argv[1]) || inSkill(process.cwd());
  return found && (seesFolders || !exists(`${found}/`)) ? found : undefined;
}

// One for each of a function's first arguments.
const FINDERS = {
  open: [toOpen],
  readFile: [toRead],
  readdir: [toRead],
  access: [toExamine],
  exists: [toExamine],
  stat: [toExamine],
  copyFile: [toRead, toChange],
  cp: [toRead],
  writeFile: [toChange],
  appendFile: [toChange],
  mkdir: [toMake],
  unlink: [toChange],
  rename: [toChange, toChange],
};

// Node's own functions call each other, as cp does, and must then see what is really there.
let isNested = false;

/** @param {any} owner @param {string} name @param {Find[]} finders */
function redirect(owner, name, finders) {
  if (!owner[name]) return;
  owner[name] = new Proxy(owner[name], {
    apply(target, self, args) {
      if (isNested) return Reflect.apply(target, self, args);
      isNested = true;
      try {
        const moved = args.map((it, at) => (exists('.') && finders[at]?.(it, args[at + 1])) || it);
        return Reflect.apply(target, self, moved);
      } finally {
        isNested = false;
      }
    },
  });
}

// The main script and `require` both come here. It is not in Node's documented types.
function findModules() {
  const loader = /** @type {any} */ (Module);
  const findPath = loader._findPath;
  /** @param {string} request @param {string[] | null} folders @param {boolean} isMain */
  loader._findPath = (request, folders, isMain) => {
    const found = findPath.call(Module, request, folders, isMain);
    if (found || !/^\.{0,2}\//.test(request)) return found;
    const relative = path.relative('.', path.resolve(folders?.[0] ?? '.', request));
    const own = !relative.startsWith('..') && findPath.call(Module, `${skill}/${relative}`, [''], isMain);
    if (own && isMain) process.argv[1] = own;
    return own;
  };
}

/** @param {string} word */
function findArgument(word) {
  const [, option = '', value] = /^(--[^=]*=)?(.*)$/s.exec(word) ?? [];
  const [top] = path.normalize(value).split('/');
  if (!top || !value.includes('/') || exists(top)) return word;
  const delivered = inSkill(process.cwd()) && ['outputs', 'uploads'].includes(top);
  return option + (delivered ? `${WORKSPACE}/${value}` : (elsewhere(value) ?? value));
}

if (skill) {
  for (const [name, finders] of Object.entries(FINDERS)) {
    redirect(fs, name, finders);
    redirect(fs, `${name}Sync`, finders);
    redirect(fs.promises, name, finders);
  }
  Module.syncBuiltinESMExports();
  findModules();
  const script = process.argv[1];
  if (script && (inSkill(script) || elsewhere(script))) {
    process.argv.push(...process.argv.splice(2).map(findArgument));
  }
}
