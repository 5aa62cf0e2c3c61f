import { describe, expect, test } from 'vitest';
import { SignedFields } from '../../../src/providers/reply/signed.ts';
import { isSummaryRequest } from '../../prompt/work.ts';
import { delta, startChat } from '../../support/chat.ts';
import { canary } from '../../support/tools.ts';

const CALL = { name: 'hold', input: { output: 'ran' } };
const gemini = (thought_signature: string) => ({ extra_content: { google: { thought_signature } } });
const router = (signature: string) => ({ reasoning_details: [{ type: 'reasoning.text', text: 'Hm.', signature }] });
const callsIn = ({ messages }) => messages.flatMap(({ tool_calls }) => tool_calls ?? []);

async function startSigning(options = {}) {
  const started = await startChat(options);
  started.chat.signs = ['extra_content', 'reasoning_details'];
  return started;
}

describe.for([
  [
    'on the first of two calls',
    gemini,
    (fields) => ({ tools: [{ ...CALL, fields }, CALL] }),
    (request) => callsIn(request)[0],
  ],
  [
    'on the message',
    router,
    (fields) => ({ tools: [CALL], edit: (chunks) => [delta(fields), ...chunks] }),
    ({ messages }) => messages[2],
  ],
])('what a server signed %s', ([, sign, replyWith, signedOf]) => {
  test('goes back there after a restart, and to no other model or provider', async () => {
    const { app, chat } = await startSigning();
    const [session, signature] = [await app.session(), canary()];
    chat.script(replyWith(sign(signature)));
    await session.run();
    await app.restart();
    await session.run();
    expect(signedOf(chat.last)).toMatchObject(sign(signature));
    expect(chat.last.raw.split(signature)).toHaveLength(2);
    for (const provider of ['openai', 'openai-responses', 'anthropic']) {
      const fork = app.wrap(
        await session.ok('POST', '/fork', { provider, model: provider === 'openai' ? 'other' : 'local' }, 201),
      );
      expect((await fork.run()).reason).toBe('answered');
      expect((provider === 'anthropic' ? app.model : chat).last.raw).not.toContain(signature);
    }
  });

  test('after an addition goes back for the rest of its turn, and is never written', async () => {
    const { app, chat } = await startSigning();
    const [session, signature] = [await app.session(), canary()];
    chat.script(replyWith(sign(signature)));
    await session.run('go', { context: 'for this turn' });
    expect(signedOf(chat.last)).toMatchObject(sign(signature));
    await session.run();
    expect(chat.last.raw).not.toContain(signature);
    app.assertNotWritten(signature);
  });
});

test('a server that wants a signature gets the placeholder on a first call that has none, and no summary', async () => {
  const { app, chat } = await startSigning();
  const message = 'Function call is missing a thought_signature in functionCall parts.';
  chat.rejects = ({ messages }) =>
    messages.some(({ tool_calls }) => tool_calls && !tool_calls[0].extra_content) && message;
  chat.script({ tools: [CALL, CALL] }, { tools: [{ ...CALL, fields: gemini('real') }] });
  expect((await (await app.session()).run()).reason).toBe('answered');
  const signatures = callsIn(chat.last).map(({ extra_content }) => extra_content?.google.thought_signature);
  expect(signatures).toEqual(['skip_thought_signature_validator', undefined, 'real']);
  expect([chat.rejections, chat.requests.some(isSummaryRequest)]).toEqual([1, false]);
});

test('a call that a gateway signed in the Messages API goes back as it came', async () => {
  const { app } = await startChat({ provider: 'anthropic' });
  const fields = { provider_specific_fields: { signature: 'abc' } };
  let sent: unknown;
  app.model.rejects = ({ messages }) => {
    sent = messages[1]?.content;
    return messages.length > 1 && { status: 401 };
  };
  app.model.script({ thinking: false, tools: [{ ...CALL, id: 'x', fields }] });
  await (await app.session()).run();
  expect(sent).toEqual([{ type: 'tool_use', id: 'x', ...CALL, ...fields }]);
});

const details = (...entries) => ({ reasoning_details: entries });
const blocks = (...entries) => ({ thinking_blocks: entries.map((entry) => ({ type: 'thinking', ...entry })) });
const text = (fields, index = 0) => ({ type: 'reasoning.text', format: 'anthropic-claude-v1', index, ...fields });
const sealed = (data: string) => ({ type: 'reasoning.encrypted', data, index: 0 });

// biome-ignore format: one row a line
test.for([
  ['text, and then its signature', [text({ text: 'ha', signature: '' }), text({ text: 'ha' }), text({ signature: 's' })].map((each) => details(each)), details(text({ text: 'haha', signature: 's' }))],
  ['entries with indexes of their own', [details(text({ text: 'a' })), details(text({ text: 'b' }, 1))], details(text({ text: 'a' }), text({ text: 'b' }, 1))],
  ['encrypted entries with one index', [details(text({ text: 'a' })), details(sealed('x'), sealed('y'))], details(text({ text: 'a' }), sealed('x'), sealed('y'))],
  ['a signature that comes with all the text', [blocks({ thinking: 'a' }), blocks({ thinking: 'b' }), blocks({ thinking: 'ab', signature: 's' })], blocks({ thinking: 'ab', signature: 's' })],
  ['text after a signature', [blocks({ thinking: 'a', signature: 's' }), blocks({ thinking: 'b' }), blocks({ signature: 't' })], blocks({ thinking: 'a', signature: 's' }, { thinking: 'b', signature: 't' })],
  ['a signature in two parts', [{ reasoning_opaque: 'ab' }, { reasoning_opaque: 'cd' }], { reasoning_opaque: 'abcd' }],
  ['a signature that is repeated', [gemini('s'), gemini('s')], gemini('s')],
  ['nothing signed', [{ reasoning_content: 'a signature', reasoning_details: null, provider_specific_fields: { citations: [] } }], undefined],
])('signed fields are put together from %s', ([, pieces, whole]) => {
  const fields = new SignedFields();
  for (const piece of pieces) fields.add(piece);
  expect(fields.all).toEqual(whole);
});
