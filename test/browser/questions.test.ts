import { expect, test } from 'vitest';
import { start } from '../support/harness.ts';
import { folder } from '../tools/fixtures/host.ts';
import { button, hasPhases, hasRows, open, overflows, PHONE, say, shows } from './browser.ts';

const ask = (question: string, more = {}) => ({ tools: [{ name: 'ask_user', input: { question, ...more } }] });
const plan = (...statuses: string[]) => {
  const steps = statuses.map((status, n) => ({ text: `Part <b>${n + 1}`, status }));
  return { name: 'plan', input: { steps } };
};
const answersIn = async (session) =>
  (await session.list('/messages')).flatMap(({ content }) => content[0].content?.[0].text ?? []);

test('a question is answered by one option, by several, or in words, and keeps its answer', async () => {
  const app = await start();
  const session = await app.session({ questions: true });
  const long = 'Keep <b>both, and decide later. '.repeat(5).trim();
  app.model.script(
    ask('Which <i>database?', { options: ['SQLite', long] }),
    ask('Which checks?', { options: ['lint', 'types', 'tests'], multiple: true }),
  );
  await session.run();
  const page = await open(app, session, PHONE);
  await shows(page.locator('.question'), 'Which <i>database?');
  await shows(page.locator('.row.upcoming'), 'Waiting for your answer');
  expect(await overflows(page)).toBe(false);
  await button(page, long).tap();
  await hasPhases(page, 'Done', 'Needs your answer');
  await page.getByLabel('tests').check();
  await page.getByLabel('lint').check();
  await page.getByLabel('Your answer').fill('and the docs');
  await button(page.locator('.tool'), 'Answer').tap();
  await shows(page.locator('.row.end'), 'Completed');
  expect(await answersIn(session)).toEqual([long, 'lint\ntests\nand the docs']);
  await page.reload();
  await shows(page.locator('.tool').last(), /Which checks\?\s+lint\ntests\nand the docs/);
});

test('a link that may only steer answers from the box or by an option, and the answer shows once', async () => {
  const app = await start();
  const session = await app.session({ questions: true });
  app.model.script(ask('Which port?'), ask('Go on?', { options: ['Yes'] }));
  await session.run();
  const { token } = await session.ok('POST', '/tokens', { scopes: ['steer'] }, 201);
  const page = await open(app, session, { token });
  await say(page, '8080');
  await button(page, 'Yes').click();
  await hasRows(page, 'prompt', 'call', 'call', 'reply', 'end');
  await shows(page.locator('.transcript'), /Which port\?\s+8080[\s\S]*Go on\?\s+Yes/);
});

test('the plan follows the model, and a session and its turns show their cost', async () => {
  const rates = { input: 2000, output: 9000, cache_write: 2000, cache_read: 2000 };
  const app = await start({ prices: `${folder({ 'prices.json': JSON.stringify({ priced: rates }) })}/prices.json` });
  const session = await app.session({ model: 'priced' });
  const page = await open(app, session);
  app.model.script(
    { tools: [plan('in_progress', 'pending', 'pending'), app.hold.call()] },
    { tools: [plan('completed', 'in_progress', 'pending')] },
  );
  const turn = await session.start();
  await shows(page.locator('.plan'), 'Plan: 0 of 3 done Part <b>1');
  (await app.hold.started(1)).finish();
  await shows(page.locator('.plan'), 'Plan: 1 of 3 done Part <b>2');
  const { cost } = await session.ended(turn);
  await page.reload();
  await page.getByText('Plan: 1 of 3').click();
  await page.locator('.plan').getByRole('img', { name: 'To do' }).waitFor();
  expect(cost).toBeGreaterThan(1);
  for (const where of ['.session-header', '.row.end']) await shows(page.locator(where), `cost ${cost.toFixed(2)}`);
  await page.setViewportSize(PHONE.viewport);
});
