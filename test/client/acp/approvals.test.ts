import { expect, test } from 'vitest';
import { delegate } from '../../support/delegate.ts';
import { start } from '../../support/harness.ts';
import { bash } from '../../support/tools.ts';
import { FlakyProxy } from '../proxy.ts';
import { connect, open, outputOf } from './editor.ts';

async function asked(command = 'touch ran') {
  const opened = await open();
  opened.app.model.script({ tools: [bash(command)] });
  const turn = opened.editor.prompt();
  return { ...opened, turn, question: await opened.editor.question() };
}

test('a question has the whole command, and a rejected call does not run', async () => {
  const command = `touch ran # ${'long '.repeat(100)}end`;
  const { editor, session, turn, question } = await asked(command);
  expect(question.toolCall).toMatchObject({ toolCallId: editor.calls[0].toolCallId, kind: 'execute' });
  expect(outputOf(question.toolCall)).toContain(command);
  question.choose('reject_once');
  await turn;
  expect([session.has('ran'), editor.lines[0]]).toEqual([false, expect.stringMatching(/… \(denied\): failed$/)]);
});

test("a plugin's reason comes before the diff", async () => {
  const pre_tool_call = () => ({ ask: 'It changes a lock file.' });
  const { app, editor, session } = await open({ plugins: [{ name: 'policy', hooks: { pre_tool_call } }] });
  app.model.script({ tools: [{ name: 'write', input: { file_path: 'lock', content: 'v2' } }] });
  const turn = editor.prompt();
  const { toolCall, choose } = await editor.question();
  expect(toolCall.content).toMatchObject([{ content: { text: 'It changes a lock file.' } }, { newText: 'v2' }]);
  choose('allow_once');
  await turn;
  expect(session.has('lock')).toBe(true);
});

test("another client's answer withdraws the question, and a late answer is said to have had no effect", async () => {
  const { editor, session, turn, question } = await asked();
  await session.ok('POST', `/tool_calls/${question.toolCall.toolCallId}/approval`, { approved: true });
  await question.withdrawn;
  expect([await turn, session.has('ran')]).toEqual([{ stopReason: 'end_turn' }, true]);
  question.choose('reject_once');
  await editor.shows('your answer had no effect');
});

test('a cancel ends the turn, and the call never runs', async () => {
  const { editor, session, turn, question } = await asked();
  await editor.cancel();
  question.dismiss();
  expect([await turn, session.has('ran')]).toEqual([{ stopReason: 'cancelled' }, false]);
  expect(editor.lines).toEqual(['touch ran (skipped): failed']);
});

test('a loaded session asks about its waiting call, and asks again when a prompt queues behind it', async () => {
  const app = await start();
  const [session, editor] = [await app.session({ approval: ['bash'] }), await connect(app)];
  app.model.script({ tools: [bash('touch ran')] });
  await session.run();
  await editor.load(session);
  expect(editor.questions).toEqual([]);
  (await editor.question()).dismiss();
  expect((await session.get()).status).toBe('waiting');
  const turn = editor.prompt('/queue next');
  (await editor.question(2)).choose('allow_once');
  expect([await turn, session.has('ran')]).toEqual([{ stopReason: 'end_turn' }, true]);
});

test('a question stays open through a restart, and is asked once', async () => {
  const app = await start();
  const session = await app.session({ approval: ['bash'], on_restart: 'resume' });
  const editor = await connect(app, await FlakyProxy.start(app));
  await editor.load(session);
  app.model.script({ tools: [bash('touch ran')] });
  const turn = editor.prompt();
  const question = await editor.question();
  await app.restart();
  await editor.shows('the turn goes on');
  question.choose('allow_once');
  expect([await turn, session.has('ran'), editor.questions.length]).toEqual([{ stopReason: 'end_turn' }, true, 1]);
});

test('a token that may not approve is told so, and the call goes on waiting', async () => {
  const app = await start();
  const session = await app.session({ approval: ['bash'] });
  const editor = await connect(app, await session.ok('POST', '/tokens', { scopes: ['read'] }, 201));
  app.model.script({ tools: [bash('touch ran')] });
  await session.run();
  await editor.load(session);
  (await editor.question()).choose('allow_once');
  await editor.shows('still waits for approval');
  await editor.cancel();
  await editor.shows('could not be stopped');
  expect((await session.get()).status).toBe('waiting');
});

test("a loaded session asks about its children's calls, and withdraws one whose task is killed", async () => {
  const app = await start();
  const [session, editor] = [await app.session({ approval: ['bash'] }), await connect(app)];
  delegate(app, { One: { tools: [bash('touch one')] }, Two: { tools: [bash('touch two')] } });
  const turn = await session.start();
  await session.event('tool.waiting', 2);
  await session.settled(await session.steer('meanwhile', { max_wait_ms: 0, relay: false }));
  await editor.load(session);
  await editor.question(2);
  const [one, two] = ['one', 'two'].map((file) =>
    editor.questions.find(({ toolCall }) => toolCall.title === `Sub-agent: touch ${file}`),
  );
  await session.ok('DELETE', `/jobs/${(await session.list('/jobs')).find(({ input }) => input.title === 'Two').id}`);
  await two.withdrawn;
  one.choose('allow_once');
  await session.ended(turn);
  await editor.shows('task One: completed');
  expect(editor.lines).toEqual(
    expect.arrayContaining(['Sub-agent: touch one: completed', 'Sub-agent: touch two (skipped): failed']),
  );
  expect([session.has('one'), session.has('two')]).toEqual([true, false]);
});
