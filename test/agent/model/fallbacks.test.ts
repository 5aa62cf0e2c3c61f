import { describe, expect, test } from 'vitest';
import { compact, fork, isSummaryRequest, thinkingIn, work } from '../../prompt/work.ts';
import { start } from '../../support/harness.ts';
import { markersOf } from '../../support/prompt.ts';
import { canary, IMAGE, PNG } from '../../support/tools.ts';

const withImage = (session, text = 'Look') =>
  session.ok('POST', '/turns?wait=true', { content: [{ type: 'text', text }, IMAGE] });

/** Has the model make a call whose result, and not its input, is `output`. */
function callReturning(app, output) {
  app.model.script({ tools: [app.hold.call()] });
  void app.hold.started().then(({ finish }) => finish(output));
}

async function setUp(fields = {}, options = {}) {
  const app = await start(options);
  const session = await app.session(fields);
  const stream = await session.events();
  /** What viewers have been told, once this turn has ended. */
  const told = async (turn) => {
    await stream.next('turn.ended', (event) => event.turn.id === turn.id);
    return stream.events.filter(({ type }) => type.startsWith('history.')).map(({ what }) => what ?? 'compacted');
  };
  return { app, model: app.model, session, told };
}

describe('an error that names images', () => {
  test.for([
    [400, 'This model does not support image input'],
    [400, 'my-model is not a multimodal model'],
    [400, 'messages[1]: unknown variant `image_url`, expected `text`'],
    [404, 'No endpoints found that support image input'],
    [500, 'image input is not supported - hint: you may need to provide the mmproj'],
  ])('%i %s: costs one request, for every session of that model', async ([status, message]) => {
    const { app, model, session, told } = await setUp({ model: 'text-only' });
    model.rejects = ({ raw, body }) => body.model === 'text-only' && raw.includes(PNG) && { status, message };
    callReturning(app, [IMAGE]);
    const turn = await session.run();
    expect([turn.status, await told(turn)]).toEqual(['completed', ['images']]);
    expect(model.last.raw).toContain('an image is left out');
    expect(JSON.stringify(await session.list('/messages'))).toContain(PNG);

    expect((await withImage(await app.session({ model: 'text-only' }))).status).toBe('completed');
    await app.restart();
    expect((await withImage(session)).status).toBe('completed');
    expect(model.rejections).toBe(1);
    await withImage(await app.session());
    expect(model.last.raw).toContain(PNG);
  });

  test('as too large leaves out those so far, and sends later ones', async () => {
    const { model, session } = await setUp();
    await session.run();
    model.script({ status: 400, message: 'image exceeds 5 MB maximum: 6000000 bytes > 5242880 bytes' });
    expect((await withImage(session)).status).toBe('completed');
    expect(model.last.raw).not.toContain(PNG);
    await withImage(session);
    expect(model.last.raw.split(PNG)).toHaveLength(2);
  });

  test.for([[['hold']], [[]]])(
    "leaves out a steer's too, with the tools %j, and delivers its words",
    async ([tools]) => {
      const { model, session } = await setUp({ tools });
      model.rejects = ({ raw }) => raw.includes(PNG) && 'Could not process image';
      const content = [{ type: 'text', text: 'like this' }, IMAGE];
      model.script({ text: ['Hm', () => session.note(undefined, { content })] });
      expect(await session.run()).toMatchObject({ status: 'completed', steps: 2 });
      expect([model.last.raw.includes('like this'), model.rejections]).toEqual([true, 1]);
    },
  );

  test('is never met if the model is described as taking none', async () => {
    const { model, session, told } = await setUp({ model: 'described' });
    model.limits = { ...model.limits, capabilities: { image_input: { supported: false } } };
    expect(await told(await withImage(session))).toEqual(['images']);
    expect(model.requests.map(({ raw }) => raw.includes(PNG))).toEqual([false]);
  });
});

test.for([
  [413, 'image exceeds 5 MB maximum'],
  [415, 'Unsupported image format'],
  [500, 'image: unknown format'],
  [400, 'Animated images are not supported'],
])('%i %s costs that image, and no text and no later image', async ([status, message]) => {
  const { model, session, told } = await setUp();
  await session.run('<first>');
  model.rejects = ({ raw }) => raw.includes(PNG) && { status, message };
  const turn = await withImage(session);
  expect([turn.status, await told(turn), model.last.raw.includes('<first>')]).toEqual(['completed', ['images'], true]);
  model.rejects = () => undefined;
  await withImage(session);
  expect(model.last.raw).toContain(PNG);
});

test("what one session's error teaches about images is not stored in another", async () => {
  const { app, model, session } = await setUp();
  model.fallback = { text: 'ok', thinking: false };
  await withImage(session);
  model.script({ status: 404, message: 'No endpoints found that support image input' });
  await withImage(await app.session());
  await session.run();
  await app.restart();
  await session.run();
  expect(model.last.raw).toContain(PNG);
});

describe('an error that names thinking', () => {
  test('stops all thinking being sent back in that session, across restarts and in forks', async () => {
    const { app, model, session, told } = await setUp();
    model.rejects = (request) => thinkingIn(request) > 0 && '`thinking` blocks cannot be modified';
    const { turn } = await work(app, session, { calls: 3 });
    expect([turn.status, await told(turn)]).toEqual(['completed', ['thinking']]);
    await app.restart();
    for (const which of [session, await fork(app, session)]) await work(app, which, { calls: 1 });
    expect(model.rejections).toBe(1);
  });

  const wantsItBack = ({ messages }) =>
    messages.some(({ content }) => content.some(({ type }) => type === 'tool_use') && content[0].type !== 'thinking') &&
    'The content[].thinking in the thinking mode must be passed back to the API.';

  test('that it wants back has the calls without any summarised, and thinking is still sent', async () => {
    const { app, model, session, told } = await setUp();
    model.rejects = wantsItBack;
    await work(app, session, { calls: 1, fields: { context: 'makes the thinking ephemeral' } });
    const turn = await session.run();
    expect([turn.status, await told(turn)]).toEqual(['completed', ['compacted']]);
    const { rejections } = model;
    expect((await work(app, session, { calls: 2 })).turn.status).toBe('completed');
    expect(model.rejections).toBe(rejections);
  });

  test('that a fallback brought on does not get that fallback remembered', async () => {
    const { app, model, session } = await setUp();
    await work(app, session, { calls: 1 });
    model.rejects = wantsItBack;
    model.script(...Array(2).fill({ status: 400, message: 'Bad request' }));
    for (const _ of [1, 2]) await session.run();
    const { rejections } = model;
    await work(app, session, { calls: 2 });
    expect(model.rejections).toBe(rejections);
  });

  test('is not met from a server that signs nothing, even after a compaction', async () => {
    const { app, model, session, told } = await setUp({}, { contextTokens: 4000 });
    model.rejects = wantsItBack;
    const step = { thinking: 'Let me see.', unsigned: true, tools: [app.hold.returns('word '.repeat(2000))] };
    model.script(step, step);
    const turn = await session.run();
    expect([turn.steps, await told(turn), model.rejections]).toEqual([3, ['compacted'], 0]);
  });

  test("is not brought on by keeping part of a reply's thinking", async () => {
    const { model, session } = await setUp();
    model.script({ text: 'So far', thinksAgain: true, stop: 'max_tokens' });
    await session.run();
    expect((await session.list('/messages'))[1].content).toEqual([{ type: 'text', text: 'So far' }]);
  });
});

describe('an error that names no cause', () => {
  const vague = (request) => `Bad request ${request.raw.length} (id req_${request.raw.length}a)`;

  test.for([
    ['thinking', (request) => thinkingIn(request) > 0],
    ['images', ({ raw }) => raw.includes(PNG)],
    ['compacted', ({ raw }) => raw.includes('"tool_result"')],
    ['refused_messages', ({ raw }) => raw.includes('poison')],
  ])('fails its turn, and in the next is climbed for: %s', async ([what, isBad]) => {
    const { app, model, session, told } = await setUp();
    callReturning(app, [IMAGE]);
    await session.run('<first>');
    model.rejects = (request) => isBad(request) && vague(request);
    expect([(await session.run('poison')).status, model.rejections]).toEqual(['failed', 1]);
    const turn = await session.run('<third>');
    expect([turn.status, await told(turn)]).toEqual(['completed', [what]]);
    expect(model.last.raw).toContain('<third>');
    const { rejections } = model;
    await app.restart();
    expect([(await session.run()).status, model.rejections]).toEqual(['completed', rejections]);
  });

  test('is not climbed for if the next turn gets another, or one passes in between', async () => {
    const { model, session } = await setUp();
    await session.run();
    for (const message of ['One fault', 'Another', undefined, 'Another']) {
      model.script(message ? { status: 400, message } : { text: 'ok' });
      expect((await session.run()).status).toBe(message ? 'failed' : 'completed');
    }
    expect(model.requests).toHaveLength(5);
  });

  test('that no fallback cures costs the history nothing', async () => {
    const { model, session, told } = await setUp();
    await withImage(session, '<first>');
    model.rejects = (request) => !isSummaryRequest(request) && 'The gateway is set up wrongly';
    for (const text of ['<second>', '<third>', '<fourth>']) {
      const turn = await session.run(text);
      expect([turn.error.message, await told(turn)]).toEqual(['The gateway is set up wrongly', []]);
    }
    model.rejects = () => undefined;
    await session.run();
    expect(model.last.raw).toMatch(/<first>.*iVBOR.*"signature".*<second>.*<third>.*<fourth>/);
  });

  test('in a summary that is due does not stop every later turn', async () => {
    const { app, model, session } = await setUp({}, { contextTokens: 4000 });
    model.rejects = ({ raw }) => raw.includes('poison') && 'Content Exists Risk';
    callReturning(app, 'poison '.repeat(3000));
    const turns = [await session.run(), await session.run(), await session.run()];
    expect(turns.map(({ status }) => status)).toEqual(['failed', 'completed', 'completed']);
  });
});

describe('the stop reason refusal', () => {
  async function refusing(fields = {}) {
    const made = await setUp(fields);
    const words = canary('refused');
    made.model.fallback = ({ raw }) =>
      raw.includes(words) ? { stop: 'refusal', explanation: 'Not that.' } : { text: 'Gladly.' };
    return { ...made, words };
  }

  test('puts a note in place of the prompt, in requests, forks and summaries, and shows why', async () => {
    const { app, model, session, told, words } = await refusing();
    await session.run('<first>');
    const turn = await session.run(words);
    expect(turn).toMatchObject({
      stop_reason: 'refusal',
      stop_details: { category: 'cyber', explanation: 'Not that.' },
    });
    expect(await told(turn)).toEqual(['refused_messages']);
    await app.restart();
    expect(await (await fork(app, session)).run()).toMatchObject({ output: 'Gladly.', stop_details: null });
    expect(model.last.raw).toMatch(/<first>.*the provider refused/);
    expect((await compact(session)).status).toBe('completed');
    expect(model.last.raw).toMatch(/<first>.*the provider refused/);
    expect(JSON.stringify(await session.list('/messages'))).toContain(words);
  });

  test("puts one in place of a step's results, and keeps earlier steps and persisted steers", async () => {
    const { app, model, session, words } = await refusing();
    model.script({ tools: [app.hold.returns('<earlier>')] }, { tools: [app.hold.call()] });
    const turn = await session.start('<task>');
    const run = await app.hold.started(2);
    await session.note('<rule>', { persist: true });
    run.finish(words);
    await session.wait(turn);
    expect((await session.run()).output).toBe('Gladly.');
    expect(model.last.raw).toMatch(/<task>.*<earlier>.*the provider refused.*<rule>/);
  });

  test('keeps a persisted steer that became the refused message', async () => {
    const { model, session, words } = await refusing();
    await session.ok('POST', '/messages', { text: words }, 201);
    await session.note('<rule>', { persist: true });
    await session.idle();
    expect((await session.run()).output).toBe('Gladly.');
    expect(markersOf(model.last).map(({ text }) => text)).toEqual(['<rule>']);
  });

  test('gives up a summary that was written from what is refused', async () => {
    const { app, model, session, words } = await refusing();
    const answer = model.fallback;
    model.fallback = (request) =>
      isSummaryRequest(request) ? { text: `Saw ${request.raw.includes(words) && words}` } : answer(request);
    await session.run('<first>');
    callReturning(app, words);
    model.script({ status: 413 }, { text: 'Older.' }, { status: 413 });
    expect((await session.run()).stop_reason).toBe('refusal');
    expect([(await session.run()).output, model.last.raw.includes('<first>')]).toEqual(['Gladly.', true]);
    model.script({ status: 413 });
    expect((await session.run()).output).toBe('Gladly.');
  });

  test('spares results that the model had already answered with nothing', async () => {
    const { app, model, session, words } = await refusing();
    model.script({ tools: [app.hold.returns('<result>')] }, { thinking: false });
    for (const text of ['go', words, 'again']) await session.run(text);
    expect(model.last.raw).toMatch(/<result>.*the provider refused.*again/);
  });

  test('lets the turn go on, without the refused steer, for a steer that came meanwhile', async () => {
    const { model, session, words } = await refusing();
    const { finish } = await session.busy();
    await session.note(words);
    model.script({ thinking: () => session.note('never mind'), stop: 'refusal' });
    expect(await finish()).toMatchObject({ output: 'Gladly.', steps: 3 });
    expect(markersOf(model.last).map(({ text }) => text)).toEqual(['never mind']);
  });

  test('stores no addition that the explanation quotes', async () => {
    const { app, model, session } = await setUp();
    const context = canary('context');
    model.script({ stop: 'refusal', explanation: `Because of ${context}.` });
    expect((await session.run('go', { context })).stop_details.explanation).toBe('Because of […].');
    app.assertNotWritten(context);
  });
});
