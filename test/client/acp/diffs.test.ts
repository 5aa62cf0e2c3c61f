import path from 'node:path';
import { expect, test } from 'vitest';
import { bash } from '../../support/tools.ts';
import { connect, openWith, outputOf } from './editor.ts';

const read = (file_path: string) => ({ tools: [{ name: 'read', input: { file_path } }] });
const write = (file_path: string, content: string) => ({ name: 'write', input: { file_path, content } });

const diffsOf = ({ content }) =>
  content.flatMap((part) => (part.type === 'diff' ? [[path.basename(part.path), part.oldText, part.newText]] : []));

test('an overwrite has its old text, and a command has what it changed, live and in a replay', async () => {
  const { app, editor, session } = await openWith({ checkpoints: true });
  for (const name of ['a', 'gone']) session.write(name, `old ${name}\n`);
  const command = bash(String.raw`rm gone; printf 'no end' > 'né w'; printf '\0' > binary; echo did; exit 1`);
  app.model.script(read('a'), { tools: [write('a', 'new a\n'), command] });
  await editor.prompt();
  const later = await connect(app);
  await later.load(session);
  for (const { calls } of [editor, later]) {
    expect(calls.map(diffsOf)).toEqual([
      [],
      [['a', 'old a\n', 'new a\n']],
      [
        ['gone', 'old gone\n', ''],
        ['né w', null, 'no end'],
      ],
    ]);
    expect(outputOf(calls[2])).toMatch(/did.*binary: It is not text/s);
  }
  expect(JSON.stringify(editor.updates)).not.toContain('"oldText":null,"newText":"new a');
});

test('an edit of every match has each place that it changed', async () => {
  const { app, editor, session } = await openWith({ checkpoints: true });
  session.write('a', `x\n${'-\n'.repeat(10)}x\n`);
  const input = { file_path: 'a', old_string: 'x', new_string: 'y', replace_all: true };
  app.model.script(read('a'), { tools: [{ name: 'edit', input }] });
  await editor.prompt();
  expect(diffsOf(editor.calls[1])).toEqual([
    ['a', 'x\n-\n-\n-\n', 'y\n-\n-\n-\n'],
    ['a', '-\n-\n-\nx\n', '-\n-\n-\ny\n'],
  ]);
});

test('whoever approves a write sees what it replaces, and with no checkpoints it never passes for a new file', async () => {
  const { app, editor, session } = await openWith({ approval: ['write'] });
  session.write('a', 'old');
  app.model.script(read('a'), { tools: [write('a', 'new')] });
  const turn = editor.prompt();
  const { toolCall, choose } = await editor.question();
  expect(diffsOf(toolCall)).toEqual([['a', 'old', 'new']]);
  choose('allow_once');
  await turn;
  expect([diffsOf(editor.calls[1]), outputOf(editor.calls[1])]).toEqual([[], '```\nnew\n```']);
});
