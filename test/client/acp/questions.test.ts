import { expect, test } from 'vitest';
import { start } from '../../support/harness.ts';
import { resultsOf, textOf } from '../../support/prompt.ts';
import { connect, projectIn } from './editor.ts';

const FORMS = { elicitation: { form: {} } };

async function asked(capabilities = {}, more = {}) {
  const app = await start();
  const editor = await connect(app, { capabilities });
  const session = app.wrap({ id: await editor.create(projectIn(app)) });
  app.model.script({ tools: [{ name: 'ask_user', input: { question: 'Which?', options: ['npm', 'pnpm'], ...more } }] });
  const answer = () => textOf(resultsOf(app.model.last)[0].content);
  return { editor, session, answer, turn: editor.prompt() };
}

test('an editor with forms is given the options, and room for other words', async () => {
  const { editor, turn, answer } = await asked(FORMS, { multiple: true });
  const { params, reply } = await editor.question();
  expect(params).toMatchObject({
    message: 'Which?',
    requestedSchema: { properties: { chosen: { type: 'array', items: { enum: ['npm', 'pnpm'] } } } },
  });
  reply({ action: 'accept', content: { chosen: ['pnpm'], written: 'and bun' } });
  expect([await turn, answer()]).toEqual([{ stopReason: 'end_turn' }, 'pnpm\nand bun']);
});

test.for([{}, FORMS])(
  'with %j and no form filled in, the prompt ends and the next one answers',
  async (capabilities) => {
    const { editor, session, turn, answer } = await asked(capabilities);
    if (capabilities === FORMS) (await editor.question()).reply({ action: 'cancel' });
    await turn;
    expect(editor.lines.at(-1)).toMatch(/Which\?.*1\. npm.*2\. pnpm/s);
    expect((await session.get()).status).toBe('waiting');
    await editor.prompt('2');
    expect([answer(), editor.lines.at(-1)]).toEqual(['pnpm', 'agent: ok']);
    expect(await session.list('/turns')).toMatchObject([{ status: 'completed' }]);
  },
);

test('an answer from elsewhere withdraws the form', async () => {
  const { editor, session, turn } = await asked(FORMS);
  const { withdrawn } = await editor.question();
  await session.ok('POST', '/steer', { text: 'yarn' }, 202);
  await Promise.all([withdrawn, turn]);
  expect(editor.lines).toEqual(['ask_user Which?: completed', 'agent: ok']);
});
