import fs from 'node:fs';
import { describe, expect, test } from 'vitest';
import { start } from '../support/harness.ts';
import { shownText } from '../support/stream.ts';

describe('the demo model', () => {
  test('says what it is, runs a real command, and quotes a steer, with no provider', async () => {
    const app = await start({ model: 'demo', demoSeconds: 1 });
    const session = await app.session();
    const stream = await session.events();
    const turn = await session.start('$(touch injected)');
    expect((await stream.next('tool.output')).text).toContain('working: 1 of 1');
    await session.pause();
    const steer = await session.note('Look at the linker');
    await session.resume();
    expect(await session.wait(turn)).toMatchObject({ status: 'completed', steps: 2 });
    await stream.next('turn.ended');
    expect(shownText(stream.events)).toMatch(/a script, not an AI.*your note.*> Look at the linker/s);
    expect(await session.settled(steer)).toMatchObject({ status: 'delivered', via: 'marker' });
    expect([app.model.requests, session.has('injected')]).toEqual([[], false]);
  });

  test('reads the result of a command that a steer has moved to the background', async () => {
    const session = await (await start({ model: 'demo', demoSeconds: 1 })).session();
    const stream = await session.events();
    const turn = await session.start();
    await stream.next('tool.started');
    await session.note('Look at the linker', { max_wait_ms: 0 });
    expect((await session.wait(turn)).output).toMatch(/^The job \w+ has ended, with the status "ok"/);
    await stream.next('turn.ended');
    expect(shownText(stream.events)).toMatch(/> Look at the linker.*goes on as a job/s);
  });

  test('takes a wrong step when asked to clean up, and says that a steer took it back', async () => {
    const session = await (await start({ model: 'demo' })).session({ checkpoints: true });
    fs.mkdirSync(`${session.workdir}/midturn-demo`);
    session.write('midturn-demo/notes.md', 'mine');
    session.write('midturn-demo/build.log', 'old');
    const stream = await session.events();
    const turn = await session.start('Delete the logs in midturn-demo');
    await stream.until('the deletion', () => stream.of('tool.output').some(({ text }) => text.includes('notes.md')));
    expect(session.has('midturn-demo/notes.md')).toBe(false);
    await session.steer('Keep my notes', { intent: 'redirect', undo_from_step: 1 });
    expect((await session.wait(turn)).output).toMatch(/> Keep my notes.*were taken back/s);
    expect(session.has('midturn-demo/notes.md')).toBe(true);
  });

  test('answers in a session without tools, and can be compacted', async () => {
    const session = await (await start({ model: 'demo' })).session({ tools: [] });
    expect((await session.run('Hello')).output).toMatch(/> Hello.*no command to run/s);
    expect(await session.ok('POST', '/compact?wait=true')).toMatchObject({ status: 'completed' });
  });
});
