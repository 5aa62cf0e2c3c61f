import { expect, test } from 'vitest';
import { next } from '../../src/agent/next.ts';
import { newTurnState } from '../../src/agent/state.ts';

function deepFreeze<Value>(value: Value): Value {
  if (value && typeof value === 'object') Object.values(Object.freeze(value)).forEach(deepFreeze);
  return value;
}

/**
 * What `next` says, in words, of a running turn that differs from a new one by `given`. A call is "name state check",
 * a job is its status and perhaps "detached" or "client",
 * and a steer is its intent. `sizes` are those of the messages, in bytes. The tool `read` is read-only, and `deploy` needs an approval. All of it is frozen.
 */
function decide({ row = {}, calls = [], pending = [], placed = [], history = {}, ...given }): string {
  const { jobs = [], contextTokens, maxJobs = 16, now = 0, max_wait_ms = null, ...rest } = given;
  const { learnedWindow, sizes = [200, 200, 200], summary, ...state } = rest;
  const messageOf = (size: number, i: number) => {
    return { position: i + 1, role: i % 2 ? 'assistant' : 'user', content: [{ type: 'text', text: 'x'.repeat(size) }] };
  };
  const messages = sizes.map(messageOf).slice(summary?.through);
  const callOf = (text: string, place: number) => {
    const [name, state = 'planned', check = 'passed'] = text.split(' ');
    return { row: { name, state, place }, runner: { runsOn: 'server', readOnly: name === 'read' }, check };
  };
  const steers = [...placed.map((intent) => [intent, 'sending']), ...pending.map((intent) => [intent, 'pending'])];
  const turn = {
    ...newTurnState({ kind: 'regular', status: 'running', progress: 'working', steps: 0, prompt: 3, ...row }),
    prompt: { limits: { window: 1000, learnedWindow }, window: { messages, last: messages.at(-1), summary } },
    calls: calls.map(callOf),
    steers: new Map(steers.map(([intent, status], id) => [id, { id, intent, status, max_wait_ms }])),
    placed: new Map(placed.map((intent, id) => [id, { intent }])),
    ...state,
  };
  const jobOf = (text: string) => ({
    row: {
      status: text.split(' ')[0],
      detached: text.endsWith('detached'),
      deadline: text.endsWith('client') ? 'soon' : null,
    },
  });
  const byId = new Map(jobs.map((text, id) => [id, jobOf(text)]));
  const around = { owner: null, approval: ['deploy'], max_steps: 5, contextTokens, maxJobs, now, jobs: byId };
  const action = next(
    deepFreeze(turn),
    deepFreeze({ ...around, history: { length: 3, tokens: 0, summarised: 0, ...history } }),
  );
  if (action?.end) return `${action.end.status} ${action.end.reason}`;
  if (action?.through) return `compact ${action.through}`;
  return action?.call ? `${action.type} ${action.call.row.place}` : (action?.type ?? 'wait');
}

const writing = { type: 'writing', isLast: false };
const clock = { total: 0, startedAt: 0, acceptedAt: new Map() };
const steered = { calls: ['bash running'], pending: ['note'], max_wait_ms: 100, clock };
const paused = { status: 'paused' };
const [answered, cut] = [{ progress: 'answered' }, { progress: 'cut' }];

// biome-ignore format: one row a line
test.each([
  ['a new turn loads its history', { prompt: undefined }, 'load_history'],
  ['a turn with its history asks the model', {}, 'ask_model'],
  ['a turn waits for its activity', { activity: { type: 'backing_off' }, pending: ['stop'] }, 'wait'],

  ['a note or a constraint lets the reply finish', { activity: writing, pending: ['note', 'constraint'] }, 'wait'],
  ['a correction cuts the reply', { activity: writing, pending: ['correction'] }, 'cut_reply'],
  ['a stop cuts the reply', { activity: writing, pending: ['stop'] }, 'cut_reply'],
  ['a correction does not cut the reply to itself', { activity: writing, placed: ['correction'] }, 'wait'],
  ['nothing cuts the last reply', { activity: { ...writing, isLast: true }, pending: ['correction'] }, 'wait'],

  ['an answer ends the turn', { row: answered }, 'completed answered'],
  ['an answer ends even a paused turn', { row: { ...answered, ...paused } }, 'completed answered'],
  ['a pending steer keeps an answered turn going', { row: answered, pending: ['note'] }, 'ask_model'],
  ['the reply to a stop ends the turn', { row: { progress: 'stopped' }, pending: ['note'] }, 'completed stopped'],
  ['a cut reply is followed by its steer', { row: cut, pending: ['correction'] }, 'ask_model'],
  ['a cut reply whose steer was retracted ends the turn', { row: cut }, 'interrupted user'],
  ['a cut reply waits for another steer while paused', { row: { ...cut, ...paused } }, 'wait'],
  ['the last step may be taken', { row: { steps: 4 } }, 'ask_model'],
  ['no steer buys a step beyond the last', { row: { steps: 5 }, pending: ['note'] }, 'completed max_steps'],
  ['the calls of the last step still run', { row: { steps: 5 }, calls: ['bash'] }, 'start_call 0'],
  ["the model's error fails the turn", { error: { code: 'refused' }, pending: ['note'] }, 'failed model_error'],

  ['a pause holds the model back', { row: paused, pending: ['correction'] }, 'wait'],
  ['a pause holds calls back, and skips none yet', { row: paused, calls: ['bash'], pending: ['constraint'] }, 'wait'],
  ['a stop overrides a pause', { row: paused, pending: ['stop'] }, 'ask_model'],
  ['a stop overrides a pause in a retry too', { row: paused, placed: ['stop'] }, 'ask_model'],

  ['plugins check a call before it is approved', { calls: ['deploy planned due'] }, 'check_call 0'],
  ['a call waits for its check', { calls: ['bash planned running'] }, 'wait'],
  ['a call asks for the approval that it needs', { calls: ['deploy'] }, 'ask_approval 0'],
  ['a call that awaits approval holds back the next', { calls: ['deploy waiting', 'bash'] }, 'wait'],
  ['an approved call starts', { calls: ['deploy approved'] }, 'start_call 0'],
  ['calls run in order', { calls: ['bash finished', 'bash', 'bash'] }, 'start_call 1'],
  ['neighbouring reads run together', { calls: ['read running', 'read'] }, 'start_call 1'],
  ['a read waits for a write before it', { calls: ['bash running', 'read'] }, 'wait'],
  ['a write waits for a read, and no read overtakes it', { calls: ['read running', 'bash', 'read'] }, 'wait'],
  ['a note skips no call', { calls: ['bash'], pending: ['note'] }, 'start_call 0'],
  ['a constraint skips a call that has not started', { calls: ['bash'], pending: ['constraint'] }, 'skip_call 0'],
  ['a correction skips a call that awaits approval', { calls: ['deploy waiting'], pending: ['correction'] }, 'skip_call 0'],
  ['a stop waits for a running call', { calls: ['bash running'], pending: ['stop'] }, 'wait'],

  ['a steer waits for a call until its time is up', { ...steered, now: 99 }, 'wait'],
  ['and then moves it', { ...steered, now: 100 }, 'move_calls'],
  ['but not during a pause', { ...steered, now: 100, row: paused }, 'wait'],
  ['nor past the limit on jobs', { ...steered, now: 100, jobs: ['running detached'], maxJobs: 1 }, 'wait'],
  ['nor at the last step', { ...steered, now: 100, row: { steps: 5 } }, 'wait'],
  ['nor past an approval', { ...steered, now: 100, calls: ['deploy waiting'] }, 'wait'],
  ['an answered turn waits for a call that it moved', { row: answered, jobs: ['running'] }, 'wait'],
  ['and asks again once one has ended', { row: answered, jobs: ['running', 'ok'] }, 'ask_model'],
  ['but not after its last step', { row: { ...answered, steps: 5 }, jobs: ['ok'] }, 'completed max_steps'],
  ['a turn at its limit waits for a call that it moved', { row: { steps: 5 }, jobs: ['running'] }, 'wait'],
  ["but not for a client's", { row: { steps: 5 }, jobs: ['running client'] }, 'completed max_steps'],
  ['nor if it is told to stop', { row: { steps: 5 }, jobs: ['running'], pending: ['stop'] }, 'completed max_steps'],
  ['no turn waits for a detached job', { row: answered, jobs: ['running detached', 'ok detached'] }, 'completed answered'],

  ['a window under four fifths full is left alone', { history: { tokens: 799 } }, 'ask_model'],
  ['a window four fifths full is compacted, but for the prompt', { history: { tokens: 800 } }, 'compact 2'],
  ['and for the last reply and its results', { history: { tokens: 800 }, sizes: Array(7).fill(200) }, 'compact 5'],
  ['unless that would free little', { history: { tokens: 800 }, sizes: [9, 9, 2000, 9, 9, 200, 200] }, 'ask_model'],
  ["the operator's limit replaces the window's", { history: { tokens: 100 }, contextTokens: 100 }, 'compact 2'],
  ['but not one that a refusal named', { history: { tokens: 480 }, contextTokens: 900, learnedWindow: 600 }, 'compact 2'],
  ['a request that was too long is compacted', { attempts: { summarise: { through: 1 } } }, 'compact 1'],
  ['a prompt with no reply is not compacted', { history: { tokens: 900 }, summary: { through: 2 } }, 'ask_model'],
  ['a compaction turn compacts however little there is', { row: { kind: 'compaction', prompt: null } }, 'compact 3'],
  ['and then ends, even if paused', { row: { kind: 'compaction', prompt: null, ...paused }, summary: { through: 3 } }, 'completed answered'],
])('%s', (_, given, expected) => {
  expect(decide(given)).toBe(expected);
});
