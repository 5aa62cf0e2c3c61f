import { execFileSync } from 'node:child_process';
import fs from 'node:fs';
import { expect, test } from 'vitest';
import { HEAVY_BYTES } from '../../../src/event-loop.ts';
import { fileTools } from '../../../src/tools/builtin/files.ts';
import { searchTools } from '../../../src/tools/builtin/search.ts';
import { SeenFiles } from '../../../src/tools/seen-files.ts';
import { pdf } from '../../support/pdf.ts';
import { IMAGE, PNG } from '../../support/tools.ts';
import { contextIn, folder } from '../fixtures/host.ts';

const settings = { dataDir: '/nowhere', minFreeBytes: 0 };
const seen = new SeenFiles();
const tools = [...fileTools(settings, seen), ...searchTools(settings, undefined)];

function workspace(files = {}) {
  const workdir = folder(files);
  const call = (name, input) => tools.find((tool) => tool.name === name).run(input, contextIn(workdir));
  const shell = (command) => execFileSync('sh', ['-c', command], { cwd: workdir });
  /** Reads a file, and delivers the result as a session does. */
  const see = async (file_path, more = {}) => {
    const text = await tools[0].run({ file_path, ...more }, contextIn(workdir, { call_id: 'call' }));
    seen.noteDelivered(undefined, [{ tool_use_id: 'call', content: [{ type: 'text', text }] }]);
    return text;
  };
  return { workdir, call, shell, see };
}

test('there are five, of which three only read', () => {
  expect(tools.map(({ name }) => name)).toEqual(['read', 'write', 'edit', 'glob', 'grep']);
  expect(tools.filter((tool) => tool.read_only).map(({ name }) => name)).toEqual(['read', 'glob', 'grep']);
});

test('a file can be written, edited, found and read', async () => {
  const { call, workdir } = workspace();
  await call('write', { file_path: 'src/a.txt', content: 'one\n二\n' });
  await call('edit', { file_path: 'src/a.txt', old_string: 'one', new_string: '$& 1' });
  expect(await call('glob', { pattern: '**/*.txt', path: null })).toBe(`${workdir}/src/a.txt`);
  expect(await call('grep', { pattern: '二' })).toContain('src/a.txt:2:二');
  expect(await call('read', { file_path: `${workdir}/src/a.txt` })).toBe('$& 1\n二\n');
  expect(await call('read', { file_path: 'src/a.txt', view_range: [2, 2] })).toBe('二');
});

test.for([
  ['several lines of a CRLF file', 'a\r\nb\r\nc\r\n', 'a\nb', 'a\nB', 'a\r\nB\r\nc\r\n'],
  ['a line added to a CRLF file', 'a\r\nb\r\n', 'a', 'a\nx', 'a\r\nx\r\nb\r\n'],
  ['a line added after a last line with no end', 'a\r\nb', 'b', 'b\nc', 'a\r\nb\r\nc'],
  ['a line removed with the end before it', 'a\r\nb\r\nc', '\nb', '', 'a\r\nc'],
  ['CRLF in both strings and the file', 'a\r\nb\r\n', 'a\r\nb', 'a\r\nx\r\nb', 'a\r\nx\r\nb\r\n'],
  ['CRLF in old_string alone', 'a\r\nb\r\n', 'a\r\nb', 'a\nB', 'a\r\nB\r\n'],
  ['CRLF in both strings, but not the file', 'a\nb\n', 'a\r\nb', 'a\r\nB', 'a\nB\n'],
  ['a file of one line', 'a', 'a', 'a\r\nb', 'a\r\nb'],
  ['a change among mixed ends', 'a\nb\r\nc\nd\r\n', 'a\nb\nc\n', 'a\nB\nc\n', 'a\nB\r\nc\nd\r\n'],
  ['an addition among mixed ends', 'a\nb\r\nc\nd\r\n', 'a\nb\nc\n', 'x\na\nb\nc\ny\n', 'x\na\nb\r\nc\ny\nd\r\n'],
  ['a removal among mixed ends', 'a\nb\r\nc\nd\r\n', 'a\nb\nc\nd', 'a\nc\nd', 'a\nc\nd\r\n'],
  ['a lone CR', 'a\rb\r\nc\r\r\n', 'b\nc', 'B\nc', 'a\rB\r\nc\r\r\n'],
  ['a line copied with its CR', 'a\r\nb\r\n', 'a\r', 'A\r', 'A\r\nb\r\n'],
  ['a BOM', '\ufeffa\r\nb', 'a\nb', 'A\nb', '\ufeffA\r\nb'],
  ['a BOM in old_string', '\ufeffa\r\n', '\ufeffa', 'A', '\ufeffA\r\n'],
  ['signs that mean something in a pattern', '(a.*\r\nb', '(a.*\n', "$& $' $$\n", "$& $' $$\r\nb"],
  ['nothing but a line end to change', 'a\r\nb\r\n', 'a\r\n', 'a\n', 'a\nb\r\n'],
  ['nothing but the BOM to remove', '\ufeffa', '\ufeff', '', 'a'],
])('an edit is right with %s', async ([, before, old_string, new_string, after]) => {
  const { call, workdir } = workspace({ a: before });
  expect(await call('edit', { file_path: 'a', old_string, new_string })).toBe('edited a (1 replacement(s))');
  expect(fs.readFileSync(`${workdir}/a`, 'utf8')).toBe(after);
});

test('matches that differ only in their line ends are not unique, and replace_all takes them all', async () => {
  const { call } = workspace({ a: 'x\r\ny\r\nx\ny\n' });
  const edit = { file_path: 'a', old_string: 'x\ny', new_string: 'x\nz\ny' };
  await expect(call('edit', edit)).rejects.toThrow('appears 2 times');
  expect(await call('edit', { ...edit, replace_all: true })).toContain('2 replacement(s)');
  expect(await call('read', { file_path: 'a' })).toBe('x\r\nz\r\ny\r\nx\nz\ny\n');
});

test('an edit keeps the mode of a file, and the link that led to it, at a size too large to read', async () => {
  const { call, shell } = workspace({ run: `#!/bin/sh\r\na\r\n${'#\r\n'.repeat(80_000)}` });
  shell('chmod 750 run; ln -s run link');
  await call('edit', { file_path: 'link', old_string: 'sh\na', new_string: 'sh\nb' });
  expect(String(shell('stat -c %a run; readlink link; head -2 run'))).toBe('750\nrun\n#!/bin/sh\r\nb\r\n');
});

test.for([
  ['not valid UTF-8', Buffer.from('a\r\né', 'latin1'), {}],
  ['not valid UTF-16LE', Buffer.from('\ufeffa\ud800\r\n', 'utf16le'), {}],
  ['UTF-16 with no byte-order mark', Buffer.from('a\r\n', 'utf16le'), {}],
  ['holds NUL bytes', 'a\0', {}],
  ['old_string not found', 'b\r\n', {}],
  ['old_string is required', 'a\r\n', { old_string: '' }],
  ['over the limit', 'a\r\n'.repeat(1000), { new_string: 'b'.repeat(100_000), replace_all: true }],
])('a refused edit leaves the file as it was: %s', async ([cause, data, more]) => {
  const { call, workdir } = workspace({ a: data });
  await expect(call('edit', { file_path: 'a', old_string: 'a', new_string: 'b\n', ...more })).rejects.toThrow(cause);
  expect(fs.readFileSync(`${workdir}/a`).equals(Buffer.from(data))).toBe(true);
});

const ENCODINGS = {
  'UTF-8': (text) => Buffer.from(text),
  'UTF-8 with a BOM': (text) => Buffer.from(`\ufeff${text}`),
  'UTF-16LE': (text) => Buffer.from(`\ufeff${text}`, 'utf16le'),
  'UTF-16BE': (text) => Buffer.from(`\ufeff${text}`, 'utf16le').swap16(),
};

test.for(Object.entries(ENCODINGS))('%s is read, and kept by edit and write with any line ends', async ([, encode]) => {
  for (const end of ['\n', '\r\n', '\r']) {
    const { call, workdir, see } = workspace({ a: encode(`Größe${end}😀${end}`) });
    expect(await see('a')).toBe(`Größe${end}😀${end}`);
    await call('edit', { file_path: 'a', old_string: 'Größe\n😀', new_string: '二\n😀\nx' });
    expect(fs.readFileSync(`${workdir}/a`)).toEqual(encode(`二${end}😀${end}x${end}`));
    await call('write', { file_path: 'a', content: 'é\n😀\n' });
    expect(fs.readFileSync(`${workdir}/a`)).toEqual(encode(`é${end}😀${end}`));
  }
});

test('a write among mixed line ends leaves each old line its own', async () => {
  const { call, see } = workspace({ a: 'id\r\n"two\n\nlines"\r\n\r\nz\r\n' });
  await see('a');
  await call('write', { file_path: 'a', content: 'id\nnew\n"two\n\nlines"\n\nz\n' });
  expect(await see('a')).toBe('id\r\nnew\r\n"two\n\nlines"\r\n\r\nz\r\n');
});

test('an edit is right wherever a slice of a large file ends', async () => {
  const { call, workdir } = workspace();
  for (let shift = 0; shift < 20; shift++) {
    const padding = '.'.repeat(HEAVY_BYTES - shift);
    fs.writeFileSync(`${workdir}/a`, `${padding}😀\r\na\r\nb😀\r\nend`);
    await call('edit', { file_path: 'a', old_string: 'a\nb', new_string: 'A\nx\nB' });
    expect(fs.readFileSync(`${workdir}/a`, 'utf8').slice(padding.length)).toBe('😀\r\nA\r\nx\r\nB😀\r\nend');
  }
});

test('a file over the limit is not changed, and its start can be read', async () => {
  const { call, workdir } = workspace({ a: 'one\n'.repeat(100_000) });
  fs.truncateSync(`${workdir}/a`, 2 ** 33);
  await expect(call('edit', { file_path: 'a', old_string: 'o', new_string: 'O' })).rejects.toThrow('over the limit');
  expect(await call('read', { file_path: 'a', view_range: [2, 3] })).toBe('one\none');
});

test('write and edit keep the mode and a symlink, change no other hard link, and leave nothing behind', async () => {
  const { call, shell, see } = workspace({ a: 'one\n' });
  shell('chmod 640 a; ln a hard; ln -s a soft');
  await see('a');
  expect(await call('write', { file_path: 'soft', content: 'much longer\n' })).toContain('hard links');
  await call('edit', { file_path: 'soft', old_string: 'much ', new_string: '' });
  expect(String(shell('stat -c "%a %h" a; readlink soft; cat a hard; ls -A'))).toBe(
    '640 1\na\nlonger\none\na\nhard\nsoft\n',
  );
});

test.skipIf(process.getuid() === 0)('a read-only file is not changed', async () => {
  const { call, shell } = workspace({ a: 'one' });
  shell('chmod 444 a');
  await expect(call('edit', { file_path: 'a', old_string: 'one', new_string: 'two' })).rejects.toThrow('permissions');
});

test('edits of one file at the same time are all kept', async () => {
  const { call } = workspace({ a: 'a b c d' });
  await Promise.all([...'abcd'].map((one) => call('edit', { file_path: 'a', old_string: one, new_string: '-' })));
  expect(await call('read', { file_path: 'a' })).toBe('- - - -');
});

test.for([
  ['many lines', 'a line of a lock file\n'.repeat(6000), '\n'],
  ['one long line', `x${'😀'.repeat(70_000)}`, ''],
])('a file of %s is read by following the notes, and only then can be written', async ([, text, joint]) => {
  const { call, see } = workspace({ a: text });
  const write = () => call('write', { file_path: 'a', content: 'new' });
  const parts = [];
  let result = await see('a');
  const cut = /\n\[Cut .*view_range \[(\d+), -1\](?: and start_column (\d+))?\.\]$/;
  for (let note = cut.exec(result); note; note = cut.exec(result)) {
    await expect(write()).rejects.toThrow('parts that you have not read');
    parts.push(result.slice(0, note.index));
    result = await see('a', { view_range: [Number(note[1]), -1], start_column: Number(note[2] ?? 1) });
  }
  expect([parts.length, [...parts, result].join(joint) === text]).toEqual([2, true]);
  expect(await write()).toBe('wrote 3 bytes to a');
});

test('the cut of a long line splits no secret', async () => {
  const { workdir } = workspace({ a: `${'x'.repeat(49_490)}-a secret-value-${'x'.repeat(1000)}` });
  const context = contextIn(workdir, { secrets: [['KEY', '-a secret-value-']] });
  expect(await tools[0].run({ file_path: 'a' }, context)).toMatch(/^x+\n\[Cut within line 1 of 1.*49491\.\]$/);
});

test('read says what is wrong with a range, or with a file that is not text', async () => {
  const { call } = workspace({ a: 'a\nb\n', latin: Buffer.from('café', 'latin1'), binary: Buffer.from([0, 255]) });
  await expect(call('read', { file_path: 'a', view_range: [3, 9] })).rejects.toThrow('has only 2 lines');
  await expect(call('read', { file_path: 'a', view_range: [2, 1] })).rejects.toThrow('view_range must be');
  await expect(call('read', { file_path: 'binary' })).rejects.toThrow('is binary');
  expect(await call('read', { file_path: 'latin' })).toMatch(/^caf\ufffd\n\[This file is not valid UTF-8/);
  await expect(call('write', { file_path: 'latin', content: 'café' })).rejects.toThrow('not valid UTF-8');
});

test('a call that is killed while its input is being checked does not run', async () => {
  const [{ workdir }, kill] = [workspace(), new AbortController()];
  const write = tools.find(({ name }) => name === 'write');
  const written = write.run({ file_path: 'a.txt', content: 'a' }, { ...contextIn(workdir), signal: kill.signal });
  kill.abort();
  expect(await written).toEqual({ content: '[interrupted]', is_error: true });
  expect(fs.readdirSync(workdir)).toEqual([]);
});

test('an image is read as an image block', async () => {
  const { call } = workspace({ 'dot.png': Buffer.from(PNG, 'base64') });
  expect(await call('read', { file_path: 'dot.png' })).toEqual([IMAGE]);
});

test('a file that is empty or blank is said to be so, and counts as read', async () => {
  const { call, see } = workspace({ empty: '', blank: ' \n\t\n', gap: 'a\n\nb\n' });
  expect(await see('empty')).toBe('[This file is empty.]');
  expect(await see('blank')).toBe(' \n\t\n\n[This file holds only whitespace.]');
  expect(await see('gap', { view_range: [2, 2] })).toBe('\n[This part holds only whitespace.]');
  expect(await call('write', { file_path: 'blank', content: 'a' })).toMatch(/^wrote/);
});

test('a .pdf may have bytes before its header, and another file that mentions one is text', async () => {
  const { see } = workspace({
    'a.pdf': Buffer.concat([Buffer.from('\ufeff\n'), pdf(['words'])]),
    'a.md': 'See %PDF-1.7',
  });
  expect(await see('a.pdf')).toContain('[Page 1]\nwords');
  expect(await see('a.md')).toBe('See %PDF-1.7');
});

test('a broken PDF gives an error that names the cause', async () => {
  const { call } = workspace({ 'paper.pdf': '%PDF-1.7 corrupt' });
  await expect(call('read', { file_path: 'paper.pdf' })).rejects.toThrow(/PDF cannot be read: it is damaged/);
});

test('a call with a missing or mistyped field is refused, and harms no file', async () => {
  const { call } = workspace({ a: 'kept' });
  const refusal = (why) => ({ is_error: true, content: expect.stringContaining(why) });
  expect(await call('write', { file_path: 'a' })).toEqual(refusal("property 'content'"));
  expect(await call('edit', { file_path: 'a', old_string: 'kept' })).toEqual(refusal("property 'new_string'"));
  await expect(call('write', { file_path: 'new/', content: '' })).rejects.toThrow('names a folder');
  expect(await call('read', { file_path: 7 })).toEqual(refusal('file_path must be string'));
  expect(await call('read', { file_path: 'a' })).toBe('kept');
});

test('no path or symlink leads outside the workdir', async () => {
  const outside = folder({ key: 'SECRET' });
  const { call, shell } = workspace();
  const relative = `../${outside.split('/').at(-1)}`;
  shell(`ln -s ${outside}/key file; ln -s ${outside} dir; ln -s ${relative} up; ln -s ${outside}/new dangling`);
  for (const file_path of [`${outside}/key`, `${relative}/key`, 'file', 'dir/key', 'up/key', 'dangling']) {
    await expect(call('read', { file_path })).rejects.toThrow(/^read: /);
    await expect(call('write', { file_path, content: 'x' })).rejects.toThrow(/^write: /);
    await expect(call('edit', { file_path, old_string: 'SECRET', new_string: 'x' })).rejects.toThrow(/^edit: /);
    await expect(call('grep', { pattern: 'SECRET', path: file_path })).rejects.toThrow(/^grep: /);
  }
  await expect(call('glob', { pattern: 'dir/*' })).rejects.toThrow(/^glob: /);
  expect(await call('glob', { pattern: '**/key' })).toMatch(/^no matches/);
  expect(await call('grep', { pattern: 'SECRET' })).toMatch(/^no matches/);
  expect([fs.readdirSync(outside), fs.readFileSync(`${outside}/key`, 'utf8')]).toEqual([['key'], 'SECRET']);
});

test('a workdir that has become a symlink is refused', async () => {
  const { call, workdir } = workspace();
  fs.rmdirSync(workdir);
  fs.symlinkSync(folder({ key: 'SECRET' }), workdir);
  await expect(call('read', { file_path: 'key' })).rejects.toThrow('replaced by a symlink');
});

test('a FIFO or a loop of symlinks hangs nothing', async () => {
  const { call, shell } = workspace({ a: 'needle' });
  shell('mkfifo pipe pipe.png; ln -s loop loop');
  for (const file_path of ['pipe', 'pipe.png', 'loop']) {
    await expect(call('read', { file_path })).rejects.toThrow(/^read: /);
    await expect(call('write', { file_path, content: 'x' })).rejects.toThrow(/^write: /);
    await expect(call('edit', { file_path, old_string: 'a', new_string: 'b' })).rejects.toThrow(/^edit: /);
    await expect(call('grep', { pattern: 'needle', path: file_path })).rejects.toThrow(/^grep: /);
  }
  await expect(call('grep', { pattern: 'needle', path: 'pipe' })).rejects.toThrow('is a FIFO');
  expect(await call('grep', { pattern: 'needle' })).toMatch(/\/a:1:needle\n?$/);
});
