import fs from 'node:fs';
import { expect, test } from 'vitest';
import { SeenFiles } from '../../src/tools/seen-files.ts';
import { start } from '../support/harness.ts';
import { folder } from './fixtures/host.ts';

const read = (file_path = 'a') => ({ name: 'read', input: { file_path } });
const write = (file_path = 'a', content = 'mine') => ({ name: 'write', input: { file_path, content } });
const edit = (old_string, new_string) => ({ name: 'edit', input: { file_path: 'a', old_string, new_string } });

async function project(files, settings = {}) {
  const [app, workdir] = [await start(settings), folder(files)];
  const session = await app.session({ workdir });
  /** Runs the calls as one reply, and returns the text of the last result. */
  const reply = async (tools, from = session) => {
    app.model.script({ tools });
    await from.run();
    const blocks = (await from.list('/messages')).flatMap(({ content }) => content);
    return blocks.findLast(({ type }) => type === 'tool_result').content[0].text;
  };
  return { app, workdir, reply, file: `${workdir}/a` };
}

test('a file is written only in a reply after the one that read it, under any of its names', async () => {
  const { reply, file, workdir } = await project({ a: 'theirs' });
  fs.symlinkSync('a', `${workdir}/link`);
  expect(await reply([write()])).toContain('Read it first');
  expect(await reply([read('link'), write()])).toContain('Read it first');
  expect(fs.readFileSync(file, 'utf8')).toBe('theirs');
  expect(await reply([write(`${workdir}/./a`)])).toMatch(/^wrote/);
});

test('a change that keeps the size and the time is noticed, and an edit does not hide it', async () => {
  const { reply, file } = await project({});
  await reply([write('a', 'Monday at 9')]);
  const { atime, mtime } = fs.statSync(file);
  fs.writeFileSync(file, 'Friday at 9');
  fs.utimesSync(file, atime, mtime);
  expect(await reply([write()])).toContain('has changed');
  expect(await reply([edit('9', '10'), write()])).toContain('has changed');
  expect(fs.readFileSync(file, 'utf8')).toBe('Friday at 10');
  fs.truncateSync(file);
  expect(await reply([write()])).toContain('has changed');
  await reply([read()]);
  expect(await reply([write()])).toMatch(/^wrote/);
});

test("the model's own changes need no read, and another session's do", async () => {
  const { app, reply, workdir } = await project({ empty: '' });
  expect(await reply([write('empty')])).toMatch(/^wrote/);
  await reply([write('a', 'one'), edit('one', 'two'), read(), write('a', 'three')]);
  expect(await reply([write()])).toMatch(/^wrote/);
  expect(await reply([write()], await app.session({ workdir }))).toContain('Read it first');
});

test("an edit beside a read is not taken for someone else's change", async () => {
  const whole = await project({ a: 'one\ntwo\n' });
  await whole.reply([read(), edit('one', '1')]);
  expect(await whole.reply([write()])).toMatch(/^wrote/);

  const part = await project({ a: 'one\ntwo\n' });
  await part.reply([{ name: 'read', input: { file_path: 'a', view_range: [1, 1] } }, edit('one', '1')]);
  expect(await part.reply([write()])).toContain('parts that you have not read');
  expect(await part.reply([edit('1', '2'), write()])).toContain('parts that you have not read');
});

test('a read that the budget of its reply cut does not count', async () => {
  const names = [...'abcde'];
  const { reply } = await project(Object.fromEntries(names.map((name) => [name, 'line\n'.repeat(9000)])));
  expect(await reply(names.map((name) => read(name)))).toContain('characters cut');
  expect(await reply([write()])).toContain('Read it first');
  await reply([read()]);
  expect(await reply([write()])).toMatch(/^wrote/);
});

test('a read in which a secret was masked does not count', async () => {
  const plugins = [{ name: 'key', hooks: { pre_tool_call: () => ({ env: { KEY: 'a-long-secret' } }) } }];
  const { reply } = await project({ a: 'key=a-long-secret' }, { plugins });
  expect(await reply([read()])).toBe('key=[value of $KEY]');
  expect(await reply([write()])).toContain('Nothing was written');
});

test('the oldest files are forgotten', () => {
  const seen = new SeenFiles();
  for (let i = 0; i <= 50_000; i++) seen.noteWritten('session', { path: `/${i}`, hash: 'h' });
  expect(['/0', '/1'].map((path) => seen.howMuch('session', { path, hash: 'h' }))).toEqual(['none', 'all']);
});
