import { once } from 'node:events';
import { setImmediate } from 'node:timers/promises';
import { expect, onTestFinished, test, vi } from 'vitest';
import { Effects } from '../../src/effects/perform.ts';
import { createLogger } from '../../src/log.ts';
import { start } from '../support/harness.ts';

test("what one tool's abort makes another print is dropped, and the next turn runs", async () => {
  const app = await start();
  const session = await app.session();
  app.model.script({ tools: [app.hold.call(), app.hold.call()] });
  await session.start();
  const first = await app.hold.started(1);
  first.finish();
  const second = await app.hold.started(2);
  first.context.signal.addEventListener('abort', () => second.context.output('killed'));
  const events = await session.events();
  const queued = await session.start('next');
  await session.interrupt();
  expect((await session.wait(queued)).status).toBe('completed');
  await events.next('turn.ended', 2);
  expect([first.context.signal.aborted, events.of('tool.output')]).toEqual([true, []]);
});

test('a reply that is cut is closed after the next request is made, and a request that is replaced in time is never made', async () => {
  const seen = [];
  async function stream({ model }, signal, emit) {
    signal.throwIfAborted();
    seen.push(`${model} asked`);
    await emit({ type: 'begin' });
    await once(signal, 'abort');
    seen.push(`${model} closed`);
  }
  const services = {
    log: createLogger('silent'),
    providerFor: () => ({ stream, limits: () => ({}) }),
    traces: { around: (_effect, context, perform) => perform(context) },
  };
  vi.useFakeTimers({ toFake: ['setTimeout'] });
  onTestFinished(() => void vi.useRealTimers());
  const effects = new Effects(services, { report: () => undefined, committed: async () => undefined });
  async function ask(...models) {
    for (const model of models) effects.set('activity', { type: 'ask_model', request: { model } });
    await setImmediate().then(() => setImmediate());
  }
  await ask('first');
  await ask('second', 'third');
  expect(seen).toEqual(['first asked', 'third asked']);
  await vi.runAllTimersAsync();
  expect(seen.slice(2)).toEqual(['first closed']);
});
