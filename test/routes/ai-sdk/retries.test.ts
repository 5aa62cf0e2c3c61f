import * as first from 'ai6-first';
import { describe, expect, test } from 'vitest';
import { eventually } from '../../support/files.ts';
import { gate } from '../../support/gate.ts';
import { start } from '../../support/harness.ts';
import { openChat, reload, VERSIONS } from './chat.ts';

describe.for(VERSIONS)('AI SDK %s', ([, ai]) => {
  /** `lose` makes the next POST fail: before it reaches the server, or once its answer has begun. */
  async function setUp() {
    const app = await start();
    const session = await app.session({ steer_intent: 'note' });
    const losses = [];
    const send = async (url, init) => {
      const lost = losses.shift();
      if (!lost) return fetch(url, init);
      if (lost === 'answer') await (await fetch(url, init)).body.cancel();
      throw new TypeError('Failed to fetch');
    };
    const turns = async () => (await session.list('/turns')).length;
    return { app, session, turns, chat: openChat(ai, app, session.id, { send }), lose: (what) => losses.push(what) };
  }

  describe.for(['regenerate', 'sendMessage'])('%s()', (retry) => {
    test.for(['request', 'answer'])('after a lost %s gives one turn', async (what) => {
      const { app, chat, lose, turns } = await setUp();
      const rest = gate();
      app.model.script({ text: ['Half', rest] });
      lose(what);
      await chat.sendMessage({ text: 'go' });
      expect(chat.status).toBe('error');
      const retried = chat[retry]();
      await eventually(() => chat.gist()).toEqual(['user: go', 'assistant: Half']);
      rest.open();
      await retried;
      expect([chat.error, await turns(), app.model.requests.length]).toEqual([undefined, 1, 1]);
    });

    test('after a lost steer gives one steer', async () => {
      const { session, chat, lose } = await setUp();
      const { finish } = await session.busy();
      lose('answer');
      await chat.sendMessage({ text: 'more' });
      const retried = chat[retry]();
      await eventually(() => chat.gist().at(-1)).toBe('assistant: <pending>');
      await Promise.all([finish(), retried]);
      expect(await session.list('/steers')).toMatchObject([{ status: 'delivered' }]);
    });
  });

  test('regenerate() shows a reply that nobody has seen, and then asks for another each time', async () => {
    const { app, session, chat, turns } = await setUp();
    const rest = gate();
    app.model.script({ text: ['One', rest] }, { text: 'Two' }, { text: 'Three' });
    void chat.sendMessage({ text: 'go' });
    await chat.shows('One');
    await chat.stop();
    await eventually(() => app.gauge('open_streams')).toBe(0);
    rest.open();
    await session.idle();
    for (const [index, text] of ['One', 'Two', 'Three'].entries()) {
      await chat.regenerate(index === 2 ? { messageId: chat.lastMessage.id } : {});
      expect([chat.gist(), await turns()]).toEqual([['user: go', `assistant: ${text}`], index + 1]);
    }
  });

  test('regenerate() tries a failed turn again', async () => {
    const { app, chat } = await setUp();
    app.model.script({ status: 401, message: 'bad key' });
    await chat.sendMessage({ text: 'go' });
    expect([chat.status, chat.error.message]).toEqual(['error', expect.stringContaining('bad key')]);
    await chat.regenerate();
    expect([chat.gist(), chat.error]).toEqual([['user: go', 'assistant: ok'], undefined]);
  });

  test('regenerate() after a reload follows the active turn, and repeats one that had ended', async () => {
    const { app, session, turns } = await setUp();
    const { finish } = await session.busy();
    const page = await reload(ai, app, session.id);
    const followed = page.regenerate();
    await eventually(() => page.status).toBe('streaming');
    await Promise.all([finish(), followed]);
    expect([await turns(), await session.list('/steers')]).toEqual([1, []]);
    await (await reload(ai, app, session.id)).regenerate();
    expect(await turns()).toBe(2);
  });

  test('an edit is refused, before a reload and after', async () => {
    const { app, session, chat, turns } = await setUp();
    await chat.sendMessage({ text: 'go' });
    for (const page of [chat, await reload(ai, app, session.id)]) {
      await page.sendMessage({ text: 'other', messageId: page.messages[0].id });
      expect(page.error.message).toContain('/fork');
    }
    expect(await turns()).toBe(1);
  });
});

test('version 6.0.0 takes an approval that has a reason, once the app sends the answer itself', async () => {
  const app = await start({ plugins: [{ name: 'asks', hooks: { pre_tool_call: () => ({ ask: 'Sure?' }) } }] });
  const chat = openChat(first, app, 'mine');
  app.model.script({ tools: [app.hold.returns('ran')] }, { text: 'Done.' });
  await chat.sendMessage({ text: 'go' });
  await chat.answer(true);
  await chat.sendMessage();
  expect([chat.gist(), chat.error]).toEqual([['user: go', 'assistant: [hold output-available] Done.'], undefined]);
});
