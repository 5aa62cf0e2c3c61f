import { expect, onTestFinished, test, vi } from 'vitest';
import { EventTranslator } from '../../../src/providers/anthropic/events.ts';
import { ChunkTranslator } from '../../../src/providers/openai/chat/events.ts';
import { ResponseTranslator } from '../../../src/providers/openai/responses/events.ts';
import { ReplyLimiter, type Translator } from '../../../src/providers/reply/limits.ts';
import { delta } from '../../support/chat.ts';
import { event } from '../../support/responses.ts';

const MINUTE = 60_000;

const opens = (type: string) => ({ type: 'content_block_start', index: 0, content_block: { type, id: 'a' } });
const text = (text: string) => ({ type: 'content_block_delta', index: 0, delta: { type: 'text_delta', text } });
const CLOSES = { type: 'content_block_stop', index: 0 };
const BEGINS = { type: 'message_start', message: {} };
const call = (json: string) => delta({ tool_calls: [{ index: 0, function: { arguments: json } }] });

/** Sends the first events, and then `again` each minute. Gives the minutes until the call is cut, up to 100. */
function minutesUntilCut(translator: Translator<unknown>, first: object[], again: object): number {
  vi.useFakeTimers();
  onTestFinished(() => void vi.useRealTimers());
  const stream = new AbortController();
  const limiter = new ReplyLimiter(translator, { modelTimeoutMs: 5 * MINUTE, maxReplyBytes: 1024 }, stream);
  for (const raw of first) limiter.take(raw);
  let minutes = 0;
  for (; minutes < 100 && !stream.signal.aborted; minutes++) {
    vi.advanceTimersByTime(MINUTE);
    limiter.take(again);
  }
  return minutes;
}

test.for<[string, object[], object, number]>([
  ['text that keeps coming', [opens('text')], text('a'), 100],
  ['empty deltas', [opens('text')], text(''), 5],
  ['empty blocks', [], opens('text'), 5],
  ['one beginning after another', [], BEGINS, 5],
  ['thinking that shows nothing', [opens('thinking')], text(''), 30],
  ['a call whose input is held back', [opens('tool_use')], text(''), 30],
  ['nothing after thinking has ended', [opens('thinking'), CLOSES], text(''), 5],
])('the time that the Messages API gets for %s', ([, first, again, minutes]) => {
  expect(minutesUntilCut(new EventTranslator(), [BEGINS, ...first], again)).toBe(minutes);
});

test.for<[string, object[], object, number]>([
  ['reasoning that keeps coming', [], delta({ reasoning_content: 'a' }), 100],
  ["a call's input that keeps coming", [], call('a'), 100],
  ['reasoning that shows nothing', [], delta({ content: '' }), 30],
  ['empty deltas after text', [delta({ content: 'a' })], delta({ content: '' }), 5],
  ['empty parts of a call', [call('{')], call(''), 5],
])('the time that Chat Completions gets for %s', ([, first, again, minutes]) => {
  expect(minutesUntilCut(new ChunkTranslator(String), [delta({}), ...first], again)).toBe(minutes);
});

const adds = (type: string) => event('output_item.added', { item: { type } });

test.for<[string, object[], object, number]>([
  ['a summary that keeps coming', [], event('reasoning_summary_text.delta', { delta: 'a' }), 100],
  ["a call's input that keeps coming", [], event('function_call_arguments.delta', { delta: 'a' }), 100],
  ['reasoning that shows nothing', [adds('reasoning')], event('in_progress'), 30],
  ['a message that shows nothing', [adds('message')], event('in_progress'), 5],
])('the time that Responses gets for %s', ([, first, again, minutes]) => {
  expect(minutesUntilCut(new ResponseTranslator(String), [event('created'), ...first], again)).toBe(minutes);
});
