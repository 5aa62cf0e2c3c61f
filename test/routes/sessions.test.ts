import fs from 'node:fs';
import { describe, expect, test } from 'vitest';
import { tablesWith } from '../db/connect.ts';
import { expectProblem, start } from '../support/harness.ts';
import { assertExtends, textOf } from '../support/prompt.ts';
import { canary, IMAGE } from '../support/tools.ts';

const idsOf = (items) => items.map(({ id }) => id);

/** The pages of a list, each as its ids. `between` runs after each page. */
async function pagesOf(app, route: string, between = async () => undefined, cursor = '') {
  const page = await app.ok('GET', `${route}${cursor && `&cursor=${cursor}`}`);
  await between();
  return [idsOf(page.data), ...(page.next_cursor ? await pagesOf(app, route, between, page.next_cursor) : [])];
}

describe('PATCH', () => {
  const changes = { title: 'New', metadata: { a: null }, persist_steers: true, approval: ['hold'] };

  test('changes only what it names, for good, and null clears', async () => {
    const app = await start();
    const session = await app.session({ title: 'Old', metadata: { old: 1 }, max_steps: 9 });
    const feed = await app.stream('GET', '/events');
    expect(await session.ok('PATCH', '', { title: 'New' })).toMatchObject({ title: 'New', metadata: { old: 1 } });
    expect((await feed.next('session.updated')).session.title).toBe('New');
    expect((await session.ok('PATCH', '', changes)).metadata).toEqual(changes.metadata);
    await app.crash();
    expect(await session.ok('PATCH', '', {})).toMatchObject({ ...changes, max_steps: 9 });
    const cleared = await session.ok('PATCH', '', {
      title: null,
      metadata: null,
      persist_steers: null,
      approval: null,
    });
    expect([cleared.title, cleared.metadata, cleared.persist_steers, cleared.approval]).toEqual([null, {}, false, []]);
  });

  test('refuses a fixed setting or an unknown tool, and then changes nothing', async () => {
    const app = await start();
    const session = await app.session();
    const before = await session.get();
    for (const [wrong, word] of [
      [{ instructions: 'x' }, 'instructions'],
      [{ max_steps: null }, 'max_steps'],
      [{ approval: ['bsah'] }, 'bsah'],
    ]) {
      const answer = await session.call('PATCH', '', { title: 'New', ...wrong });
      expect(expectProblem(answer, 400, 'invalid_request').detail).toContain(word);
    }
    expect(await session.get()).toEqual(before);
  });

  test('takes effect in the running turn, and leaves its prompt alone', async () => {
    const app = await start();
    const session = await app.session();
    const { finish } = await session.busy();
    await session.ok('PATCH', '', changes);
    expect(await session.note('standing')).toMatchObject({ persist: true });
    app.model.script({ tools: [app.hold.call()] });
    expect(await finish()).toMatchObject({ status: 'waiting', waiting_for: [{ name: 'hold', for: 'approval' }] });
    assertExtends(...app.model.requests);
  });
});

describe('a list', () => {
  test('of sessions is newest first, and neither repeats nor skips while sessions come and go', async () => {
    const app = await start();
    const ids = [];
    for (let i = 0; i < 5; i++) ids.push((await app.session()).id);
    const [a, b, c, d, e] = ids;
    expect(await pagesOf(app, '/sessions?limit=2&order=asc')).toEqual([[a, b], [c, d], [e]]);
    expect(await pagesOf(app, '/sessions?limit=5')).toEqual([[e, d, c, b, a]]);
    const churn = async () => void (await Promise.all([app.session(), app.call('DELETE', `/sessions/${d}`)]));
    expect(await pagesOf(app, '/sessions?limit=2', churn)).toEqual([[e, d], [c, b], [a]]);
  });

  test('of sessions can be of one status', async () => {
    const app = await start();
    const [idle, running, paused] = [await app.session(), await app.session(), await app.session()];
    await running.busy();
    await paused.busy();
    await paused.pause();
    for (const [status, session] of Object.entries({ idle, running, paused })) {
      expect(await pagesOf(app, `/sessions?limit=1&status=${status}`)).toEqual([[session.id]]);
    }
    expect(await pagesOf(app, '/sessions?status=waiting')).toEqual([[]]);
  });

  test('of messages, turns or steers is oldest first, or newest on request', async () => {
    const app = await start();
    const session = await app.session();
    for (const text of ['one', 'two', 'three']) await session.note(text).then(() => session.idle());
    for (const [route, length] of [
      ['/messages', 6],
      ['/turns', 3],
      ['/steers', 3],
    ]) {
      const items = await session.list(route);
      const times = items.map(({ created_at }) => created_at);
      expect([items.length, times]).toEqual([length, times.toSorted()]);
      expect((await pagesOf(app, `${session.path}${route}?limit=2`)).flat()).toEqual(idsOf(items));
      expect((await pagesOf(app, `${session.path}${route}?limit=2&order=desc`)).flat()).toEqual(idsOf(items).reverse());
      expectProblem(await app.call('GET', `/sessions/ses_none${route}`), 404, 'not_found');
    }
  });

  test('refuses a bad parameter by name', async () => {
    const app = await start();
    for (const query of ['limit=0', 'limit=1001', 'limit=1.5', 'limit=x', 'cursor=x', 'order=up', 'status=busy']) {
      const { detail } = expectProblem(await app.call('GET', `/sessions?${query}`), 400, 'invalid_request');
      expect(detail).toContain(query.split('=')[0]);
    }
  });
});

describe('an injected message', () => {
  test('starts no turn, and is read with the next prompt, in memory or not', async () => {
    const app = await start();
    const session = await app.session();
    const content = [{ type: 'text', text: 'one' }, IMAGE];
    const message = await session.ok('POST', '/messages', { content }, 201);
    expect(message).toMatchObject({ role: 'user', turn_id: null, content });
    expect((await session.event('message.completed')).message).toEqual(message);
    await app.crash();
    await session.ok('POST', '/messages', { text: 'two' }, 201);
    expect([await session.list('/turns'), app.model.requests]).toEqual([[], []]);
    await session.run('three');
    expect(textOf(app.model.last.last)).toBe('one\ntwo\nthree');
  });

  test('is refused during a turn, when blank and when larger than the window', async () => {
    const app = await start({ maxPromptTokens: 100 });
    const session = await app.session();
    expectProblem(await session.post('/messages', { text: ' ' }), 400, 'invalid_request');
    expectProblem(await session.post('/messages', { text: 'long '.repeat(200) }), 413, 'too_large');
    const { turn } = await session.busy();
    expect(expectProblem(await session.post('/messages', { text: 'x' }), 409, 'session_busy').active_turn_id).toBe(
      turn.id,
    );
    expect(await session.list('/messages')).toHaveLength(2);
  });
});

describe('DELETE', () => {
  test('stops a busy session and leaves no row, word or file of it, and all of its neighbour', async () => {
    const app = await start({ plugins: ['recall'] });
    const secret = canary();
    const fill = async (word: string) => {
      const session = await app.session({ title: word, metadata: { memory_scope: word } });
      const { finish } = await session.busy({ prompt: word });
      await session.note(word, { persist: true });
      await finish();
      app.model.script({ text: word });
      await session.ok('POST', '/compact?wait=true');
      await session.ok('POST', '/tokens', { scopes: [] }, 201);
      return session;
    };
    const [session, neighbour] = [await fill(secret), await fill('other')];
    const { run } = await session.busy();
    await session.start(secret);
    const stream = await session.events();
    const tables = tablesWith(app, neighbour.id);
    expect(tables).toEqual(expect.arrayContaining(['calls', 'events', 'messages', 'steers', 'summaries', 'tokens']));
    const asked = app.model.requests.length;

    await app.ok('DELETE', session.path, undefined, 204);
    expect(run.context.signal.aborted).toBe(true);
    expect(await stream.ended).toBe('closed');
    expect(stream.types.at(-1)).toBe('session.deleted');
    expect(fs.existsSync(session.workdir)).toBe(false);
    app.assertNotWritten(secret);

    run.finish(secret);
    for (const method of ['GET', 'DELETE']) expectProblem(await session.call(method, ''), 404, 'not_found');
    await app.restart({ plugins: [] });
    expect([tablesWith(app, session.id), tablesWith(app, neighbour.id)]).toEqual([[], tables]);
    expect(app.model.requests).toHaveLength(asked);
  });

  test('answers those who wait on the session, and two at once are one 204 and one 404', async () => {
    const app = await start();
    const session = await app.session();
    app.model.script({ tools: [app.hold.call()] });
    const waiting = session.post('/turns?wait=true', { text: 'go' });
    await app.hold.started(1);
    const answers = await Promise.all([session.call('DELETE', ''), session.call('DELETE', '')]);
    expect(answers.map(({ status }) => status).sort()).toEqual([204, 404]);
    expectProblem(await waiting, 404, 'not_found');
  });
});
