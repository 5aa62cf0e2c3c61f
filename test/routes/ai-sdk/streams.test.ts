import { describe, expect, test } from 'vitest';
import { eventually } from '../../support/files.ts';
import { gate } from '../../support/gate.ts';
import { start } from '../../support/harness.ts';
import { firstResultOf } from '../../support/jobs.ts';
import { markersOf } from '../../support/prompt.ts';
import { canary, HeldTool, IMAGE, PNG } from '../../support/tools.ts';
import { ALL_VERSIONS, openChat, reload } from './chat.ts';

const LOOKUP = { name: 'lookup', input_schema: { type: 'object' } };

describe.for(ALL_VERSIONS)('AI SDK %s', ([, ai]) => {
  async function setUp(fields = {}, options = {}, serverOptions = {}) {
    const app = await start(serverOptions);
    // A note stays pending, which most of these tests need in order to see where it lands.
    const session = await app.session({ steer_intent: 'note', ...fields });
    return {
      app,
      session,
      chat: openChat(ai, app, session.id, options),
      again: () => reload(ai, app, session.id, options),
    };
  }

  /** A chat whose turn is held in its first call. */
  async function busy(fields = {}, next = { text: 'Noted.' }) {
    const all = await setUp(fields);
    all.app.model.script({ text: 'Working.', tools: [all.app.hold.call()] }, next);
    const first = all.chat.sendMessage({ text: 'go' });
    const run = await all.app.hold.started(1);
    await all.chat.shows('[hold input-available]');
    return { ...all, first, run };
  }

  test('text, reasoning, images and calls come out the same live and after a reload', async () => {
    const { app, chat, again } = await setUp();
    const [thought, calls] = [gate(), [app.hold.call(), app.hold.call(), { name: 'none' }]];
    app.model.script({ before: thought, thinking: 'Hm.', text: ['Let ', 'me see.'], tools: calls }, { text: 'Done.' });
    const sent = chat.sendMessage({
      text: 'Look',
      files: [{ type: 'file', mediaType: 'image/png', url: `data:image/png;base64,${PNG}` }],
    });
    await chat.shows('assistant');
    thought.open();
    const run = await app.hold.started(1);
    for (const text of ['one\n', 'two\n']) run.context.output(text);
    await eventually(() => chat.parts().at(-1)).toMatchObject({ output: 'one\ntwo\n', preliminary: true });
    run.finish([IMAGE]);
    (await app.hold.started(2)).fail(new Error('No.'));
    await sent;
    const shown = [
      'user: [image] Look',
      'assistant: (Hm.) Let me see. [hold output-available] [hold output-error] [none output-error] Done.',
    ];
    expect([chat.gist(), (await again()).gist(), chat.error]).toEqual([shown, shown, undefined]);
    expect(chat.parts().filter(({ toolCallId }) => toolCallId)).toMatchObject([
      { output: [IMAGE] },
      { errorText: 'No.' },
      {},
    ]);
    expect([app.model.requests[0].last[0], (await again()).lastMessage.id]).toMatchObject([IMAGE, chat.lastMessage.id]);
  });

  describe('a message in the middle of a turn', () => {
    test('is a steer, the page reads in order, and its words are never stored', async () => {
      const { app, chat, first, run, again } = await busy();
      const words = canary();
      const second = chat.sendMessage({ text: words });
      await chat.shows('<pending>');
      run.finish();
      await Promise.all([first, second]);
      const before = ['user: go', 'assistant: Working. [hold output-available]'];
      expect(chat.gist()).toEqual([...before, `user: ${words}`, 'assistant: <delivered> Noted.']);
      expect((await again()).gist()).toEqual([...before, 'user: (forgotten)', 'assistant: <delivered> Noted.']);
      expect(markersOf(app.model.last)).toEqual([{ intent: 'note', text: words }]);
      await chat.sendMessage({ text: 'thanks' });
      app.assertNotWritten(words);
    });

    test('is by default read at once, while a call goes on', async () => {
      const { app, chat, first, run, again } = await busy({ steer_intent: undefined });
      const second = chat.sendMessage({ text: 'now' });
      await Promise.all([first, chat.shows('Noted.')]);
      expect(markersOf(app.model.last)).toEqual([{ intent: 'instruction', text: 'now' }]);
      run.finish();
      await second;
      const before = ['user: go', 'assistant: Working. [hold output-available]'];
      expect(chat.gist()).toEqual([...before, 'user: now', 'assistant: <delivered> Noted. ok']);
      expect((await again()).gist()).toEqual([...before, 'user: (forgotten)', 'assistant: <delivered> Noted. ok']);
    });

    test('by default cuts off a reply, and the next one begins a message of its own', async () => {
      const { app, chat, again } = await setUp({ steer_intent: undefined });
      app.model.script({ text: ['Half', gate()] }, { text: 'Noted.' });
      const first = chat.sendMessage({ text: 'go' });
      await chat.shows('Half');
      await Promise.all([first, chat.sendMessage({ text: 'now' })]);
      expect(chat.gist()).toEqual(['user: go', 'assistant: Half', 'user: now', 'assistant: <delivered> Noted.']);
      expect((await again()).gist()).toEqual([
        'user: go',
        'assistant: Half',
        'user: (forgotten)',
        'assistant: <delivered> Noted.',
      ]);
    });

    test('takes an intent, a longest wait and persist, and a moved call ends the first stream', async () => {
      const { session, chat, first, run, again } = await busy();
      const second = chat.sendMessage(
        { text: 'hurry' },
        { body: { intent: 'constraint', max_wait_ms: 0, persist: true, own: 1 } },
      );
      await first;
      await chat.shows('Noted.');
      run.finish();
      await second;
      expect(await session.list('/steers')).toMatchObject([{ intent: 'constraint', max_wait_ms: 0, persist: true }]);
      expect(chat.gist().slice(1)).toEqual([
        'assistant: Working. [hold output-available]',
        'user: hurry',
        'assistant: <delivered> Noted. ok',
      ]);
      expect((await again()).gist()).toEqual(chat.gist());
    });

    test('and another: each has its last receipt, and the reply follows both', async () => {
      const { chat, first, run } = await busy();
      const sent = [first, chat.sendMessage({ text: 'one' })];
      await chat.shows('<pending>');
      sent.push(chat.sendMessage({ text: 'two' }));
      await chat.shows('two\nassistant: <pending>');
      run.finish();
      await Promise.all(sent);
      expect(chat.gist().slice(2)).toEqual([
        'user: one',
        'assistant: <delivered>',
        'user: two',
        'assistant: <delivered> Noted.',
      ]);
    });

    test.for([
      ['note', ['assistant: Half and whole.', 'user: more', 'assistant: <delivered> Noted.']],
      ['correction', ['assistant: Half', 'user: more', 'assistant: <delivered> Noted.']],
    ])('splits no reply (%s)', async ([intent, shown]) => {
      const { app, chat, again } = await setUp();
      const rest = gate();
      app.model.script({ text: ['Half', rest, ' and whole.'] }, { text: 'Noted.' });
      const first = chat.sendMessage({ text: 'go' });
      await chat.shows('Half');
      const second = chat.sendMessage({ text: 'more' }, { body: { intent } });
      await chat.shows('more\nassistant: <');
      rest.open();
      await Promise.all([first, second]);
      expect([chat.gist().slice(1), (await again()).gist().slice(1)]).toEqual([shown, shown]);
    });

    test('is followed into the turn that it becomes', async () => {
      const { chat, first, run, again } = await busy({ max_steps: 1 });
      const second = chat.sendMessage({ text: 'more' });
      await chat.shows('<pending>');
      run.finish();
      await Promise.all([first, second]);
      expect([chat.gist().at(-1), (await again()).lastMessage.id]).toEqual([
        'assistant: <promoted> Noted.',
        chat.lastMessage.id,
      ]);
    });

    test('is dropped by an interrupt, which ends both streams', async () => {
      const { session, chat, first } = await busy();
      const second = chat.sendMessage({ text: 'more' });
      await chat.shows('<pending>');
      await session.interrupt();
      await Promise.all([first, second]);
      expect(chat.gist().slice(1)).toEqual([
        'assistant: Working. [hold output-error]',
        'user: more',
        'assistant: <dropped>',
      ]);
      expect(chat.parts().at(-1).data).toMatchObject({ status: 'interrupted', reason: 'user' });
    });

    test('that is retracted still parts the messages, so a reload doubles nothing', async () => {
      const rest = gate();
      const { session, chat, run, again } = await busy({}, { text: ['Half', rest] });
      void chat.sendMessage({ text: 'oops' });
      await chat.shows('<pending>');
      await session.ok('DELETE', `/steers/${(await session.list('/steers'))[0].id}`);
      run.finish();
      await chat.shows('Half');
      const page = await again();
      const resumed = page.resumeStream();
      await page.shows('Half');
      expect(page.gist()).toEqual(chat.gist());
      rest.open();
      await resumed;
    });

    test('from anywhere else is shown as a receipt, and ends no stream', async () => {
      const { session, chat, first, run, again } = await busy();
      await session.note('from a phone');
      run.finish();
      await first;
      const shown = ['user: go', 'assistant: Working. [hold output-available] <delivered> Noted.'];
      expect([chat.gist(), (await again()).gist()]).toEqual([shown, shown]);
    });
  });

  describe('approvals', () => {
    test('are asked for one after another, in one message, and a denial has its reason', async () => {
      const { app, chat, again } = await setUp({ approval: ['hold'] });
      app.model.script(
        { text: 'May I?', tools: [app.hold.returns('one'), app.hold.returns('two')] },
        { text: 'Done.' },
      );
      await chat.sendMessage({ text: 'go' });
      expect(chat.gist()[1]).toBe('assistant: May I? [hold approval-requested]');
      await chat.answer(true);
      await chat.shows('[hold output-available]');
      await chat.asked();
      await chat.answer(false, 'Not that.');
      await chat.ended();
      const shown = ['user: go', 'assistant: May I? [hold output-available] [hold output-denied] Done.'];
      expect([chat.gist(), (await again()).gist(), chat.posts.length]).toEqual([shown, shown, 3]);
      expect(app.model.last.raw).toContain('Not that.');
    });

    test('of calls that run together are asked for together', async () => {
      const look = new HeldTool('look', { read_only: true });
      const { app, chat } = await setUp({ approval: ['look'] }, {}, { tools: [look.tool] });
      app.model.script({ tools: [look.returns('a'), look.returns('b')] });
      await chat.sendMessage({ text: 'go' });
      for (const _ of 'ab') await chat.answer(true);
      await chat.ended();
      expect(chat.gist()[1]).toBe('assistant: [look output-available] [look output-available] ok');
    });

    test('keep their one part after a note, and are answered there', async () => {
      const { app, chat } = await setUp({ approval: ['hold'] });
      app.model.script({ tools: [app.hold.returns('ran')] }, { text: 'Done.' });
      await chat.sendMessage({ text: 'go' });
      void chat.sendMessage({ text: 'careful' });
      await chat.shows('(poll)');
      await chat.answer(true);
      await chat.ended();
      expect(chat.gist().slice(1)).toEqual([
        'assistant: [hold approval-responded]',
        'user: careful',
        'assistant: <delivered> (poll) (earlier call output-available) Done.',
      ]);
      expect([app.hold.runs.length, markersOf(app.model.last).length]).toEqual([1, 1]);
    });

    test('that a steer skips are not shown twice', async () => {
      const { app, chat, again } = await setUp({ approval: ['hold'], steer_intent: undefined });
      app.model.script({ tools: [{ ...app.hold.returns('ran'), id: 'call' }] }, { text: 'Left.' });
      await chat.sendMessage({ text: 'go' });
      await chat.sendMessage({ text: 'leave it' });
      expect(chat.gist()[3]).toBe('assistant: <delivered> (earlier call output-error) Left.');
      expect(chat.parts().find(({ type }) => type === 'data-call').id).toBe('call');
      expect((await again()).gist()[1]).toBe('assistant: [hold output-error]');
    });

    test('say why they are needed', async () => {
      const plugins = [{ name: 'asks', hooks: { pre_tool_call: () => ({ ask: 'Sure?' }) } }];
      const { app, chat, again } = await setUp({}, {}, { plugins });
      app.model.script({ tools: [app.hold.returns('ran')] });
      await chat.sendMessage({ text: 'go' });
      for (const page of [chat, await again()])
        expect(page.parts().at(-1).callProviderMetadata.midturn.reason).toContain('Sure?');
    });

    test('survive a reload, and one that was answered elsewhere shows what happened', async () => {
      const { app, session, chat, again } = await setUp({ approval: ['hold'] });
      app.model.script({ text: 'May I?', tools: [{ ...app.hold.returns('ran'), id: 'call' }] }, { text: 'Done.' });
      await chat.sendMessage({ text: 'go' });
      const page = await again();
      expect(page.gist()).toEqual(chat.gist());
      await page.resumeStream();
      expect(page.gist()).toEqual(chat.gist());
      await session.ok('POST', '/tool_calls/call/approval', { approved: false });
      await page.answer(true);
      await page.ended();
      expect(page.gist()[1]).toBe('assistant: May I? [hold output-denied] Done.');
    });
  });

  describe("a client's tool", () => {
    async function withTool(fields = {}, options = {}) {
      const calls = [];
      const all = await setUp(
        { client_tools: [LOOKUP], ...fields },
        { onToolCall: ({ toolCall }) => void calls.push(toolCall), ...options },
      );
      const give = (more, chat = all.chat) =>
        chat.addToolOutput({ tool: 'lookup', toolCallId: calls.at(-1).toolCallId, ...more });
      return { ...all, calls, give };
    }

    test('is run by the app once, and only after its approval', async () => {
      const { app, chat, calls, give, again } = await withTool({ approval: ['lookup'] });
      const rest = gate();
      app.model.script({ tools: [{ name: 'lookup', input: { id: 7 } }] }, { text: ['Found', rest] });
      await chat.sendMessage({ text: 'go' });
      expect(calls).toEqual([]);
      await chat.answer(true);
      await eventually(() => [calls.length, chat.status]).toEqual([1, 'ready']);
      await give({ output: { found: true } });
      await chat.shows('Found');
      const page = await again();
      const resumed = page.resumeStream();
      await page.shows('Found');
      rest.open();
      await Promise.all([chat.ended(), resumed]);
      expect([calls, firstResultOf(app.model.last)]).toMatchObject([[{ input: { id: 7 } }], '{"found":true}']);
      for (const { parts } of [chat, page])
        expect(parts().find(({ toolCallId }) => toolCallId).output).toEqual({ found: true });
    });

    test.for([
      ['a call that needs an approval', { approval: ['hold'] }, '[hold approval-requested]'],
      ['the end of the turn', { max_steps: 1 }, '[hold output-available]'],
    ])('can fail, and is not sent again and again when %s follows', async ([, fields, last]) => {
      const { app, session, chat, give } = await withTool(fields);
      app.model.script({ tools: [{ name: 'lookup', id: 'call' }, app.hold.returns('x')] });
      await chat.sendMessage({ text: 'go' });
      await give({ state: 'output-error', errorText: 'Offline.' });
      await chat.shows(last);
      await eventually(() => chat.status).toBe('ready');
      expect(await session.get('/tool_calls/call')).toMatchObject({ outcome: 'error', output: 'Offline.' });
      expect([ai.lastAssistantMessageIsCompleteWithToolCalls(chat), chat.posts.length]).toEqual([false, 2]);
    });

    test('runs once, whether a steer comes before it or after', async () => {
      const { app, chat, calls, give } = await withTool();
      const rest = gate();
      app.model.script({ text: ['Half', rest], tools: [{ name: 'lookup' }] }, { text: 'Done.' });
      const sent = [chat.sendMessage({ text: 'go' })];
      await chat.shows('Half');
      sent.push(chat.sendMessage({ text: 'one' }));
      await chat.shows('<pending>');
      rest.open();
      await Promise.all(sent);
      expect([calls.length, chat.gist()[1]]).toEqual([1, 'assistant: Half']);
      void chat.sendMessage({ text: 'two' });
      await chat.shows('(poll)');
      await give({ output: 'found' });
      await chat.ended();
      expect([calls.length, firstResultOf(app.model.last)]).toEqual([1, 'found']);
      expect(chat.gist()[5]).toMatch(/^assistant: <delivered> \(poll\) .*Done\.$/);
    });

    /** The app has been told to run its tool, and a steer has moved that to the background. */
    async function moved(options = {}) {
      const all = await withTool({ steer_intent: undefined }, options);
      all.app.model.script({ tools: [{ name: 'lookup', id: 'call' }] }, { text: 'Meanwhile.' }, { text: 'Done.' });
      await all.chat.sendMessage({ text: 'go' });
      void all.chat.sendMessage({ text: 'quickly' });
      await all.chat.shows('Meanwhile.');
      return all;
    }

    test('that a steer has moved runs once, however late its result is', async () => {
      const { session, chat, calls, give } = await moved();
      await eventually(() => chat.posts.length).toBeGreaterThan(3);
      await give({ output: 'found it' });
      await chat.ended();
      expect(chat.gist().slice(1)).toEqual([
        'assistant: [lookup output-available]',
        'user: quickly',
        'assistant: <delivered> Meanwhile. (poll) Done.',
      ]);
      const [job] = await session.list('/jobs');
      expect([calls.length, (await session.get(`/jobs/${job.id}`)).output]).toEqual([1, 'found it']);
    });

    test('runs once if the app awaits it in onToolCall, through two steers', async () => {
      const { app, session } = await setUp({ client_tools: [LOOKUP], steer_intent: undefined });
      const [ran, result] = [[], gate()];
      const onToolCall = async ({ toolCall: { toolCallId } }) => {
        ran.push(toolCallId);
        await result;
        void chat.addToolOutput({ tool: 'lookup', toolCallId, output: 'found' });
      };
      const chat = openChat(ai, app, session.id, { onToolCall });
      app.model.script({ tools: [{ name: 'lookup', id: 'call' }] });
      void chat.sendMessage({ text: 'go' });
      await eventually(() => ran).toHaveLength(1);
      for (const [index, text] of ['one', 'two'].entries()) {
        void chat.sendMessage({ text });
        await session.event('steer.delivered', index + 1);
      }
      result.open();
      await session.idle();
      await chat.ended();
      expect([ran, (await session.list('/jobs'))[0].status, chat.messages.length]).toEqual([['call'], 'ok', 6]);
    });

    test('that a steer has moved is run by a page that is loaded anew', async () => {
      const { chat, give, again } = await moved();
      await chat.stop();
      const page = await again();
      await page.resumeStream();
      expect(
        page
          .gist()
          .join()
          .match(/lookup \S+/g),
      ).toEqual(['lookup input-available]']);
      await give({ output: 'found' }, page);
      await page.ended();
      expect(page.gist()[3]).toBe('assistant: <delivered> Meanwhile. [lookup output-available] Done.');
    });

    test('is asked for again if the app leaves out the message that has it', async () => {
      const prepareSendMessagesRequest = ({ id, messages }) => ({ body: { id, messages: messages.slice(-1) } });
      const { chat, calls, give } = await moved({ transport: { prepareSendMessagesRequest } });
      await eventually(() => calls.length).toBe(2);
      await give({ output: 'found' });
      await chat.ended();
      expect(chat.gist()[3]).toMatch(/Done\.$/);
    });

    test('that nobody answers in time is an error, in a message that the SDK takes back', async () => {
      const { app, session, chat } = await withTool({ wait_timeout_seconds: 0.01 });
      const rest = gate();
      app.model.script({ tools: [{ name: 'lookup' }] }, { text: ['Well', rest] });
      await session.start();
      await session.event('text.delta');
      const resumed = chat.resumeStream();
      await chat.shows('[lookup output-error] Well');
      rest.open();
      await resumed;
      await expect(ai.validateUIMessages({ messages: chat.messages })).resolves.toHaveLength(1);
    });
  });

  test("a retry's discarded text is marked, and is gone after a reload", async () => {
    const { app, chat, again } = await setUp();
    const rest = gate();
    app.model.script({ text: ['Half', rest], cut: 'eof' }, { text: 'Whole.' });
    const sent = chat.sendMessage({ text: 'go' });
    await chat.shows('Half');
    rest.open();
    await sent;
    const discarded = {
      text: expect.stringMatching(/^Half\s+\[.*discarded/),
      providerMetadata: { midturn: { discarded: true } },
    };
    expect(chat.lastMessage.parts.filter(({ type }) => type === 'text')).toMatchObject([
      discarded,
      { text: 'Whole.', providerMetadata: undefined },
    ]);
    expect((await again()).gist()[1]).toBe('assistant: Whole.');
  });

  test.for(['a call', 'a reply'])('a page that is loaded while a steer waits for %s shows its end', async (what) => {
    const { app, chat, again } = await setUp();
    const rest = gate();
    const text = what === 'a reply' ? ['Half', rest, ' and whole.'] : 'Half and whole.';
    app.model.script({ text, tools: [app.hold.call()] }, { text: 'Noted.' });
    void chat.sendMessage({ text: 'go' });
    await chat.shows(what === 'a reply' ? 'Half' : '[hold input-available]');
    void chat.sendMessage({ text: 'more' });
    await chat.shows('<pending>');
    const page = await again();
    const resumed = page.resumeStream();
    await eventually(() => page.status).toBe('streaming');
    await page.shows('Half');
    rest.open();
    (await app.hold.started(1)).finish();
    await resumed;
    expect(page.gist()).toEqual([
      'user: go',
      'assistant: Half and whole. [hold output-available]',
      'user: more',
      'assistant: <delivered> Noted.',
    ]);
  });

  test('an interrupted turn says so after a reload, and keeps the place of a steer that it dropped', async () => {
    const { session, chat, again } = await busy();
    void chat.sendMessage({ text: 'more' });
    await chat.shows('<pending>');
    await session.interrupt();
    const page = await again();
    expect(page.gist().slice(2)).toEqual(['user: (forgotten)', 'assistant: <dropped>']);
    expect(page.parts().at(-1)).toMatchObject({ type: 'data-turn', data: { status: 'interrupted', reason: 'user' } });
  });

  test('stop only hangs up, and a page that is loaded after a steer doubles no message', async () => {
    const rest = gate();
    const { app, chat, first, run, again } = await busy({}, { text: ['Half', rest, ' and whole.'] });
    void chat.sendMessage({ text: 'more' });
    await chat.shows('<pending>');
    run.finish();
    await Promise.all([first, chat.shows('Half')]);
    await chat.stop();
    const page = await again();
    const resumed = [page, chat].map((each) => each.resumeStream());
    await page.shows('Half');
    rest.open();
    await Promise.all(resumed);
    const shown = [
      'user: go',
      'assistant: Working. [hold output-available]',
      'user: more',
      'assistant: <delivered> Half and whole.',
    ];
    expect([page.gist(), chat.gist()]).toEqual([shown, shown]);
    expect((await app.call('GET', `/chat/${chat.id}/stream`)).status).toBe(204);
  });

  test.for([
    ['end_turn', 'stop'],
    ['max_tokens', 'length'],
    ['model_context_window_exceeded', 'length'],
    ['refusal', 'content-filter'],
  ])('a reply that stops with %s finishes with %s', async ([stop, expected]) => {
    const reasons = [];
    const { app, chat } = await setUp({}, { onFinish: ({ finishReason }) => reasons.push(finishReason) });
    app.model.script({ text: 'Well', stop });
    await chat.sendMessage({ text: 'go' });
    expect(reasons).toEqual([expected]);
  });

  test('a turn that a restart has cost a steer says so, and the next message takes its place', async () => {
    const { app, session, chat, again } = await busy({ on_restart: 'resume' }, { text: 'I will not.' });
    chat.sendMessage({ text: 'Do not deploy' });
    await chat.shows('<pending>');
    await app.restart();
    const page = await again();
    await page.resumeStream();
    expect(page.error.message).toContain('A restart lost a message');
    await page.sendMessage({ text: 'Do not deploy' });
    expect([page.gist().at(-1), page.error]).toEqual(['assistant: I will not.', undefined]);
    expect((await session.list('/turns')).map(({ reason }) => reason).sort()).toEqual(['answered', 'server_restart']);
  });

  test('a stream that a shutdown cuts is an error, and can be resumed', async () => {
    const rest = gate();
    const { app, chat, first } = await busy({ on_restart: 'resume' }, { text: ['Back', rest] });
    await app.stop();
    await first;
    expect(chat.error.message).toContain('Resume it');
    await app.restart();
    const page = openChat(ai, app, chat.id, { messages: chat.messages });
    const resumed = page.resumeStream();
    await page.shows('Back');
    rest.open();
    await resumed;
    expect(page.gist()).toEqual(['user: go', 'assistant: Working. [hold output-error] Back']);
  });
});
