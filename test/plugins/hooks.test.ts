import { getEventListeners } from 'node:events';
import { pino } from 'pino';
import { afterEach, beforeEach, describe, expect, it, vi } from 'vitest';
import { Plugins } from '../../src/plugins/hooks.ts';
import { gate } from '../support/gate.ts';

const TIMEOUT_MS = 5000;
const IDS = { session_id: 'ses_1', turn_id: 'turn_1' };
const CALL = { ...IDS, call_id: 'toolu_1', name: 'bash', input: { command: 'ls' } };
const TURN = { ...IDS, user_message: 'hi', metadata: { team: { name: 'web' } }, history: () => [] };

const hang = () => new Promise(() => undefined);
const throwing = (thrown: unknown) => () => {
  throw thrown;
};

/** A host of one plugin for each function, all on the same hook. */
function hostOf(hook: string, functions: object, level = 'info') {
  const [lines, failures] = [[], []];
  const log = pino({ level }, { write: (line) => lines.push(JSON.parse(line)) });
  const plugins = Object.entries(functions).map(([name, run]) => ({ name, hooks: { [hook]: run } }));
  const host = new Plugins(plugins, { timeoutMs: TIMEOUT_MS, log, onFailure: (failure) => failures.push(failure) });
  const turn = new AbortController();
  const gather = (more = {}) => host.gatherContext({ ...TURN, ...more }, turn.signal);
  return { host, lines, failures, turn, gather, check: () => host.checkCall(CALL, turn.signal) };
}

beforeEach(() => void vi.useFakeTimers());
afterEach(() => void vi.useRealTimers());

describe('pre_llm_call', () => {
  it('runs side by side, and keeps plugin order', async () => {
    const secondRan = gate();
    const { gather } = hostOf('pre_llm_call', {
      first: () => secondRan.then(() => 'one'),
      second: () => {
        secondRan.open();
        return { context: 'two \ud83d' };
      },
    });
    expect((await gather()).context).toEqual([
      { source: 'first', text: 'one' },
      { source: 'second', text: 'two \ufffd' },
    ]);
  });

  it.each([undefined, null, '', ' \n\u0085', {}, { context: null }, { context: ' ' }])(
    '%j adds nothing',
    async (answer) => {
      expect(await hostOf('pre_llm_call', { quiet: () => answer }).gather()).toEqual({ context: [], failures: [] });
    },
  );

  it.each([[1], [true], [['a']], [{ context: 1 }], [{ context: 'a', system_prompt: 'b' }], [new Map()]])(
    '%o is an invalid result',
    async (answer) => {
      const { gather, lines } = hostOf('pre_llm_call', { odd: () => answer });
      const failures = [{ plugin: 'odd', hook: 'pre_llm_call', reason: 'invalid_result' }];
      expect(await gather()).toEqual({ context: [], failures });
      expect(lines[0].hint).toContain('{context: string}');
    },
  );

  it('a hook that fails in any way leaves the others alone', async () => {
    const { gather, failures } = hostOf('pre_llm_call', {
      throws: throwing(new Error('x')),
      rejects: () => Promise.reject(Object.create(null)),
      getter: () => Object.defineProperty({}, 'context', { get: throwing(null) }),
      hangs: hang,
      good: () => 'fine',
    });
    const gathered = gather();
    await vi.advanceTimersByTimeAsync(TIMEOUT_MS);
    const { context, failures: reported } = await gathered;
    expect(context).toEqual([{ source: 'good', text: 'fine' }]);
    expect(reported.map(({ reason }) => reason)).toEqual(['threw', 'threw', 'threw', 'timeout']);
    expect(failures).toHaveLength(4);
  });

  it('a time-out aborts that hook alone, and its late failure is not a second one', async () => {
    const slow = vi.fn(({ signal }) => new Promise((_, reject) => signal.addEventListener('abort', reject)));
    const quick = vi.fn();
    const { gather, failures } = hostOf('pre_llm_call', { slow, quick });
    await Promise.all([gather(), vi.advanceTimersByTimeAsync(TIMEOUT_MS)]);
    expect([slow, quick].map((hook) => hook.mock.calls[0][0].signal.reason?.name)).toEqual(['TimeoutError', undefined]);
    expect(failures).toEqual([{ plugin: 'slow', hook: 'pre_llm_call', reason: 'timeout' }]);
  });

  it('an interrupt ends the wait at once, is no failure, and leaves nothing behind', async () => {
    const hangs = vi.fn(hang);
    const { gather, turn } = hostOf('pre_llm_call', { hangs });
    const gathered = gather();
    turn.abort();
    expect(await gathered).toEqual({ context: [], failures: [] });
    expect(hangs.mock.calls[0][0].signal.aborted).toBe(true);
    expect([vi.getTimerCount(), getEventListeners(turn.signal, 'abort').length]).toEqual([0, 0]);
  });

  it("many plugins do not trip Node's warning about listeners", async () => {
    const many = Object.fromEntries(Array.from({ length: 20 }, (_, i) => [`p${i}`, () => 'text']));
    const warn = vi.spyOn(process, 'emitWarning');
    expect((await hostOf('pre_llm_call', many).gather()).context).toHaveLength(20);
    expect(warn).not.toHaveBeenCalled();
  });

  it('the history is fetched only if it is read, and once for all hooks', async () => {
    const history = vi.fn(() => []);
    await hostOf('pre_llm_call', { blind: ({ user_message }) => user_message }).gather({ history });
    expect(history).toHaveBeenCalledTimes(0);
    const reads = ({ conversation_history }) => `${conversation_history.length}`;
    await hostOf('pre_llm_call', { a: reads, b: reads }).gather({ history });
    expect(history).toHaveBeenCalledTimes(1);
  });

  it('no hook can change what is stored, or what another sees', async () => {
    const stored = [{ role: 'user', content: [{ type: 'text', text: 'kept' }] }];
    const { gather } = hostOf('pre_llm_call', {
      text: (turn) => Object.assign(turn.conversation_history[0].content[0], { text: 'lost' }),
      list: (turn) => turn.conversation_history.pop(),
      metadata: (turn) => Object.assign(turn.metadata.team, { name: 'lost' }),
      witness: (turn) => `${turn.conversation_history[0].content[0].text} ${turn.metadata.team.name}`,
    });
    expect((await gather({ history: () => stored })).context).toEqual([{ source: 'witness', text: 'kept web' }]);
    expect([stored[0].content[0].text, Object.isFrozen(stored[0])]).toEqual(['kept', false]);
  });
});

describe('pre_tool_call', () => {
  it('lets a call through when no plugin objects', async () => {
    expect(await hostOf('pre_tool_call', { a: () => undefined, b: () => ({ block: null }) }).check()).toEqual({});
  });

  it('stops at the first plugin that blocks', async () => {
    const later = vi.fn();
    const { check } = hostOf('pre_tool_call', {
      a: () => null,
      b: ({ input }) => ({ block: `no ${input.command}` }),
      later,
    });
    expect(await check()).toEqual({ blocked: 'Blocked by the plugin "b": no ls' });
    expect(later).not.toHaveBeenCalled();
  });

  it.each([
    ['throws', 'threw', throwing(new Error('private'))],
    ['changes the input', 'threw', ({ input }) => Object.assign(input, { command: 'pwd' })],
    ['hangs', 'timeout', hang],
    ['returns false', 'invalid_result', () => false],
    ['returns a string', 'invalid_result', () => 'no'],
    ['returns an error', 'invalid_result', () => new Error('private')],
    ['gives no reason', 'invalid_result', () => ({ block: '' })],
    ['misspells the key', 'invalid_result', () => ({ blocked: 'no' })],
  ])('a hook that %s blocks the call', async (_, reason, guard) => {
    const checked = hostOf('pre_tool_call', { guard }).check();
    await vi.advanceTimersByTimeAsync(TIMEOUT_MS);
    const { blocked, failure } = await checked;
    expect(failure).toEqual({ plugin: 'guard', hook: 'pre_tool_call', reason });
    expect(blocked).toContain('"guard"');
    expect(blocked).not.toContain('private');
  });

  it('does not let a call through unchecked after an interrupt', async () => {
    const { check, turn } = hostOf('pre_tool_call', { guard: () => undefined });
    turn.abort();
    expect(await check()).toEqual({ blocked: expect.stringContaining('interrupted') });
  });
});

describe('on_event', () => {
  it('is given every event but the deltas and tool output, in order', () => {
    const seen = [];
    const { host } = hostOf('on_event', { hangs: hang, sees: ({ event }) => seen.push(event.type) });
    for (const type of ['turn.started', 'text.delta', 'thinking.delta', 'tool.output', 'turn.ended'])
      host.notify({ type });
    expect(seen).toEqual(['turn.started', 'turn.ended']);
    expect([host.has('on_event'), host.has('pre_llm_call')]).toEqual([true, false]);
  });

  it('cannot change the event, and its failures are counted', async () => {
    const event = { type: 'turn.ended', turn: { status: 'completed' } };
    const vandal = (given) => Object.assign(given.event.turn, { status: 'failed' });
    const { host, failures } = hostOf('on_event', { vandal, hangs: hang });
    host.notify(event);
    await vi.advanceTimersByTimeAsync(TIMEOUT_MS);
    expect(event.turn.status).toBe('completed');
    expect(failures.map(({ plugin, reason }) => `${plugin} ${reason}`)).toEqual(['vandal threw', 'hangs timeout']);
  });
});

it("the log has an error's kind and place, and its message only at the debug level", async () => {
  const quotes = () => {
    throw new RangeError('private words\n    at private:1');
  };
  const [usual, debug] = ['info', 'debug'].map((level) => hostOf('pre_llm_call', { quotes }, level));
  await Promise.all([usual.gather(), debug.gather()]);
  expect(usual.lines).toMatchObject([
    { plugin: 'quotes', error: 'RangeError', at: expect.stringContaining('hooks.test') },
  ]);
  expect(JSON.stringify(usual.lines)).not.toContain('private');
  expect(debug.lines[0].message).toContain('private words');
});
