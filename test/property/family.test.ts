// Random sequences of tasks, steers, failed commits and restarts, against a root and its children.
import assert from 'node:assert/strict';
import { test } from 'vitest';
import { App } from '../support/app.ts';
import { markersOf } from '../support/prompt.ts';
import { UnreliableStore } from '../support/store.ts';
import { FAMILY_SEQUENCES, FamilyPlay } from './family-play.ts';
import { CHILD_INVARIANTS, withChildren } from './invariants/children.ts';
import { byId, inHistory } from './invariants/played.ts';
import { playAll, RUNS, SEEDS } from './run.ts';

const MAX_TASKS = 2;

const receiptsOf = ({ receipts, children }) => [...receipts, ...children.flatMap((child) => child.receipts)];

const INVARIANTS = {
  ...CHILD_INVARIANTS,

  'no more children work at once than the limit, and none of their calls runs twice or is left running'(played) {
    for (const { atWork } of withChildren(played.replay)) assert.ok(atWork.length <= MAX_TASKS, `${atWork} ran`);
    const words = played.runs.map(({ input }) => input.word);
    assert.deepEqual([words, played.stillRunning.length], [[...new Set(words)], 0]);
  },

  'a steer goes to each child at work, and to each that starts while it is in force, unless it is kept to the root'(
    played,
  ) {
    const { replay, receipts, steers, restarts } = played;
    const inForce = new Map();
    const assertReached = (id: string, child: string) => {
      const isRelayed = byId(receipts, id).relays.some(({ session_id }) => session_id === child);
      assert.equal(isRelayed, byId(steers, id).relay, `Whether ${id} went to ${child}`);
    };
    for (const { event, atWork } of withChildren(replay)) {
      const { type, steer, turn_id, child_id } = event;
      if (type === 'steer.pending') for (const child of atWork) assertReached(steer.id, child);
      if (steer?.status === 'pending' || steer?.status === 'delivered') inForce.set(steer.id, steer);
      else if (steer) inForce.delete(steer.id);
      if (type !== 'task.started') continue;
      for (const { id, intent, persist, turn_id: own } of inForce.values()) {
        const hasWords = persist ? !byId(steers, id).isForgotten : own === turn_id && restarts === 0;
        if (hasWords && intent !== 'stop') assertReached(id, child_id);
      }
    }
  },

  'a relay that was delivered reached the model, under a key of its own'({ children, steers, requests }) {
    const answered = requests.filter((request) => request.answered);
    for (const { id, words } of steers) {
      const relays = children.flatMap(({ receipts }) => receipts).filter(({ relay_of }) => relay_of === id);
      const carriers = answered.filter((request) => markersOf(request).some(({ text }) => words.includes(text)));
      const ofChildren = carriers.filter(({ body }) => body.tools.every(({ name }) => name !== 'task'));
      const delivered = relays.filter(({ status }) => status === 'delivered');
      assert.ok(new Set(ofChildren.map(({ system }) => system)).size >= delivered.length, `${words} did not arrive`);
    }
  },

  'an unpersisted steer is on disk only if it became a message where it was sent'(played) {
    const { steers, wordsOnDisk } = played;
    assert.ok(!wordsOnDisk.has('<OUT-OF-BAND>'), 'A marker is on disk');
    for (const { id, words } of steers.filter(({ persist }) => !persist)) {
      const stored = words.filter((word) => wordsOnDisk.has(word));
      assert.ok(stored.length <= Number(inHistory(byId(receiptsOf(played), id))), `The disk has [${stored}] of ${id}`);
    }
  },

  "a root's usage has its children's, once"({ session, turns, children }) {
    const read = (items) => items.reduce((sum, { usage }) => sum + usage.cache_read_input_tokens, 0);
    const all = children.map((child) => child.session);
    assert.equal(read([session]), read(all));
    for (const turn of turns) assert.equal(read([turn]), read(all.filter(({ parent }) => parent.turn_id === turn.id)));
  },

  'no turn fails for a fault of the server'({ turns, children }) {
    for (const { reason, error } of [...turns, ...children.flatMap((child) => child.turns)])
      if (reason === 'internal_error') assert.match(error.code, /^(storage_failed|crash_loop)$/, error.message);
  },
};

const statesOf = ({ replay, children }): string[] => [
  ...replay.flatMap(({ type, child_id, job }) => (child_id || job?.child_id ? type : [])),
  ...children.flatMap(({ receipts, turns, replay }) => [
    ...receipts.map(({ relay_of, status }) => `${relay_of ? 'relay' : 'direct'} ${status}`),
    ...[`child ${turns[0].reason}`, ...replay.map(({ type }) => `child ${type}`)],
  ]),
];

const QUICK_RUN_STATES = ['job.started', 'relay delivered', 'child answered'];
const LONG_RUN_STATES = [
  ...['tool.waiting', 'tool.approved', 'relay dropped', 'relay retracted', 'direct delivered'],
  ...['user', 'stopped', 'model_error', 'turn.paused', 'turn.recovered', 'job.started'].map((each) => `child ${each}`),
];

async function startRig() {
  const [app, store] = [await App.create(), new UnreliableStore()];
  const risky = { name: 'risky', input_schema: { type: 'object' }, run: () => 'done' };
  await app.listen({ tools: [risky], idleEvictMs: 5, maxTasks: MAX_TASKS, wrapStore: store.wrap });
  return { app, store };
}

test.for(SEEDS)(
  'a root and its children keep their promises through the sequences of seed %i',
  { timeout: 0 },
  (seed) =>
    playAll(seed, {
      sequences: FAMILY_SEQUENCES,
      runs: Math.ceil(RUNS / 4),
      startRig,
      play: ({ app, store }, sequence) => new FamilyPlay(app, store).run(sequence),
      invariants: INVARIANTS,
      statesOf,
      mustReach: [...(RUNS >= 40 ? QUICK_RUN_STATES : []), ...(RUNS >= 400 ? LONG_RUN_STATES : [])],
    }),
);
