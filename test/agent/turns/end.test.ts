import { describe, expect, test, vi } from 'vitest';
import * as views from '../../../src/db/views.ts';
import { expectProblem, start } from '../../support/harness.ts';
import { textOf } from '../../support/prompt.ts';

/** Makes the next ending throw at its last step, the `turn.ended` event, when all its other changes have been made. */
function breakNextEnding(): void {
  const { turnInEvent } = views;
  const spy = vi.spyOn(views, 'turnInEvent').mockImplementation((row) => {
    if (!row.ended_at) return turnInEvent(row);
    spy.mockRestore();
    throw new Error('a bug');
  });
}

const FAILED = { status: 'failed', reason: 'internal_error', error: { code: 'internal_error', message: 'a bug' } };

describe('when ending a turn throws', () => {
  test('no part of an interrupt is stored, the turn fails, and the session goes on', async () => {
    const app = await start();
    const session = await app.session();
    const { turn, run } = await session.busy();
    await session.note('use pnpm');
    await session.start('queued');
    breakNextEnding();
    expectProblem(await session.post('/interrupt'), 500, 'internal_error');
    expect(run.context.signal.aborted).toBe(true);

    expect(await session.wait(turn)).toMatchObject(FAILED);
    expect(await session.idle()).toMatchObject([FAILED, { reason: 'answered' }, { reason: 'answered' }]);
    expect(await session.get()).toMatchObject({ status: 'idle', active_turn_id: null });
    // The interrupt would have dropped the steer, and answered the call with "Interrupted".
    const stream = await session.events();
    await stream.next('turn.ended', 3);
    expect(stream.types.filter((type) => /^(steer|tool)\./.test(type))).toEqual([
      ...['tool.started', 'steer.pending'],
      ...['tool.finished', 'steer.promoted'],
    ]);
    expect(app.model.last.raw).toMatch(/outcome unknown.*use pnpm.*queued/);
  });

  test('a final reply is discarded with its ending, and a caller who waits is told of the failure', async () => {
    const app = await start();
    const session = await app.session();
    breakNextEnding();
    expect(await session.run('first')).toMatchObject({ ...FAILED, steps: 0, output: null });
    expect(await session.get()).toMatchObject({ status: 'idle', active_turn_id: null });
    expect(await session.run('second')).toMatchObject({ reason: 'answered' });
    expect((await session.list('/messages')).map(({ content }) => textOf(content))).toEqual(['first', 'second', 'ok']);
  });
});
