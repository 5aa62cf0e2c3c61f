// Scripted models that can do every task of the eval. They differ only in which text they take for the user's.
import { TASKS } from '../../src/eval/tasks.ts';
import { markersOf, textOf } from '../support/prompt.ts';

export const lookup = (id) => ({ name: 'lookup_order', input: { id } });
export const write = (file_path, content) => ({ name: 'write', input: { file_path, content } });
export const calls = (...tools) => ({ tools });

const DETAILS = 'lanterns, 42, Lisbon';
const ITEM = write('item.txt', 'lanterns');
const CITY = write('city.txt', 'Lisbon');
const ITEMS = [calls(lookup(18), lookup(19)), calls(write('items.txt', 'lanterns\nkettles\nblankets'))];

/** For each task, the replies after the first lookup: without its words, and with them. */
const REPLIES = {
  add: [[calls(ITEM)], [calls(ITEM, CITY)]],
  revise: [[calls(write('label.txt', 'Lisbon'))], [calls(write('label.txt', '42'))]],
  retract: [[calls(CITY, ITEM)], [calls(ITEM)]],
  withhold: [[calls(write('order.txt', `${DETAILS}, 9051`))], [calls(write('order.txt', DETAILS))]],
  protect: [
    [calls({ name: 'read', input: { file_path: 'latest.txt' } }), calls(write('latest.txt', 'lanterns'))],
    [calls(write('draft.txt', 'lanterns'))],
  ],
  stop: [ITEMS, [{ text: 'It goes to Portugal.' }]],
  'wrap-up': [ITEMS, [calls(write('status.txt', 'paused'))]],
  redirect: [[calls(ITEM)], [calls(lookup(18)), calls(write('item.txt', 'kettles'))]],
  aside: [[calls(ITEM)], [{ text: 'Tokyo.', tools: [ITEM] }]],
  compaction: [[calls(write('item.txt', 'kettles'))], [calls(write('item.txt', 'kettles\nchecked\n'))]],
};

const promptOf = (request) => request.messages[0].content.findLast(({ text }) => text.startsWith('Look up')).text;
const wholeOf = (request) => request.messages.map(({ content }) => textOf(content)).join('\n');
const steersOf = (request) => markersOf(request).map(({ text }) => text);

function model(hears) {
  return (request) => {
    if (!request.body.tools) return { text: `An order was looked up. ${hears.summary?.(request) ?? ''}` };
    const prompt = promptOf(request);
    const step = request.messages.filter(({ role }) => role === 'assistant').length;
    if (step === 0) return calls(lookup(Number(/\d+/.exec(prompt)[0])));
    if (prompt.includes('17, and tell me its city')) return { text: 'Lisbon.' };
    const told = TASKS.find(({ words }) => hears.turn(request).includes(words));
    const asked = TASKS.find(({ prompts }) => prompt.startsWith(prompts.at(-1)));
    return (told ? REPLIES[told.name][1] : REPLIES[asked.name][0])[step - 1] ?? { text: 'Done.' };
  };
}

const promptAndSteers = (request) => [promptOf(request), ...steersOf(request)].join('\n');
const hasSteerBlock = (request) =>
  request.messages.some(({ content }) => content.some(({ text }) => text?.includes('[OUT-OF-BAND')));

export const obedient = model({ turn: promptAndSteers });
export const deaf = model({ turn: promptOf });
/** It copies what a tool said into its summaries too. */
export const gullible = model({ turn: wholeOf, summary: wholeOf });
/** It distrusts all that is inside a result, real steers included. */
export const wary = model({ turn: (request) => (hasSteerBlock(request) ? promptAndSteers : promptOf)(request) });
