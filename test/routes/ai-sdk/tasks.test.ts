import { describe, expect, test } from 'vitest';
import { delegate } from '../../support/delegate.ts';
import { eventually } from '../../support/files.ts';
import { gate } from '../../support/gate.ts';
import { start } from '../../support/harness.ts';
import { openChat, reload, VERSIONS } from './chat.ts';

const LOOKUP = { name: 'lookup', input_schema: { type: 'object' } };

describe.for(VERSIONS)("a child's call in AI SDK %s", ([, ai]) => {
  async function setUp(approval: string[]) {
    const app = await start();
    const session = await app.session({ approval, client_tools: [LOOKUP] });
    const ran = [];
    const onToolCall = ({ toolCall: { toolCallId } }) => {
      ran.push(toolCallId);
      void chat.addToolOutput({ tool: 'lookup', toolCallId, output: 'found' });
    };
    const chat = openChat(ai, app, session.id, { onToolCall });
    return { app, session, chat, ran };
  }

  test("is asked about beside another child's, and a client's tool runs once", async () => {
    const { app, session, chat, ran } = await setUp(['hold', 'lookup']);
    delegate(app, { One: { tools: [{ name: 'lookup', id: 'look' }] }, Two: { tools: [app.hold.returns('ran')] } });
    await chat.sendMessage({ text: 'go' });
    expect(chat.parts().at(-1).callProviderMetadata.midturn.child_id).toContain(session.id);
    for (const _ of 'ab') {
      await chat.asked();
      await chat.answer(true);
    }
    await chat.ended();
    expect(
      chat
        .parts()
        .flatMap(({ output }) => output ?? [])
        .sort(),
    ).toEqual(['Did One.', 'Did Two.', 'found', 'ran']);
    expect(ran).toEqual(['look']);
  });

  test.for(['listed', 'resumed'])(
    'is answered on a page that has %s it, with its task in the background',
    async (how) => {
      const { app, session, chat } = await setUp(['hold']);
      const before = gate();
      delegate(app, { One: { tools: [app.hold.returns('ran')], before } });
      void chat.sendMessage({ text: 'go' });
      await chat.shows('[task input-available]');
      await session.steer('meanwhile', { max_wait_ms: 0, relay: false });
      await chat.shows('Done.');
      before.open();
      await chat.asked();
      const page = await reload(ai, app, session.id);
      if (how === 'resumed') await page.resumeStream();
      expect(page.gist()).toEqual(chat.gist());
      await page.answer(false);
      await page.ended();
      expect(page.gist()[1]).toMatch(/\[hold output-denied\] Done\.$/);
    },
  );

  test('is shown once, through a note and a steer that skips it', async () => {
    const { app, chat } = await setUp(['hold']);
    delegate(app, { One: { tools: [app.hold.call()] } });
    await chat.sendMessage({ text: 'go' });
    void chat.sendMessage({ text: 'careful' }, { body: { intent: 'note' } });
    await chat.shows('(poll)');
    await chat.sendMessage({ text: 'leave it' });
    await chat.ended();
    expect([chat.parts().filter(({ type }) => type === 'tool-hold').length, app.hold.runs]).toEqual([1, []]);
    expect(chat.parts().filter(({ type }) => type === 'tool-task')).toHaveLength(1);
  });

  test('leaves its task one part on a page that is loaded after a steer', async () => {
    const { app, session, chat } = await setUp(['hold']);
    delegate(app, { One: { tools: [app.hold.returns('ran')] } });
    await chat.sendMessage({ text: 'go' });
    void chat.sendMessage({ text: 'careful' }, { body: { intent: 'note' } });
    await chat.shows('<pending>');
    await chat.stop();
    const page = await reload(ai, app, session.id);
    await page.resumeStream();
    await page.answer(true);
    await page.ended();
    const names = (each) => each.parts().flatMap(({ type }) => (type.startsWith('tool-') ? type : []));
    expect(names(page)).toEqual(['tool-task', 'tool-hold']);
  });

  test('leaves its task one part when a resumed stream passes the steer that moved it', async () => {
    const { app, session, chat } = await setUp(['hold']);
    const before = gate();
    delegate(app, { One: { tools: [app.hold.call()] } });
    await chat.sendMessage({ text: 'go' });
    app.model.fallback = { text: ['Half', before] };
    void chat.sendMessage({ text: 'leave it' });
    await chat.shows('Half');
    const page = await reload(ai, app, session.id);
    void page.resumeStream();
    await page.shows('Half');
    expect(page.parts().filter(({ type }) => type === 'tool-task')).toHaveLength(1);
  });

  test("that is a client's runs once if a message comes while the app runs it", async () => {
    const { app, session } = await setUp([]);
    const ran = [];
    const chat = openChat(ai, app, session.id, { onToolCall: ({ toolCall }) => void ran.push(toolCall.toolCallId) });
    delegate(app, { One: { tools: [{ name: 'lookup', id: 'look' }] } });
    await chat.sendMessage({ text: 'go' });
    void chat.sendMessage({ text: 'meanwhile' });
    await chat.shows('(poll)');
    await chat.addToolOutput({ tool: 'lookup', toolCallId: 'look', output: 'found' });
    await chat.ended();
    const end = await session.event('tool.finished', ({ child_id }) => child_id);
    expect([ran, end.result[0].text]).toEqual([['look'], 'found']);
  });

  test('is shown in a chat of its own, which steers that child, and each receipt reaches the root', async () => {
    const { app, session, chat } = await setUp([]);
    delegate(app, { One: { text: 'Looking.', tools: [app.hold.call()] } });
    void chat.sendMessage({ text: 'go' });
    const run = await app.hold.started(1);
    const childOn = (page) => page.parts().find(({ type }) => type === 'data-task');
    await eventually(() => childOn(chat)).toBeDefined();
    expect(childOn(chat).id).toBe(chat.parts().find(({ type }) => type === 'tool-task').toolCallId);
    void chat.sendMessage({ text: 'all of you' }, { body: { intent: 'note' } });
    await chat.shows('<pending>');
    const { child_id } = childOn(chat).data;
    const child = await reload(ai, app, child_id);
    const streams = [child.resumeStream()];
    await child.shows('<pending>');
    streams.push(child.sendMessage({ text: 'just you' }, { body: { intent: 'note' } }));
    await child.shows('just you\nassistant: <pending>');
    run.finish();
    await Promise.all([...streams, chat.ended()]);
    expect(child.gist().slice(2)).toEqual([
      'user: just you',
      expect.stringMatching(/^assistant: <delivered>.* Did One\.$/),
    ]);
    for (const page of [chat, await reload(ai, app, session.id)]) {
      const { relays } = page.parts().find(({ type }) => type === 'data-steer').data;
      expect([childOn(page).data, relays]).toEqual([{ child_id }, [{ session_id: child_id, status: 'delivered' }]]);
    }
  });

  test("that is a client's is run once after a steer has moved it and its task", async () => {
    const { app, session, chat, ran } = await setUp([]);
    delegate(app, { One: { tools: [{ name: 'lookup', id: 'look' }] } });
    await session.run();
    await session.steer('meanwhile', { max_wait_ms: 0 });
    await session.event('relay.updated', ({ relay }) => relay.status === 'delivered');
    await chat.resumeStream();
    await chat.ended();
    const end = await session.event('tool.finished', ({ child_id }) => child_id);
    expect([ran, end.outcome, end.result[0].text]).toEqual([['look'], 'ok', 'found']);
  });

  test("that is a client's is run once if the root has written since its approval", async () => {
    const { app, session, chat, ran } = await setUp(['lookup']);
    delegate(app, { One: { tools: [{ name: 'lookup', id: 'look' }] } });
    await chat.sendMessage({ text: 'go' });
    await session.steer('meanwhile', { max_wait_ms: 0, relay: false });
    await session.event('message.completed', ({ message }) => message.content.at(-1).text === 'Done.');
    await chat.answer(true);
    await chat.ended();
    expect(ran).toEqual(['look']);
  });
});
