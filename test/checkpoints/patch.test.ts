import { execFileSync } from 'node:child_process';
import { expect, test } from 'vitest';
import { setUp, shell, snapshot } from './rig.ts';

const NAMES = String.raw`'a b' ' a' 'a ' $'a\nb' $'a\tb' 'a"b' 'a\b' $'\e[2J' é😀 -- 'x b' '*'`;

/** git knows no folders. */
const filesIn = (folder: string) => Object.entries(snapshot(folder)).filter(([, state]) => !state.startsWith('folder'));

test.for([
  ['lines far apart', 'seq 100 > a', "sed -i '3d;50s/$/x/;99a new' a"],
  ['more edits than are searched for', 'seq 3000 > a', "sed -i 's/$/x/' a"],
  ['binary files', 'head -c 5000 /dev/urandom | tee a > b', String.raw`printf '\0' | tee -a a > c; rm b`],
  ['text that becomes binary, and back', String.raw`echo a > a; printf '\0' > b`, 'mv a c; mv b a; mv c b'],
  [
    'CRLF and lone CR',
    String.raw`printf 'a\r\nb\r\nc\rd\r\n' | tee a > b`,
    String.raw`sed -i s/d/e/ a; sed -i 's/\r$//' b`,
  ],
  [
    'no final newline',
    String.raw`printf 'a\nb' | tee a b > c; echo d > d`,
    'echo >> a; sed -i s/a/x/ b; rm c; printf d | tee d > e',
  ],
  ['empty files', 'touch a b; echo c > c', 'rm a; echo b > b; : > c; touch d'],
  ['a byte order mark', String.raw`printf '\xef\xbb\xbfa\n' | tee a > b`, 'echo more >> a; echo a > b'],
  ['text that is not UTF-8', String.raw`printf 'caf\xe9\n' > a`, String.raw`printf '\xff\n' >> a`],
  [
    'lines that look like a patch',
    String.raw`printf -- '-- a\n\\ b\n' > a`,
    String.raw`printf '++ b\n@@ -1 +1 @@\n\\ c' > a`,
  ],
  ['modes', 'echo a | tee a b > c; chmod +x c', 'chmod +x a b; echo b >> b; chmod -x c; cp a d'],
  ['links', 'ln -s x a; ln -s y b', 'ln -sfn z a; rm b; ln -s /nowhere c'],
  ['a file and a link that swap', 'echo a > a; ln -s x b', 'mv a c; mv b a; mv c b'],
  ['a file and a folder that swap', 'echo a > a; mkdir b; echo f > b/f', 'mv a c; mv b a; mv c b'],
  ['a folder that becomes a link', 'mkdir a; echo f > a/f', 'mv a b; ln -s b a'],
  [
    'odd names',
    `for name in ${NAMES}; do echo a > "./$name"; done; mkdir 'new b'`,
    `for name in ${NAMES}; do echo b >> "./$name"; touch "new b/$name"; done`,
  ],
])(
  'a patch of %s applies forwards and backwards, and a rewind and its undo do the same',
  async ([, before, change]) => {
    const { session, dir, workdir, files } = setUp(`${before}; cp -a . ../copy`);
    const [copy, original, originalFiles] = [`${dir}/copy`, files(), filesIn(workdir)];
    await session.step(change);
    const [patch, changed] = [await session.diff(), files()];
    shell(copy, 'git apply', patch);
    expect(filesIn(copy)).toEqual(filesIn(workdir));
    shell(copy, 'git apply -R', patch);
    expect(filesIn(copy)).toEqual(originalFiles);
    expect(await session.rewind({ id: 'back' })).toMatchObject({ conflicts: [], not_covered: [] });
    expect(files()).toEqual(original);
    await session.undo('back');
    expect(files()).toEqual(changed);
  },
);

test('a change has its counts of lines, unless it is not text', async () => {
  const { session } = setUp('seq 5 | tee edited > gone');
  await session.step(String.raw`sed -i '1d;3s/$/x/' edited; rm gone; seq 2 > new; printf '\0' > picture`);
  const counts = (await session.page()).data.map(({ path, additions, deletions }) => [path, additions, deletions]);
  expect(counts).toEqual([
    ['edited', 1, 2],
    ['gone', 0, 5],
    ['new', 2, 0],
    ['picture', null, null],
  ]);
});

test.for([
  ['modified', 'seq 9 > a', 'sed -i s/2/two/ a', 'sed -i s/8/eight/ a', ['-2', '+two', '-8', '+eight']],
  ['added', '', 'seq 2 > a', 'echo more >> a', ['+1', '+2', '+more']],
  ['deleted', '', 'seq 2 > a', 'rm a', ['-mine']],
])(
  "a user's edit between two steps is not in the diff of a file that was %s",
  async ([change, before, first, second, lines]) => {
    const { session, sh } = setUp(before);
    await session.step(first);
    sh("sed -i '1i mine' a; chmod +x a");
    await session.step(second);
    const patch = String(await session.diff());
    expect(patch.match(/^[-+]\w+$/gm)).toEqual(lines);
    expect(patch).not.toContain('old mode');
    expect(await session.changes()).toEqual([`${change} a`]);
  },
);

test('a diff of a folder has what is inside it, and not its namesakes', async () => {
  const { session } = setUp();
  await session.step('mkdir a; touch a/f ab a.b');
  expect(String(await session.diff('a')).match(/^diff.*/gm)).toEqual(['diff --git a/a/f b/a/f']);
});

test('a patch that is too large is refused, and its parts are not', async () => {
  const { session } = setUp();
  await session.step('head -c 12000000 /dev/zero | tr "\\0" x | tee a b > c');
  await expect(session.diff()).rejects.toMatchObject({ code: 'too_large' });
  expect((await session.diff('a')).length).toBeGreaterThan(12e6);
});

test('a line of megabytes is compared in a process that has stopped optimising its patterns', () => {
  const script = `
    const { hunksOf } = await import('./src/checkpoints/worker/patch.ts');
    console.log(hunksOf(undefined, Buffer.alloc(12e6, 'x'))[0].newLines);`;
  const flags = ['--no-regexp-optimization', '--import=tsx', '--input-type=module'];
  expect(execFileSync(process.execPath, [...flags, '-e', script], { env: {} }).toString()).toBe('1\n');
});
