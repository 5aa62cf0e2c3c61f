import { once } from 'node:events';
import fs from 'node:fs';
import path from 'node:path';
import { text } from 'node:stream/consumers';
import { describe, expect, test } from 'vitest';
import { gate } from '../../support/gate.ts';
import { start } from '../../support/harness.ts';
import { pdf } from '../../support/pdf.ts';
import { bash, IMAGE, PNG } from '../../support/tools.ts';
import { FlakyProxy } from '../proxy.ts';
import { connect, open, projectIn, spawnAgent, TestEditor } from './editor.ts';

const failure = (code: number, words: string) => ({ code, message: expect.stringContaining(words) });

describe('the command', () => {
  test('runs a turn with nothing but JSON-RPC on stdout, and exits when stdin closes, leaving the next to run', async () => {
    const app = await start();
    const child = spawnAgent(app);
    const printed: Buffer[] = [];
    child.stdout.on('data', (bytes) => printed.push(bytes));
    const [editor, stderr] = [new TestEditor(child.stdin, child.stdout), text(child.stderr)];
    expect(await editor.initialize()).toMatchObject({
      agentCapabilities: { loadSession: true, promptCapabilities: { image: true, embeddedContext: true } },
      _meta: { steering: { supported: true } },
    });
    const id = await editor.create(projectIn(app));
    app.model.script({ tools: [bash('echo built')] }, { text: 'Done.' }, { tools: [app.hold.call()] });
    const turn = editor.prompt();
    (await editor.question()).choose('allow_once');
    expect(await turn).toEqual({ stopReason: 'end_turn' });
    expect(editor.lines).toEqual(['echo built: completed', 'agent: Done.']);

    const unanswered = expect(editor.prompt()).rejects.toThrow('closed');
    await app.hold.started(1);
    child.stdin.end();
    expect([await once(child, 'close'), await stderr]).toEqual([[0, null], '']);
    await unanswered;
    expect((await app.ok('GET', `/sessions/${id}`)).status).toBe('running');
    const lines = Buffer.concat(printed).toString().trimEnd().split('\n');
    expect(new Set(lines.map((line) => JSON.parse(line).jsonrpc))).toEqual(new Set(['2.0']));
  });

  test('carries out a cancel that is the last of its input', async () => {
    const app = await start();
    const [child, session] = [spawnAgent(app), await app.session()];
    const { turn } = await session.busy();
    const editor = new TestEditor(child.stdin, child.stdout);
    await editor.initialize();
    await editor.load(session);
    await editor.cancel();
    child.stdin.end();
    await once(child, 'close');
    expect((await session.get(`/turns/${turn.id}`)).status).toBe('interrupted');
  });
});

describe('session/new', () => {
  test("works in the editor's folder, with approval for commands", async () => {
    const { session } = await open();
    const settings = { workdir: session.workdir, approval: ['bash'], background_jobs: true };
    expect(await session.get()).toMatchObject(settings);
  });

  test('names the cause when the server is down, or the token or the folder is wrong', async () => {
    const app = await start();
    const [cwd, proxy] = [projectIn(app), await FlakyProxy.start(app)];
    proxy.down = true;
    const { token } = await app.ok('POST', '/tokens', { owner: 'ann', scopes: ['sessions'] }, 201);
    const create = async (options, folder = cwd) => (await connect(app, options)).create(folder);
    await expect(create({ url: proxy.url })).rejects.toThrow(/Cannot reach Midturn at http.*midturn serve/s);
    await expect(create({ token: 'wrong' })).rejects.toMatchObject(failure(-32603, 'MIDTURN_TOKEN'));
    await expect(create({ token })).rejects.toMatchObject(failure(-32603, 'workdir'));
    await expect(create({}, `${cwd}-gone`)).rejects.toMatchObject(failure(-32602, 'is not an existing folder'));
  });

  test("says once that the editor's MCP servers are not used", async () => {
    const app = await start();
    const editor = await connect(app);
    await editor.create(projectIn(app), [{ name: 'tracker', command: '/bin/tracker', args: [], env: [] }]);
    await editor.prompt();
    await editor.prompt();
    expect(editor.lines).toEqual([
      expect.stringMatching(/not used: tracker.*MIDTURN_MCP_CONFIG/),
      'agent: ok',
      'agent: ok',
    ]);
  });

  test('gives paths as the editor knows them, when its folder is a link', async () => {
    const app = await start();
    const [editor, link] = [await connect(app), path.join(app.dir, 'link')];
    fs.symlinkSync(projectIn(app), link);
    await editor.create(link);
    app.model.script({ tools: [{ name: 'write', input: { file_path: 'a.txt', content: 'a' } }] });
    await editor.prompt();
    expect(editor.lines).toEqual(['write a.txt: completed', 'agent: ok']);
    expect(editor.calls[0].locations).toEqual([{ path: path.join(link, 'a.txt') }]);
  });
});

describe('a prompt', () => {
  const MIXED = [
    { type: 'text', text: 'Compare' },
    { type: 'image', data: PNG, mimeType: 'image/png' },
    { type: 'resource_link', name: 'my notes.md', uri: 'file:///project/my%20notes.md#L2:4' },
    { type: 'resource', resource: { uri: 'file:///project/a.ts', text: 'let a;' } },
    { type: 'resource', resource: { uri: 'https://example.com/b.png', blob: PNG, mimeType: 'image/png' } },
  ];

  test.for(['prompt', 'steer'])('takes text, images, links and embedded resources, by %s', async (method) => {
    const { editor, session } = await open();
    await editor[method](MIXED);
    await editor.shows('agent: ok');
    expect((await session.list('/messages'))[0].content).toEqual([
      { type: 'text', text: 'Compare' },
      IMAGE,
      { type: 'text', text: '[my notes.md](/project/my notes.md#L2:4)' },
      { type: 'text', text: '<resource location="/project/a.ts">\nlet a;\n</resource>' },
      IMAGE,
    ]);
  });

  test('takes a PDF, with its path as the title', async () => {
    const { editor, session } = await open();
    const resource = {
      uri: 'file:///a.pdf',
      blob: pdf(['due in May']).toString('base64'),
      mimeType: 'application/pdf',
    };
    await editor.prompt([{ type: 'resource', resource }]);
    expect((await session.list('/messages'))[0].content[0].text).toMatch(/title="\/a.pdf".*due in May/s);
  });

  test.for([
    { type: 'resource', resource: { uri: 'file:///a.zip', blob: PNG, mimeType: 'application/zip' } },
    { type: 'image', data: PNG, mimeType: 'image/jpeg' },
  ])('sends as a file a $type that cannot go in a message', async (attachment) => {
    const { editor, session } = await open();
    await editor.prompt([{ type: 'text', text: 'Look' }, attachment]);
    const [words, { text }] = (await session.list('/messages'))[0].content;
    const [file] = /uploads\/\S+/.exec(text);
    expect([words.text, fs.readFileSync(path.join(session.workdir, file), 'base64')]).toEqual(['Look', PNG]);
    expect(editor.lines[0]).toContain(file);
  });

  test('that cannot be taken is refused with the cause, and the next one works', async () => {
    const { editor, session } = await open();
    const audio = { type: 'audio', data: 'AA==', mimeType: 'audio/wav' };
    await expect(editor.prompt([audio])).rejects.toMatchObject(failure(-32602, 'no audio'));
    await expect(editor.prompt(' ')).rejects.toMatchObject(failure(-32602, 'blank'));
    await expect(editor.steer([{ type: 'text' }])).rejects.toMatchObject(failure(-32602, 'prompt.0.text'));
    await expect(editor.steer('a', { sessionId: 'ses_no' })).rejects.toMatchObject(failure(-32002, 'session/load'));
    expect(await editor.prompt()).toEqual({ stopReason: 'end_turn' });
    expect(await session.list('/turns')).toHaveLength(1);
  });

  test('ends when its session is deleted, and the next one fails', async () => {
    const { app, editor, session } = await open();
    app.model.script({ text: ['Half', gate()] });
    const turn = editor.prompt();
    await editor.shows('Half');
    await session.ok('DELETE', '', undefined, 204);
    expect(await turn).toEqual({ stopReason: 'cancelled' });
    await editor.shows('can no longer be followed');
    await expect(editor.prompt()).rejects.toMatchObject(failure(-32002, session.id));
  });
});
