import { describe, expect, test } from 'vitest';
import { changeOf } from '../../src/client/changes.ts';
import { activeTurn, applyEvent, applyHistory, EMPTY_TRANSCRIPT, isLost, outputOf } from '../../src/client/client.ts';
import { NEVER_STARTED, textBlock } from '../../src/protocol/text.ts';

const NOW = '2027-01-01T00:00:00.000Z';

const fold = (events, from = EMPTY_TRANSCRIPT) => events.reduce(applyEvent, from);

const turn = (status, more = {}) => ({ id: 't', status, started_at: NOW, ended_at: null, waiting_for: [], ...more });
const steer = (status, text, more = {}) => ({
  id: 's',
  status,
  text,
  content: text && [textBlock(text)],
  relays: [],
  ...more,
});
const call = { call_id: 'c', name: 'bash', input: { command: 'make' } };
const job = (status) => ({ ...call, id: 'j', status, ended_at: status === 'running' ? null : NOW });
const reply = (id, ...content) => ({ id, turn_id: 't', role: 'assistant', content });
const use = (id = 'c') => ({ type: 'tool_use', id, name: call.name, input: call.input });
const results = (id, callId, is_error = false) => ({
  ...reply(id, { type: 'tool_result', tool_use_id: callId, content: [textBlock('whole')], is_error }),
  role: 'user',
});

const delta = (text, message_id = 'm') => ({ type: 'text.delta', message_id, text });
const completed = (message) => ({ type: 'message.completed', message });
const output = (text, call_id = 'c') => ({ type: 'tool.output', call_id, text });
const started = { type: 'tool.started', ...call };
const finished = (outcome) => ({ type: 'tool.finished', ...call, outcome, result: [textBlock('cut')] });
const thinking = { type: 'thinking.delta', text: 'Hmm.' };
const retrying = { type: 'model.retrying', id: '7', turn_id: 't', error: { message: 'overloaded' } };

/** The phase of the call after each event. */
const phases = (events) => events.map((_, n) => fold(events.slice(0, n + 1)).calls.get('c').phase);

describe('a reply', () => {
  test('is a draft until it is stored', () => {
    const writing = fold([thinking, delta('He'), delta('llo')]);
    expect(writing).toMatchObject({ draft: { id: 'm', text: 'Hello' }, thinking: 'Hmm.', messages: [] });
    const message = reply('m', textBlock('Hello'));
    expect(fold([completed(message)], writing)).toMatchObject({ draft: null, thinking: '', messages: [message] });
  });

  test('that a list already gave is not shown again by its events', () => {
    const message = reply('m', textBlock('Hello'));
    const listed = applyHistory(EMPTY_TRANSCRIPT, { messages: [message] });
    expect(fold([delta('Hello')], listed).draft).toBeNull();
    expect(fold([completed(message)], listed).messages).toEqual([message]);
  });

  test('goes when it is discarded, and stays when a queued turn is cancelled', () => {
    const writing = fold([delta('Half')]);
    const cancelled = turn('cancelled', { started_at: null, ended_at: NOW });
    expect(fold([{ type: 'message.discarded', reason: 'refusal' }], writing).draft).toBeNull();
    expect(fold([{ type: 'turn.ended', turn: cancelled }], writing).draft.text).toBe('Half');
  });

  test('does not inherit the thinking of an attempt that failed', () => {
    expect(fold([thinking, retrying, thinking]).thinking).toBe('Hmm.');
  });
});

describe('a call', () => {
  test("waits for its approval, and then for its client's result", () => {
    const waiting = (need) => ({ type: 'tool.waiting', ...call, for: need });
    const approved = { type: 'tool.approved', ...call, approved_by: 'ann' };
    const events = [completed(reply('m', use())), waiting('approval'), approved, started, waiting('result')];
    expect(phases([...events, finished('ok')])).toEqual(['planned', 'approval', 'approved', 'running', 'result', 'ok']);
  });

  test.each(['background', 'ok'])('whose outcome is %s is open until its job ends', (outcome) => {
    const [began, ended] = [job('running'), job('killed')].map((job) => ({ type: 'job.started', job }));
    const events = [started, began, finished(outcome), completed(results('r', 'c')), ended, began];
    expect(phases(events)).toEqual(['running', 'background', 'background', 'background', 'killed', 'killed']);
  });

  test('is not asked about again by a replay or a turn that is older than its list', () => {
    const listed = applyHistory(EMPTY_TRANSCRIPT, { calls: [{ ...call, state: 'approved' }] });
    const waiting = { ...call, for: 'approval' };
    const stale = [
      { type: 'tool.waiting', ...waiting },
      { type: 'turn.paused', turn: turn('paused', { waiting_for: [waiting] }) },
    ];
    expect(fold(stale, listed).calls.get('c').phase).toBe('approved');
  });

  test("that is listed as running still waits for its client's result", () => {
    const turns = [turn('waiting', { waiting_for: [{ ...call, for: 'result' }] })];
    const { calls } = applyHistory(EMPTY_TRANSCRIPT, { turns, calls: [{ ...call, state: 'running' }] });
    expect(calls.get('c').phase).toBe('result');
  });

  test('has its listed outcome, or else what its message says', () => {
    const messages = [reply('m', use()), results('r', 'c', true)];
    const calls = [{ ...call, state: 'finished', outcome: 'denied' }];
    expect(applyHistory(EMPTY_TRANSCRIPT, { messages, calls }).calls.get('c').phase).toBe('denied');
    expect(fold(messages.map(completed)).calls.get('c').phase).toBe('unsuccessful');
  });

  test('that never ran is skipped, though the end of its wait is `interrupted`', () => {
    const ended = { ...finished('interrupted'), result: [textBlock(NEVER_STARTED)] };
    expect(phases([{ type: 'tool.waiting', ...call, for: 'approval' }, ended])).toEqual(['approval', 'skipped']);
    expect(phases([started, finished('interrupted')])).toEqual(['running', 'interrupted']);
  });

  test('has the stored result in the end, whichever page its start is on', () => {
    const newer = applyHistory(EMPTY_TRANSCRIPT, { messages: [results('r', 'c')] });
    const both = applyHistory(newer, { messages: [reply('m', use())] });
    const replayed = fold([finished('ok'), completed(results('r', 'c'))], both);
    expect([newer.calls.size, both.messages.map(({ id }) => id)]).toEqual([0, ['m', 'r']]);
    for (const { calls } of [both, replayed]) expect(calls.get('c').result).toEqual([textBlock('whole')]);
  });

  test('keeps the end of its output in whole characters, after it has ended too', () => {
    const state = fold([started, output('😀'.repeat(15_000)), output('!'), finished('ok')]);
    expect(outputOf(state, 'c')).toBe(`[Earlier output is not shown]\n${'😀'.repeat(10_000)}!`);
    expect(state.liveOutput.size).toBe(0);
  });
});

describe('turns and steers', () => {
  const receipts = (...steers) => fold(steers.map((steer) => ({ type: 'steer.edited', steer }))).steers.get('s');

  test('a turn never moves backwards', () => {
    const running = fold([turn('running'), turn('queued')].map((turn) => ({ type: 'turn.queued', turn })));
    expect(activeTurn(running).status).toBe('running');
    const ended = { type: 'turn.ended', turn: turn('completed', { ended_at: NOW }) };
    expect(activeTurn(fold([ended, { type: 'turn.started', turn: turn('running') }], running))).toBeUndefined();
  });

  test('a steer never moves backwards, except that a restart makes it pending again', () => {
    expect(receipts(steer('delivered', 'a'), steer('pending', 'a')).status).toBe('delivered');
    const sending = fold([{ type: 'steer.sending', steer: steer('sending', 'a') }]);
    const recovered = fold([{ type: 'turn.recovered', turn: turn('running'), lost_steers: [] }], sending);
    expect(recovered.steers.get('s').status).toBe('pending');
  });

  test("a steer's words outlast a receipt that has none, but not being forgotten", () => {
    expect(receipts(steer('pending', 'a'), steer('dropped', null))).toMatchObject({ status: 'dropped', text: 'a' });
    const [kept, forgotten] = [
      steer('delivered', 'a', { persist: true }),
      steer('delivered', null, { persist: false }),
    ];
    expect(receipts(kept, forgotten)).toEqual(forgotten);
  });

  test('a restart marks the steers that it lost, delivered or not, and leaves no notice to outlast the pause', () => {
    const [read, unread, kept] = ['read', 'unread', 'kept'].map((id) => steer('delivered', id, { id }));
    const { steers, notices } = fold([
      ...[read, { ...unread, status: 'pending' }, kept].map((steer) => ({ type: 'steer.edited', steer })),
      { type: 'steer.dropped', steer: steer('dropped', null, { id: 'unread', reason: 'shutdown' }) },
      { type: 'turn.recovered', turn: turn('paused'), lost_steers: ['read', 'unread'] },
      { type: 'steer.delivered', steer: read },
    ]);
    expect([...steers.values()].filter(isLost).map(({ text }) => text)).toEqual(['read', 'unread']);
    expect(notices).toEqual([]);
  });

  test('an older list does not undo an edit', () => {
    const edited = fold([{ type: 'steer.edited', steer: steer('pending', 'new') }]);
    expect(applyHistory(edited, { steers: [steer('pending', 'old')] }).steers.get('s').text).toBe('new');
  });
});

test('a notice follows the last message of its turn, and a replay does not repeat it', () => {
  const { notices } = fold([completed(reply('m')), retrying, retrying]);
  expect(notices).toEqual([
    { text: 'Trying the model again: overloaded', level: 'warning', eventId: '7', anchorId: 'm' },
  ]);
});

describe('in a long session', () => {
  const steps = Array.from({ length: 500 }, (_, n) => [reply(`m${n}`, use(`c${n}`)), results(`r${n}`, `c${n}`)]).flat();

  test('a delta copies nothing that grows, and leaves the earlier transcript as it was', () => {
    const before = fold([started], applyHistory(EMPTY_TRANSCRIPT, { messages: steps }));
    const copy = structuredClone(before);
    const after = fold([thinking, delta('a'), delta('b'), output('c')], before);
    for (const part of ['messages', 'turns', 'steers', 'calls', 'notices']) expect(after[part]).toBe(before[part]);
    expect([after.liveOutput.size, before]).toEqual([1, copy]);
  });

  test('a front end that prints sees each message once, and keeps only the recent past and open calls', () => {
    let shown = fold([{ type: 'job.started', job: job('running') }]);
    const printed = steps.map((message) => {
      const change = changeOf(shown, completed(message));
      shown = change.after;
      return change.message;
    });
    expect(printed).toEqual(steps);
    expect(shown.messages.length + shown.calls.size).toBeLessThan(100);
    expect(shown.calls.get('c').phase).toBe('background');
  });
});

test("a task's job is not a child's call, and a child's call that becomes a job has ended", () => {
  const ofChild = { ...call, call_id: 'inner', child_id: 'child' };
  const { calls } = fold([
    { type: 'job.started', job: { ...job('running'), child_id: 'child' } },
    { type: 'tool.waiting', ...ofChild, for: 'approval' },
    { type: 'tool.finished', ...ofChild, outcome: 'background', result: [] },
  ]);
  expect([...calls.values()]).toMatchObject([
    { child_id: undefined, phase: 'background' },
    { child_id: 'child', phase: 'ok' },
  ]);
});

test('a rewind and a failed checkpoint each have a notice', () => {
  const { notices } = fold([
    { type: 'files.rewound', restored: 2, conflicts: 1, error: null },
    { type: 'files.rewound', restored: 0, conflicts: 0, error: 'The disk is full.' },
    { type: 'checkpoint.failed', call_id: 'c', error: 'The disk is full.' },
  ]);
  expect(notices.map(({ text }) => text)).toEqual([
    'A rewind put back 2 paths, and left 1 path in conflict.',
    'A rewind failed: The disk is full.',
    'A checkpoint failed, so a rewind may miss what a call changed: The disk is full.',
  ]);
});
