import { describe, expect, test } from 'vitest';
import { gate } from '../../support/gate.ts';
import { start } from '../../support/harness.ts';
import { firstResultOf } from '../../support/jobs.ts';
import { openChat, reload, VERSIONS } from './chat.ts';

const INPUT = { question: 'Which?', options: ['EUR', 'USD'] };
const ASK = { name: 'ask_user', id: 'ask', input: INPUT };
const ASKED = 'assistant: Which?\n\n- EUR\n- USD';

describe.for(VERSIONS)('a question in AI SDK %s', ([, ai]) => {
  async function asked(tools = [ASK], next = { text: 'Done.' }) {
    const app = await start();
    const ran = [];
    const chat = openChat(ai, app, 'mine', { onToolCall: ({ toolCall }) => void ran.push(toolCall) });
    app.model.script({ tools }, next);
    await chat.sendMessage({ text: 'go' });
    return { app, chat, ran, again: () => reload(ai, app, 'mine') };
  }

  test.for([undefined, 'note'])('is text, and the next message answers it (intent: %s)', async (intent) => {
    const { app, chat, ran, again } = await asked();
    for (const page of [chat, await again()]) {
      expect([page.gist(), page.status]).toEqual([['user: go', ASKED], 'ready']);
      expect(page.parts().findLast(({ text }) => text).providerMetadata).toEqual({ midturn: { question: INPUT } });
    }
    await chat.sendMessage({ text: 'Francs' }, { body: { intent } });
    const shown = ['user: go', ASKED, 'user: Francs', 'assistant: <delivered> Done.'];
    expect([chat.gist(), (await again()).gist(), ran]).toEqual([shown, shown, []]);
    expect(firstResultOf(app.model.last)).toBe('Francs');
  });

  test('follows another in one reply, and a reload doubles nothing', async () => {
    const rest = gate();
    const second = { name: 'ask_user', input: { question: 'Why?' } };
    const { chat, again } = await asked([ASK, second], { text: ['Half', rest] });
    await chat.sendMessage({ text: 'EUR' });
    const page = await again();
    await page.resumeStream();
    const shown = ['user: go', ASKED, 'user: EUR', 'assistant: <delivered> Why?'];
    expect([chat.gist(), page.gist()]).toEqual([shown, shown]);
    const sent = page.sendMessage({ text: 'Because' });
    await page.shows('Half');
    rest.open();
    await sent;
    expect((await again()).gist()).toEqual([...shown, 'user: Because', 'assistant: <delivered> Half']);
  });

  test('that was answered elsewhere has a part with the answer', async () => {
    const rest = gate();
    const { app, chat, again } = await asked([ASK], { text: ['Half', rest] });
    await app.ok('POST', `/sessions/${chat.lastMessage.metadata.session_id}/tool_calls/ask/result`, { text: 'USD' });
    const resumed = chat.resumeStream();
    await chat.shows('Half');
    rest.open();
    await resumed;
    const shown = ['user: go', `${ASKED} [ask_user output-available] Half`];
    expect([chat.gist(), (await again()).gist()]).toEqual([shown, shown]);
  });
});

test("a chat that an owner's token starts has questions only if the token says so", async () => {
  const app = await start();
  const messages = [{ id: 'm', role: 'user', parts: [{ type: 'text', text: 'go' }] }];
  for (const questions of [undefined, true]) {
    const fields = { owner: 'acme', scopes: ['sessions', 'turns'], session: { tools: ['hold'], questions } };
    const { token } = await app.ok('POST', '/tokens', fields, 201);
    await app.call('POST', '/chat', { id: String(questions), messages }, { token });
    expect((await app.list('/sessions'))[0].questions).toBe(questions ?? false);
  }
});
