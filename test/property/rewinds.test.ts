// Random changes by calls and by a user, against a model that knows who made each. The variables are those of property.test.ts.
import fs from 'node:fs';
import path from 'node:path';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { setUp } from '../checkpoints/rig.ts';
import { RUNS, SEEDS } from './run.ts';

const paths = fc
  .array(fc.constantFrom('a', 'b', 'c d'), { minLength: 1, maxLength: 3 })
  .map((names) => names.join('/'));
const edits = fc.array(
  fc.record({
    kind: fc.constantFrom('write', 'write', 'append', 'remove', 'chmod', 'link', 'mkdir', 'move'),
    file: paths,
    other: paths,
    text: fc.constantFrom('', 'one\n', 'two', '\0'),
  }),
  { minLength: 1, maxLength: 4 },
);
const rounds = fc.record({
  agent: edits,
  user: fc.oneof(fc.constant([]), edits),
  newTurn: fc.boolean(),
  reopens: fc.boolean(),
});

/** Whatever is in an edit's way is removed. */
function edit(root: string, { kind, file, other, text }): void {
  const stat = (at: string) => fs.lstatSync(at, { throwIfNoEntry: false });
  const remove = (at: string) => stat(at) && fs.rmSync(at, { recursive: true, force: true });
  const makeFolder = (at: string) => {
    if (at !== root) makeFolder(path.dirname(at));
    if (stat(at)?.isDirectory()) return;
    remove(at);
    fs.mkdirSync(at);
  };
  const [at, to] = [path.join(root, file), path.join(root, other)];
  makeFolder(kind === 'mkdir' ? at : path.dirname(at));
  if (['remove', 'link'].includes(kind) || (['write', 'append'].includes(kind) && !stat(at)?.isFile())) remove(at);
  if (kind === 'write' || kind === 'append') fs.writeFileSync(at, text, { flag: kind[0] });
  if (kind === 'link') fs.symlinkSync(`/nowhere/${other}`, at);
  if (kind === 'chmod' && stat(at)?.isSymbolicLink() === false) fs.chmodSync(at, stat(at).mode ^ 0o011);
  if (kind !== 'move' || !stat(at) || to.startsWith(at) || at.startsWith(to)) return;
  makeFolder(path.dirname(to));
  remove(to);
  fs.renameSync(at, to);
}

const differing = (a, b) => Object.keys({ ...a, ...b }).filter((file) => a[file] !== b[file]);
const isFile = (state?: string) => !!state && !state.startsWith('folder');
const filesOf = (tree) => Object.fromEntries(Object.entries(tree).filter(([, state]) => isFile(state)));

async function play({ workdir, session, worker, files }, { first, all, from }) {
  const change = (some) => some.map((one) => edit(workdir, one));
  change(first);
  /** What each path was before the first step that is taken back changed it. */
  const originals = new Map<string, string | undefined>();
  const steps = [];
  /** What the user last made of a path. No rewind may go back past that, unless a call once left just the same. */
  const usersLast = new Map<string, string | undefined>();
  const leftByCalls = new Set<string>();
  for (const [i, { agent, user, newTurn, reopens }] of all.entries()) {
    if (newTurn) session.nextTurn();
    if (reopens) worker.close();
    const before = files();
    steps.push(await session.step(() => change(agent)));
    const between = files();
    change(user);
    if (i < from % all.length) continue;
    for (const file of differing(before, between)) {
      if (!originals.has(file)) originals.set(file, before[file]);
      leftByCalls.add(`${file}: ${between[file]}`);
    }
    const after = files();
    for (const file of differing(between, after)) usersLast.set(file, after[file]);
  }
  const { turn, step } = steps[from % all.length];
  const left = files();
  const preview = await session.rewind({ turn, step, id: null });
  expect(files(), 'a dry run changes nothing').toEqual(left);
  const { restored, conflicts } = await session.rewind({ turn, step, id: 'back' });
  const rewound = files();
  expect({ restored, conflicts, not_covered: [] }, 'a dry run tells the truth').toEqual(preview);
  expect(differing(filesOf(left), filesOf(rewound)).sort(), 'only the restored files change').toEqual(restored);

  const isNear = (a: string, b: string) => `${a}/`.startsWith(`${b}/`) || `${b}/`.startsWith(`${a}/`);
  for (const [file, original] of originals) {
    if ([...usersLast.keys()].some((theirs) => isNear(theirs, file))) continue;
    expect(rewound[file], `${file}, which only calls changed, is as it was`).toBe(original);
  }
  for (const file of restored.filter((one) => usersLast.has(one) && !leftByCalls.has(`${one}: ${usersLast.get(one)}`)))
    expect(rewound[file], `${file} is as the user last had it`).toBe(usersLast.get(file));
  expect(
    restored.filter((file) => !originals.has(file)),
    "only calls' changes go back",
  ).toEqual([]);
  await session.undo('back');
  expect(filesOf(files()), 'the undo brings the rest back').toEqual(filesOf(left));
  return { restored, conflicts };
}

test.for(SEEDS)(
  "a rewind restores the agent's changes, and its undo the rest, with seed %i",
  { timeout: 0 },
  async (seed) => {
    const sequences = fc.record({
      first: edits,
      all: fc.array(rounds, { minLength: 1, maxLength: 5 }),
      from: fc.nat(4),
    });
    const seen = { restored: 0, conflicts: 0 };
    const property = fc.asyncProperty(sequences, async (sequence) => {
      const rig = setUp();
      const { restored, conflicts } = await play(rig, sequence).finally(rig.worker.close);
      seen.restored += restored.length;
      seen.conflicts += conflicts.length;
    });
    await fc.assert(property, { seed, numRuns: RUNS, includeErrorInReport: true });
    if (RUNS >= 40) expect(Math.min(seen.restored, seen.conflicts)).toBeGreaterThan(0);
  },
);
