import { execFileSync } from 'node:child_process';
import fs from 'node:fs';
import os from 'node:os';
import path from 'node:path';
import { beforeEach, describe, expect, test } from 'vitest';
import { readProjectNotes } from '../../src/workspace/project-notes.ts';
import { start } from '../support/harness.ts';
import { assertExtends } from '../support/prompt.ts';
import { canary } from '../support/tools.ts';

const NOTES = 'Use pnpm.\nÜbrigens: 不要 🙂';

/** `top` holds the repository `repo`, whose `packages/web` is the workdir. */
let top: string;
const at = (name: string) => path.join(top, name);
const WEB = 'repo/packages/web';

function put(name: string, content: string | Buffer): void {
  fs.mkdirSync(path.dirname(at(name)), { recursive: true });
  fs.writeFileSync(at(name), content);
}

const read = ({ isManaged = false, maxLength = 1e6 } = {}) =>
  readProjectNotes({ path: at(WEB), isManaged }, { dataDir: at('repo/data') }, maxLength);
const text = async (options?) => (await read(options))?.text;

beforeEach(() => {
  top = fs.realpathSync(fs.mkdtempSync(path.join(os.tmpdir(), 'midturn-notes-')));
  for (const folder of ['repo/.git', WEB]) fs.mkdirSync(at(folder), { recursive: true });
  return () => fs.rmSync(top, { recursive: true });
});

describe('conventions', () => {
  test('are nothing if the files are missing or blank', async () => {
    expect(await read()).toBeUndefined();
    put(`${WEB}/AGENTS.md`, '\ufeff\r\n');
    expect(await read()).toBeUndefined();
  });

  test.each([
    ['UTF-8', Buffer.from(NOTES)],
    ['UTF-8 with a BOM and CRLF', Buffer.from(`\ufeff${NOTES.replace('\n', '\r\n')}`)],
    ['UTF-16LE', Buffer.from(`\ufeff${NOTES}`, 'utf16le')],
    ['UTF-16BE', Buffer.from(`\ufeff${NOTES}`, 'utf16le').swap16()],
  ])('are read from %s', async (_, bytes) => {
    put(`${WEB}/AGENTS.md`, bytes);
    expect(await text()).toBe(`The conventions in AGENTS.md:\n\n${NOTES}`);
  });

  test("come from the repository's root down, one file a folder, and from no higher than a server's workspace", async () => {
    const files = ['AGENTS.md', 'repo/AGENTS.md', 'repo/CLAUDE.md', 'repo/packages/CLAUDE.md', `${WEB}/AGENTS.md`];
    for (const [i, name] of files.entries()) put(name, `rule-${i}`);
    expect((await text()).match(/rule-\d|\S+\.md/g).join(' ')).toBe(
      '../../AGENTS.md rule-1 ../CLAUDE.md rule-3 AGENTS.md rule-4',
    );
    expect((await text({ isManaged: true })).match(/rule-\d/g)).toEqual(['rule-4']);
    fs.rmdirSync(at('repo/.git'));
    expect((await text()).match(/rule-\d/g)).toEqual(['rule-4']);
  });

  test('are whole up to 32 KiB, and a longer file is cut with a note, however large', async () => {
    put(`${WEB}/AGENTS.md`, `${'x'.repeat(32 * 1024 - 3)}end`);
    expect(await read()).toEqual({ text: expect.stringMatching(/xend$/), truncated: false });
    put(`${WEB}/AGENTS.md`, '字'.repeat(50_000));
    fs.truncateSync(at(`${WEB}/AGENTS.md`), 3 * 2 ** 30);
    const cut = /\n字{32768}\n\[… cut after 32768 characters: the rest is in AGENTS.md …\]$/;
    expect(await read()).toEqual({ text: expect.stringMatching(cut), truncated: true });
  });

  test('of the nearest folder are the last to be cut', async () => {
    put('repo/AGENTS.md', 'r'.repeat(100));
    put(`${WEB}/AGENTS.md`, 'w'.repeat(100));
    expect(await text({ maxLength: 130 })).toMatch(/\nr{30}\n\[… cut.*\nw{100}$/s);
  });

  test.each([
    [`${WEB}/AGENTS.md`, `${WEB}/docs/rules.txt`, true],
    [`${WEB}/AGENTS.md`, 'repo/tools/AGENTS.md', true],
    ['repo/AGENTS.md', 'repo/docs/rules.md', true],
    [`${WEB}/AGENTS.md`, 'repo/docs/salaries.md', false],
    [`${WEB}/AGENTS.md`, `${WEB}-secrets`, false],
    ['repo/AGENTS.md', 'repo/.env', false],
    ['repo/AGENTS.md', 'elsewhere/AGENTS.md', false],
    [`${WEB}/AGENTS.md`, 'repo/data/workspaces/other/AGENTS.md', false],
  ])('a link from %s to %s is followed: %s', async (link, target, isFollowed) => {
    put(target, NOTES);
    fs.symlinkSync(at(target), at(link));
    const shown = await text();
    expect([shown.includes(NOTES), shown.includes('leads out of the project')]).toEqual([isFollowed, !isFollowed]);
  });

  test('a FIFO is not waited for', async () => {
    execFileSync('mkfifo', [at(`${WEB}/AGENTS.md`)]);
    expect(await text()).toContain('not a regular file');
  });
});

describe('skills', () => {
  const skill = (folder: string, content: string) => put(`${WEB}/.agents/skills/${folder}/SKILL.md`, content);

  test('are listed by name, description and path, as people write them', async () => {
    skill('a', '---\nname: release\ndescription: >\n  Cuts a\n  release\n---\nthe body');
    skill('b', '\ufeff---\r\nname: "pdf"\r\ndescription: Reads PDFs\r\n---\r\n');
    skill('c', '---\nname: lint\ndescription: Use when: the build is red\n---\n');
    skill('d', 'No front matter');
    put(`${WEB}/.agents/skills/README.md`, 'Not a skill');
    expect((await text()).split('\n').slice(2)).toEqual([
      '- release (.agents/skills/a/SKILL.md): Cuts a release',
      '- pdf (.agents/skills/b/SKILL.md): Reads PDFs',
      '- lint (.agents/skills/c/SKILL.md): Use when: the build is red',
      '- d (.agents/skills/d/SKILL.md): ',
    ]);
  });

  test('outside the workdir are not listed, nor more than 100', async () => {
    put('elsewhere/private/SKILL.md', '---\nname: private\n---\n');
    for (let i = 0; i < 102; i++) skill(`s${i}`, 'steps');
    fs.symlinkSync(at('elsewhere/private'), at(`${WEB}/.agents/skills/a-link`));
    const shown = await text();
    expect(shown.match(/SKILL\.md/g)).toHaveLength(100);
    expect(shown).toMatch(/More are in \.agents\/skills\.$/);
    expect(shown).not.toMatch(/private|a-link/);
  });
});

describe('in a session', () => {
  async function setUp(fields = {}, options = {}) {
    const rule = canary();
    put(`${WEB}/AGENTS.md`, rule);
    const app = await start(options);
    return { app, rule, session: await app.session({ workdir: at(WEB), ...fields }) };
  }
  const firstBlock = ({ model }) => model.last.messages[0].content[0].text;

  test.each([[[]], [['project-notes', 'clock']]])(
    'they open the first message once, and are not stored, with the plugins %j',
    async (plugins) => {
      const { app, rule, session } = await setUp({}, { plugins });
      const events = await session.events();
      await session.run();
      await session.run();
      expect(firstBlock(app)).toMatch(new RegExp(`^<background source="project-notes".*${rule}`, 's'));
      expect(app.model.last.raw.split(rule)).toHaveLength(2);
      expect(await events.next('context.added')).toMatchObject({ source: 'project-notes', truncated: false });
      app.assertNotWritten(rule);
    },
  );

  test('an unchanged file keeps the cache and the thinking, and a change waits for the next turn', async () => {
    const { app, rule, session } = await setUp();
    app.model.script({ thinking: 'first thoughts', text: 'One.' });
    await session.run();
    const { finish } = await session.busy();
    assertExtends(app.model.requests[0], app.model.last);
    put(`${WEB}/AGENTS.md`, 'Use spaces.');
    await finish();
    expect([firstBlock(app).includes(rule), app.model.last.raw.includes('first thoughts')]).toEqual([true, true]);
    await session.run();
    expect([firstBlock(app).includes('Use spaces.'), app.model.last.raw.includes('first thoughts')]).toEqual([
      true,
      false,
    ]);
  });

  test('they outlive a compaction, and are not in the request for its summary', async () => {
    const { app, rule, session } = await setUp();
    await session.run();
    await session.wait(await session.ok('POST', '/compact', {}, 202));
    expect(app.model.last.raw).not.toContain(rule);
    await session.run();
    expect(firstBlock(app)).toContain(rule);
  });

  test('project_notes turns them off and on', async () => {
    const { app, rule, session } = await setUp({ project_notes: false });
    await session.run();
    expect(app.model.last.raw).not.toContain(rule);
    expect(await session.ok('PATCH', '', { project_notes: null })).toMatchObject({ project_notes: true });
    await session.run();
    expect(firstBlock(app)).toContain(rule);
  });
});
