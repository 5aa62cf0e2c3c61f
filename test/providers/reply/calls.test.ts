import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { EventTranslator } from '../../../src/providers/anthropic/events.ts';
import { joinFragments, parseObject } from '../../../src/providers/reply/call-input.ts';
import { ReplyReader } from '../../../src/providers/reply/reader.ts';
import { PROVIDERS, play } from '../../support/chat.ts';

const [A, B] = ['{"output":"a"}', '{"output":"b"}'];
const call = (id: string, ...fragments: string[]) => ({ name: 'hold', id, fragments, json: fragments.join('') });

describe.for(PROVIDERS)('through %s', (provider) => {
  test.for([
    ['a call that is sent twice runs once', [call('x', A), call('y', B), call('x', '{ "output": "a" }')], 'ab'],
    ['a call that is begun again runs once', [call('x', A.slice(0, 6)), call('x', A)], 'a'],
    ['equal calls with ids of their own both run', [call('x', A), call('y', A)], 'aa'],
    ['different calls with one id both run', [call('x', A), call('x', B)], 'ab'],
    ['fragments that start again are mended', [{ ...call('x', '{"out', 'put', A), json: '' }], 'a'],
  ])('%s', async ([, tools, outputs]) => {
    const { app, session, turn } = await play([{ tools }], { provider });
    expect([turn.reason, app.hold.runs.map(({ input }) => input.output).join('')]).toEqual(['answered', outputs]);
    expect((await session.list('/messages'))[2].content).toHaveLength(outputs.length);
  });
});

test.for([
  ['two calls', ['x', 'y'], 2],
  ['one call, sent twice', ['x', 'x'], 1],
])('blocks of the Messages API that share an index are told apart: %s', ([, ids, calls]) => {
  const [translator, reader] = [new EventTranslator(), new ReplyReader()];
  const blocks = ids.flatMap((id) => [
    { type: 'content_block_start', index: 0, content_block: { type: 'tool_use', id, name: 'hold' } },
    { type: 'content_block_delta', index: 0, delta: { type: 'input_json_delta', partial_json: A } },
  ]);
  for (const event of [...blocks, { type: 'message_stop' }].flatMap((raw) => translator.translate(raw)))
    reader.take(event);
  expect(reader.reply().content.map(({ input }) => input)).toEqual(Array(calls).fill({ output: 'a' }));
});

describe("a call's fragments", () => {
  const PARTS = ['{"out', 'put":', '"a"}'];
  const FAULTS = {
    'each repeated': (parts) => parts.flatMap((part) => [part, part]),
    'each with all before it': (parts) => parts.map((_, i) => parts.slice(0, i + 1).join('')),
    'the first repeated': (parts) => [parts[0], ...parts],
    'the last repeated': (parts) => [...parts, parts.at(-1)],
    'started again': (parts) => [...parts.slice(0, parts.length >> 1), ...parts],
    'sent again': (parts) => [...parts, ...parts],
    'sent again whole': (parts) => [...parts, parts.join('')],
    'after a placeholder': (parts) => ['{}', ...parts],
  };

  test.for(Object.entries(FAULTS))('are mended if they come %s', ([, spoil]) => {
    expect(joinFragments(spoil(PARTS))).toBe(A);
  });

  test.for([[[A, B]], [['{"output":"b', A]], [['{"a":[[1', ']', ']', ']', '}']]])('%j are not guessed at', (parts) => {
    expect(parseObject(joinFragments(parts))).toBeUndefined();
  });

  // Few characters and short fragments, so that the input often repeats itself.
  const word = fc.string({ unit: fc.constantFrom('a', 'b', '{', '}', '"'), maxLength: 4 });
  const { input } = fc.letrec((tie) => ({
    input: fc.dictionary(word, fc.oneof({ maxDepth: 3 }, word, tie('input'), fc.array(word, { maxLength: 3 })), {
      maxKeys: 3,
    }),
  }));
  const streams = fc
    .tuple(input, fc.array(fc.integer({ min: 1, max: 9 }), { minLength: 1 }))
    .map(([value, lengths]) => {
      const [rest, parts] = [[...JSON.stringify(value)], []];
      while (rest.length > 0) parts.push(rest.splice(0, lengths[parts.length % lengths.length]).join(''));
      return parts;
    });
  const SEEDED = { seed: 1, numRuns: 3000 };

  test('are never changed if they are well formed', () => {
    fc.assert(
      fc.property(streams, (parts) => void expect(joinFragments(parts)).toBe(parts.join(''))),
      SEEDED,
    );
  });

  test("are never mended into any input but the model's", () => {
    const property = fc.property(streams, fc.constantFrom(...Object.values(FAULTS)), (parts, spoil) => {
      const sent = spoil(parts);
      expect([parts.join(''), sent.join('')]).toContain(joinFragments(sent));
    });
    fc.assert(property, SEEDED);
  });
});
