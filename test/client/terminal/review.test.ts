import fs from 'node:fs';
import path from 'node:path';
import { expect, test } from 'vitest';
import { bash } from '../../support/tools.ts';
import { open } from './attach.ts';

const read = (session, name: string) => fs.readFileSync(path.join(session.workdir, name), 'utf8');

/** A turn whose first step changes `a`, and whose second deletes `b` and makes `c`. */
async function changed() {
  const opened = await open({ checkpoints: true });
  const { app, session, terminal } = opened;
  for (const name of ['a', 'b']) session.write(name, `old ${name}\n`);
  app.model.script({ tools: [bash('echo new a > a')] }, { tools: [bash('rm b; echo c > c')] }, { text: 'Changed.' });
  terminal.type('go\r');
  await terminal.shows(/\(step 1\).*\(step 2\).*Changed\.\n\nidle/s);
  return opened;
}

test('/diff shows the last turn that changed anything, or one step, or one path', async () => {
  const { session, terminal } = await changed();
  terminal.type('/diff 1\r');
  await terminal.shows('Changes of step 1\nmodified a\n@@ -1,1 +1,1 @@\n-old a\n+new a\n\n');
  await session.run();
  terminal.type('/diff\r/diff all c\r/diff 1\r');
  await terminal.shows(
    /the turn 1 before the last\nmodified a.*deleted b.*-old b.*all turns\nadded c\n.*\+c\nThere are no/s,
  );
});

test('names and contents stay text in /diff and /undo, and a file that is not text is only named', async () => {
  const { app, session, terminal } = await open({ checkpoints: true });
  app.model.script({
    tools: [bash(String.raw`printf '\033[2Jx\r\n' > "$(printf 'a\033[8m\nWill go back')"; printf '\0' > z`)],
  });
  await session.run();
  terminal.type('/diff\r/undo\r');
  await terminal.shows('Undo? y or n');
  expect(terminal.text).toContain('added a␛[8m␊Will go back\n@@ -0,0 +1,1 @@\n+␛[2Jx␍\nadded z (It is not text.)\n');
  expect(terminal.text).toContain('Will go back:\n  a␛[8m␊Will go back\n  z\n');
});

test('/undo shows what goes back and what conflicts, waits for a yes, and /redo takes it back', async () => {
  const { app, session, terminal } = await changed();
  session.write('c', 'mine\n');
  terminal.type('/undo\r');
  await terminal.shows(/Will go back:\n {2}a\n {2}b\nLeft alone.*:\n {2}c\n\nUndo\? y or n/);
  terminal.type('n\r');
  await terminal.shows('Nothing was undone');
  expect(session.has('b')).toBe(false);
  app.model.script({ text: 'Kept.' });
  terminal.type('/undo 2 keep b\ry\r');
  await terminal.shows(/put back 1 path.*\/redo.*» keep b.*Kept\.\n\nidle/s);
  expect(['a', 'b', 'c'].map((name) => read(session, name))).toEqual(['new a\n', 'old b\n', 'mine\n']);
  terminal.type('/redo\r');
  await terminal.shows(/Kept.*put back 1 path/s);
  expect(session.has('b')).toBe(false);
});

test('a second /undo goes one turn further back, and a third finds nothing', async () => {
  const { app, session, terminal } = await changed();
  app.model.script({ tools: [bash('echo d > d')] });
  await session.run();
  terminal.type('/undo\ry\r/undo\ry\r/undo\r');
  await terminal.shows(/the last turn\nWill go back:\n {2}d\n.*1 before the last.*nothing to put back/s);
  expect([read(session, 'a'), session.has('d')]).toEqual(['old a\n', false]);
});

test('/undo during a turn kills its call, puts the files back and tells the model', async () => {
  const { app, session, terminal } = await open({ checkpoints: true });
  session.write('notes', 'mine\n');
  app.model.script({ tools: [bash('rm notes')] }, { tools: [app.hold.call()] }, { text: 'Sorry.' });
  terminal.type('go\r');
  const run = await app.hold.started(1);
  terminal.type('/undo keep the notes\ry\r');
  await terminal.shows(/Will go back:\n {2}notes.*redirect delivered.*Sorry\.\n\nidle/s);
  expect([read(session, 'notes'), run.context.signal.aborted]).toEqual(['mine\n', true]);
  expect(app.model.last.raw).toContain('keep the notes');
});

test('a yes that comes after the turn has ended, or after another has run, undoes nothing unseen', async () => {
  const { app, session, terminal } = await open({ checkpoints: true });
  const { release } = await session.busy();
  terminal.type('/undo\r');
  await terminal.shows('Undo? y or n');
  app.model.script({ tools: [bash('touch late')] });
  release();
  await session.idle();
  terminal.type('y\r');
  await terminal.shows(/has ended meanwhile.*Will go back:\n {2}late\n\nUndo\?/s);
  await session.run();
  terminal.type('y\r');
  await terminal.shows('Another turn has begun since');
  expect(session.has('late')).toBe(true);
});
