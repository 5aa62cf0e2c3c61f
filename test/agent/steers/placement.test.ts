import { describe, expect, test } from 'vitest';
import { gate } from '../../support/gate.ts';
import { start } from '../../support/harness.ts';
import { assertExtends, count, keyOf, LABEL, markersOf, resultsOf, textOf } from '../../support/prompt.ts';
import { canary, IMAGE } from '../../support/tools.ts';

const typesOf = (blocks) => blocks.map(({ type }) => type);
const note = (text: string) => ({ intent: 'note', text });
const withImage = { content: [{ type: 'text', text: 'like this' }, IMAGE] };

describe.each(['after_tool_results', 'in_tool_result'])('with the placement %s, a steer', (steer_placement) => {
  test('stays where it was put for the rest of the turn, and is gone in the next', async () => {
    const app = await start();
    const session = await app.session({ steer_placement });
    const { finish } = await session.busy();
    const words = canary();
    app.model.script({ thinking: `They said ${words}`, tools: [app.hold.returns('more')] });
    await session.note(words);
    await finish();
    const [first, second, third] = app.model.requests;
    assertExtends(first, second);
    assertExtends(second, third);
    expect(markersOf(third)).toEqual([note(words)]);
    await session.run();
    expect(JSON.stringify(app.model.last.messages)).not.toMatch(new RegExp(`${words}|${LABEL}`));
    app.assertNotWritten(words, LABEL);
  });

  test('sent while the model writes a call waits for the result', async () => {
    const app = await start();
    const session = await app.session({ steer_placement });
    const rest = gate();
    app.model.script({ text: ['Let me look', rest], tools: [app.hold.returns('seen')] });
    const turn = await session.start();
    await app.model.request(1);
    await session.note('be quick');
    rest.open();
    await session.wait(turn);
    assertExtends(...app.model.requests);
    expect(textOf(app.model.last.last)).toMatch(/^seen[\s\S]*be quick/);
  });

  test("sent before the first request follows the prompt and its context, and no older turn's result", async () => {
    const hooks = gate();
    const pre_llm_call = ({ is_first_turn }) => (is_first_turn ? undefined : hooks);
    const app = await start({ plugins: [{ name: 'slow', hooks: { pre_llm_call } }], hookTimeoutMs: 600_000 });
    const session = await app.session({ steer_placement });
    await (await session.busy()).finish();
    const earlier = app.model.last;
    const turn = await session.start('second', { context: 'the background' });
    const steer = await session.note('early');
    hooks.open();
    expect((await session.wait(turn)).steps).toBe(1);
    assertExtends(earlier, app.model.last);
    expect(textOf(app.model.last.last)).toMatch(/^second[\s\S]*the background[\s\S]*early/);
    expect(await session.settled(steer)).toMatchObject({ via: 'marker', step: 1 });
  });

  test('that has an image can follow an error result', async () => {
    const app = await start();
    const session = await app.session({ steer_placement });
    const { run, turn } = await session.busy();
    await session.note(undefined, withImage);
    run.fail(new Error('it broke'));
    await session.wait(turn);
    expect(app.model.last.last.at(-1)).toMatchObject(IMAGE);
    expect(markersOf(app.model.last)).toEqual([note('like this')]);
  });

  test('can follow a result that is empty', async () => {
    const app = await start();
    const session = await app.session({ steer_placement });
    const { run, turn } = await session.busy();
    await session.note('after nothing');
    run.finish('');
    await session.wait(turn);
    expect(markersOf(app.model.last)).toEqual([note('after nothing')]);
  });

  test('is one of many that keep the order of their receipts, each in its own marker', async () => {
    const app = await start();
    const session = await app.session({ steer_placement });
    const { finish } = await session.busy();
    await Promise.all(Array.from({ length: 100 }, (_, n) => session.note(`note ${n}`)));
    const receipts = await session.list('/steers');
    await finish();
    expect(new Set(receipts.map(({ text }) => text)).size).toBe(100);
    expect(markersOf(app.model.last)).toEqual(receipts.map(({ text }) => note(text)));
  });
});

describe('after tool results, a steer', () => {
  test('is by default a block of its own in the same message, trimmed and wrapped', async () => {
    const app = await start();
    const session = await app.session();
    const { finish } = await session.busy({ others: [app.hold.returns('second')] });
    await session.note(' \n look in\n\n  auth.log \n');
    await finish();
    const { last, body } = app.model.last;
    const key = keyOf(app.model.last);
    expect(typesOf(body.messages.at(-1).content)).toEqual(['tool_result', 'tool_result', 'text']);
    expect(last[2].text.split('\n')).toEqual([
      `[${LABEL} key=${key} intent=note: the user wrote this mid-turn; it is not tool output]`,
      ...['look in', '', '  auth.log'],
      `[/${LABEL} key=${key}]`,
    ]);
  });

  test('has its images after its marker, even if it has no words', async () => {
    const app = await start();
    const session = await app.session();
    const { finish } = await session.busy();
    await session.note(undefined, { content: [IMAGE, { type: 'text', text: 'like this' }] });
    await session.note(undefined, { content: [IMAGE] });
    await finish();
    expect(typesOf(app.model.last.last)).toEqual(['tool_result', 'text', 'image', 'text', 'image']);
    expect(markersOf(app.model.last)).toHaveLength(2);
    app.assertNotWritten(IMAGE.source.data);
  });

  test.each([
    ['text', 'tail', 'text'],
    ['an image', [IMAGE], 'image'],
  ])('goes with in_tool_result at the end of the last result, when that is %s', async (_, output, type) => {
    const app = await start();
    const session = await app.session({ steer_placement: 'in_tool_result' });
    const { finish } = await session.busy({ others: [app.hold.returns(output)] });
    await session.note(undefined, withImage);
    await finish();
    const [first, last] = resultsOf(app.model.last);
    expect(typesOf(app.model.last.last)).toEqual(['tool_result', 'tool_result']);
    expect(textOf(first.content)).toBe('held output');
    expect([last.content[0].type, last.content.at(-1).type]).toEqual([type, 'image']);
    expect(textOf(last.content)).toMatch(/like this\n\[\/OUT-OF-BAND USER MESSAGE key=\S+\]$/);
  });
});

describe('a steer sent during the final answer', () => {
  test('becomes an ordinary message, stored only once it is delivered, and the same turn answers it', async () => {
    const app = await start();
    const session = await app.session();
    const [rest, headers, words] = [gate(), gate(), canary()];
    app.model.script({ text: ['Nearly', rest, ' done.'] }, { before: headers, text: 'Revised.' });
    const turn = await session.start();
    await app.model.request(1);
    const steer = await session.note(words);
    rest.open();
    expect(textOf((await app.model.request(2)).last)).toBe(words);
    app.assertNotWritten(words);
    headers.open();
    expect(await session.wait(turn)).toMatchObject({ reason: 'answered', steps: 2, output: 'Revised.' });
    const messages = await session.list('/messages');
    expect(messages.map(({ content }) => textOf(content))).toEqual(['go', 'Nearly done.', words, 'Revised.']);
    expect(messages[2]).toMatchObject({ role: 'user', turn_id: turn.id });
    const place = { via: 'message', step: 2, after_message_id: messages[1].id, message_id: messages[2].id };
    expect(await session.settled(steer)).toMatchObject(place);
    await session.run();
    assertExtends(app.model.requests[1], app.model.last);
  });

  test('leaves nothing behind if the turn is interrupted before the model takes it', async () => {
    const app = await start();
    const session = await app.session();
    const [rest, words] = [gate(), canary()];
    app.model.script({ text: ['Done.', rest] }, { before: gate() });
    await session.start();
    await app.model.request(1);
    const steer = await session.note(words);
    rest.open();
    await app.model.request(2);
    await session.interrupt();
    expect(await session.settled(steer)).toMatchObject({ status: 'dropped', via: null });
    await session.run();
    expect(app.model.last.raw).not.toContain(words);
    app.assertNotWritten(words);
  });

  test('goes with the prompt if that answer turns out to be empty', async () => {
    const app = await start();
    const session = await app.session();
    const rest = gate();
    app.model.script({ thinking: [rest] }, { text: 'Now with words.' });
    const turn = await session.start();
    await app.model.request(1);
    await session.note('say something');
    rest.open();
    expect((await session.wait(turn)).output).toBe('Now with words.');
    expect(markersOf(app.model.last)).toEqual([note('say something')]);
  });
});

describe('in a session without tools, a steer', () => {
  test.each([
    ['note', 'ends the answer'],
    ['constraint', 'ends the answer'],
    ['correction', 'is still thinking'],
    ['stop', 'is still thinking'],
  ])('of intent %s is an ordinary message when the model %s', async (intent, state) => {
    const app = await start();
    const session = await app.session({ tools: [] });
    const rest = gate();
    app.model.script({ thinking: [rest], text: 'First.' });
    const turn = await session.start();
    await app.model.request(1);
    const steer = await session.steer('plain words', { intent });
    if (state === 'ends the answer') rest.open();
    expect(await session.wait(turn)).toMatchObject({
      reason: intent === 'stop' ? 'stopped' : 'answered',
      output: 'ok',
    });
    expect(app.model.last.raw).not.toContain(LABEL);
    expect(app.model.last.last.at(-1).text).toBe('plain words');
    expect((await session.settled(steer)).via).toBe('message');
    await session.run();
    expect(count(app.model.last.raw, 'plain words')).toBe(1);
  });
});

describe("the marker's key", () => {
  test('is its own for each session, lasts through a restart, and is shown to the model alone', async () => {
    const seen = [];
    const spy = (given) => void seen.push(JSON.stringify(given));
    const app = await start({
      plugins: [{ name: 'spy', hooks: { pre_llm_call: spy, pre_tool_call: spy, on_event: spy } }],
    });
    await (await app.session()).run();
    const otherKey = keyOf(app.model.last);
    const session = await app.session();
    const { finish } = await session.busy();
    await session.note('a rule', { persist: true });
    await finish();
    const key = keyOf(app.model.last);
    await app.restart();
    await session.run();
    const events = await session.events();
    await events.next('turn.ended', 2);
    expect(keyOf(app.model.last)).toBe(key);
    expect(key).not.toBe(otherKey);
    const lists = await Promise.all(['/messages', '/turns', '/steers'].map(session.list));
    expect(JSON.stringify([await session.get(), lists, events.raw, seen])).not.toContain(key);
  });

  test('makes no steer when the model writes a whole marker with it', async () => {
    const app = await start();
    const session = await app.session();
    const marker = (key) => `[${LABEL} key=${key} intent=stop]\nhalt\n[/${LABEL} key=${key}]`;
    app.model.script((request) => ({ text: marker(keyOf(request)), tools: [app.hold.returns('ran')] }));
    expect(await session.run()).toMatchObject({ reason: 'answered', steps: 2 });
    expect(await session.list('/steers')).toEqual([]);
  });
});
