import { expect, test } from 'vitest';
import { ReplyReader } from '../../../src/providers/reply/reader.ts';
import { ThinkTags } from '../../../src/providers/reply/think-tags.ts';

/** What viewers are shown of a text that comes in these parts. */
function shown([first, ...rest]: string[]) {
  const [tags, reader, all] = [new ThinkTags(), new ReplyReader(), { thinking: '', text: '' }];
  const events = [
    { type: 'block_start', index: 0, block: { type: 'text', text: first } },
    ...rest.map((text) => ({ type: 'delta', index: 0, text })),
    { type: 'block_end', index: 0 },
  ];
  for (const delta of events.flatMap((event) => tags.take(event)).flatMap((event) => reader.take(event) ?? []))
    all[delta.kind] += delta.text;
  return all;
}

test.for([
  ['<think>Hm.</think>Yes.', 'Hm.', 'Yes.'],
  ['\n <think>\na < b <</thin</think>\n\nYes, </think>.', '\na < b <</thin', 'Yes, </think>.'],
  ['<think></think> <think>a</think>', '', '<think>a</think>'],
  ['<think>Never closed </thi', 'Never closed </thi', ''],
  ['Write <think>a</think>', '', 'Write <think>a</think>'],
  [' <thinker>', '', ' <thinker>'],
  ['<thi', '', '<thi'],
])('%j is the thinking %j and the text %j, wherever it is split', ([whole, thinking, text]) => {
  const splits = [...whole].map((_, at) => [whole.slice(0, at), whole.slice(at)]);
  for (const parts of [...splits, [...whole]]) expect(shown(parts), parts.join('|')).toEqual({ thinking, text });
});
