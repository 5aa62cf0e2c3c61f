// What is not an answer, through any API.
import { describe, expect, test } from 'vitest';
import { faultIn, stopReasonOf } from '../../../src/providers/reply/stop-reasons.ts';
import { PROVIDERS, play } from '../../support/chat.ts';
import { shownText } from '../../support/stream.ts';

const tools = [{ name: 'hold', input: { output: 'ran' } }];
const ends = (reason: string) => ({ text: 'So far', tools, stop: reason, finish: reason });

describe.for(PROVIDERS)('through %s', (provider) => {
  test.for([
    ["a server's failure is asked again", [ends('insufficient_system_resource')], 'answered', 'ok', 2],
    ['one that keeps coming fails the turn', Array(5).fill(ends('network_error')), 'model_error', '', 5],
    ["a content filter's reply is discarded", [ends('content_filter')], 'refused', '', 1],
    ['a reply that is cut off is kept', [ends('max_output_tokens')], 'max_tokens', 'So far', 1],
    ['an unknown reason finishes the turn', [ends('from_the_future')], 'answered', 'So far', 1],
  ])('%s, and no call of it is run', async ([, replies, reason, shown, requests]) => {
    const { app, fake, session, stream, turn } = await play(replies, { provider });
    expect([turn.reason, shownText(stream.events), fake.requests.length]).toEqual([reason, shown, requests]);
    expect([app.hold.runs, (await session.run()).reason]).toEqual([[], 'answered']);
  });

  test.for([
    [2, 'answered'],
    [3, 'no_answer'],
  ])('%i empty replies after a result end the turn as %s', async ([count, reason]) => {
    const empty = [{}, { text: '<think>Hm.</think>\n' }, { text: ' ' }].slice(0, count);
    const { fake, turn } = await play([{ tools }, ...empty], { provider });
    expect([turn.reason, fake.requests.length]).toEqual([reason, 4]);
  });

  test('reasoning between tags is shown as thinking, and goes back between them', async () => {
    const { fake, stream } = await play([{ text: '<think>Let me see</think>\n\nLooking.', tools }], { provider });
    const thought = stream.of('thinking.delta').map(({ text }) => text);
    expect([thought.join(''), shownText(stream.events)]).toEqual(['Let me see', 'Looking.ok']);
    expect(fake.last.raw).toMatch(/<think>Let me see<\/think>.*Looking\./);
  });
});

test('words with no stop reason are asked again', async () => {
  const { stream } = await play([{ text: 'Half a', stop: null }], { provider: 'anthropic' });
  expect([stream.of('model.retrying'), shownText(stream.events)]).toMatchObject([
    [{ error: { code: 'incomplete_stream' } }],
    'ok',
  ]);
});

test.for([
  ['STOP', 'end_turn', false],
  ['eos_token', 'end_turn', false],
  ['SAFETY', 'refusal', false],
  ['guardrail_intervened', 'refusal', false],
  ['sensitive', 'refusal', false],
  ['pause_turn', 'pause_turn', false],
  ['MALFORMED_FUNCTION_CALL', 'MALFORMED_FUNCTION_CALL', true],
  ['abort', 'abort', true],
  ['', null, true],
])('the stop reason %j is %s, and is a fault: %s', ([given, reason, isFault]) => {
  expect([stopReasonOf(given), !!faultIn(stopReasonOf(given))]).toEqual([reason, isFault]);
});
