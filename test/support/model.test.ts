import Anthropic from '@anthropic-ai/sdk';
import sharp from 'sharp';
import { describe, expect, onTestFinished, test } from 'vitest';
import { FakeModel } from './model.ts';
import { IMAGE } from './tools.ts';

async function connect() {
  const model = await FakeModel.start();
  onTestFinished(() => model.close());
  const client = new Anthropic({ apiKey: 'dummy', authToken: null, baseURL: model.url, maxRetries: 0 });
  const send = (body) => client.messages.stream({ model: 'claude-opus-5-6', max_tokens: 9, ...body }).finalMessage();
  return { model, send };
}

const user = (...content) => ({ role: 'user', content });
const assistant = (...content) => ({ role: 'assistant', content });
const text = (words, more = {}) => ({ type: 'text', text: words, ...more });
const mark = { cache_control: { type: 'ephemeral' } };
const call = { type: 'tool_use', id: 'a', name: 'ls', input: {} };
const result = (more = {}) => ({ type: 'tool_result', tool_use_id: 'a', content: 'x', ...more });
const hi = user(text('hi'));
const tool = (name, schema = {}) => ({ name, input_schema: { type: 'object', ...schema } });

describe('the fake model', () => {
  test.each([
    [/temperature/, { temperature: 0 }],
    [/forced/, { tool_choice: { type: 'any' } }],
    [/budget_tokens/, { thinking: { type: 'enabled', budget_tokens: 5 } }],
    [/repeated/, { tools: [tool('a'), tool('a')] }],
    [/legal name/, { tools: [tool('a.b')] }],
    [/root/, { tools: [tool('a', { anyOf: [] })] }],
    [/last message/, { messages: [hi, assistant(text('so'))] }],
    [/blank/, { messages: [user(text(' \n'))] }],
    [/empty/, { messages: [user()] }],
    [/surrogate/, { messages: [user(text('\ud83d'))] }],
    [/a result for each/, { messages: [hi, assistant(call), user(text('first'), result())] }],
    [/no call/, { messages: [user(result())] }],
    [/is_error/, { messages: [hi, assistant(call), user(result({ is_error: true, content: [] }))] }],
    [/cannot hold image/, { messages: [hi, assistant(call), user(result({ is_error: true, content: [IMAGE] }))] }],
    [/cache_control/, { messages: [hi, assistant(call), user(result({ content: [text('x', mark)] }))] }],
    [/5 cache_control/, { ...mark, messages: [user(...Array(4).fill(text('x', mark)))] }],
    [/not image\/gif/, { messages: [user({ ...IMAGE, source: { ...IMAGE.source, media_type: 'image/gif' } })] }],
  ])('refuses a request that breaks a rule: %s', async (fault, body) => {
    const { model, send } = await connect();
    await expect(send({ messages: [hi], ...body })).rejects.toMatchObject({ status: 400 });
    expect(model.refusals).toEqual([expect.stringMatching(fault)]);
  });

  test('takes an image over 2000 px only while there are at most 20', async () => {
    const { send } = await connect();
    const wide = await sharp({ create: { width: 2001, height: 1, channels: 3, background: 'red' } })
      .png()
      .toBuffer();
    const images = [{ ...IMAGE, source: { ...IMAGE.source, data: wide.toString('base64') } }, ...Array(19).fill(IMAGE)];
    await send({ messages: [user(...images)] });
    await expect(send({ messages: [user(...images, IMAGE)] })).rejects.toThrow('over 2000 px');
  });

  test('binds thinking to what came before it, and allows no gap', async () => {
    const { send } = await connect();
    const messages = [hi];
    for (let n = 0; n < 3; n++) messages.push(assistant(...(await send({ messages })).content), hi);
    const without = (at) => messages.with(at, assistant(text('ok')));
    await send({ messages: without(1) });
    await send({ messages: without(5) });
    await expect(send({ messages: without(3) })).rejects.toThrow('different conversation');
    await expect(send({ messages: messages.with(0, user(text('hey'))) })).rejects.toThrow('different conversation');
  });

  test('reads a cached prefix only within 20 blocks of a breakpoint', async () => {
    const { send } = await connect();
    const long = text('word '.repeat(600));
    const after = async (n) => (await send({ ...mark, messages: [user(long, ...Array(n).fill(text(`${n}`)))] })).usage;
    const written = (await after(0)).cache_creation_input_tokens;
    expect(written).toBeGreaterThan(512);
    expect((await after(19)).cache_read_input_tokens).toBe(written);
    expect((await after(20)).cache_read_input_tokens).toBe(0);
  });

  test.each([
    { status: 529 },
    { notSse: true },
    ...['error', 'eof', 'reset'].flatMap((cut) => [
      { text: 'Half', cut },
      { cut, early: true },
    ]),
  ])('gives the SDK no whole message on the fault %j', async (fault) => {
    const { model, send } = await connect();
    model.script(fault);
    await expect(send({ messages: [hi] })).rejects.toThrow();
    expect(model.last.answered).toBe('text' in fault);
  });
});
