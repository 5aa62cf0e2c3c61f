import { describe, expect, test } from 'vitest';
import { expectProblem, start } from '../support/harness.ts';
import { markersOf } from '../support/prompt.ts';

const WORDS = 'Ça va? 100% "sûr" & a+b=c 😀\nline two';
const CLEAN = JSON.stringify({ text: WORDS });
const JSON_TYPE = 'application/json';
const FORM = 'application/x-www-form-urlencoded';
const MULTIPART = 'multipart/form-data; boundary=edge';

const utf16 = (text: string) => Buffer.from(text, 'utf16le');
const crlf = (text: string) => text.replaceAll('\n', '\r\n');
const part = (header: string, value: string) =>
  `--edge\r\nContent-Disposition: form-data; ${header}\r\n\r\n${value}\r\n--edge--\r\n`;
const as = (type: string) => ({ headers: { 'content-type': type } });

const SAME_AS_CLEAN_JSON = {
  "JSON with curl's default type": [FORM, CLEAN],
  'JSON with no type': ['', CLEAN],
  'JSON as text/plain, as from fetch()': ['text/plain;charset=UTF-8', CLEAN],
  'UTF-8 that claims another charset': ['application/json; charset=iso-8859-1', CLEAN],
  'a BOM': [JSON_TYPE, `\ufeff${CLEAN}`],
  'CRLF and blank lines': [JSON_TYPE, crlf(`\n${JSON.stringify({ text: WORDS }, null, 2)}\n\n`)],
  'ASCII escapes': [JSON_TYPE, CLEAN.replace(/[^ -~]/g, (c) => `\\u${c.charCodeAt(0).toString(16).padStart(4, '0')}`)],
  nulls: [JSON_TYPE, JSON.stringify({ text: WORDS, content: null, client_id: null })],
  'nulls in a block': [JSON_TYPE, JSON.stringify({ content: [{ type: 'text', text: WORDS, citations: null }] })],
  'UTF-16 from PowerShell': [JSON_TYPE, utf16(`\ufeff${CLEAN}\r\n`)],
  'big-endian UTF-16': [JSON_TYPE, utf16(`\ufeff${CLEAN}`).swap16()],
  'plain text': ['text/plain', `${WORDS}\n`],
  'plain text from Notepad': ['Text/Plain', crlf(`\ufeff${WORDS}\n`)],
  'plain text in UTF-16': ['text/plain', utf16(crlf(`\ufeff${WORDS}\n`))],
  'a form with an empty field': [FORM, String(new URLSearchParams({ text: crlf(WORDS), client_id: '' }))],
  'a multipart form': [MULTIPART, part('name="text"', crlf(WORDS))],
  'a file in a multipart form': [MULTIPART, part('name="text"; filename="a.txt"', `${WORDS}\n`)],
};

const REFUSED = {
  'Latin-1': [JSON_TYPE, Buffer.from('{"text":"sûr"}', 'latin1'), /Send UTF-8/],
  'Latin-1 as plain text': ['text/plain', Buffer.from('sûr', 'latin1'), /Send UTF-8/],
  'Latin-1 in a form': [FORM, 'text=s%FBr', /Send UTF-8/],
  'UTF-16 with no BOM': ['text/plain', utf16('hello'), /Send UTF-8/],
  'UTF-32': ['text/plain', Buffer.from([0xff, 0xfe, 0, 0, 0x68, 0, 0, 0]), /Send UTF-8/],
  'a character cut in the middle': ['text/plain', Buffer.from('hi 😀').subarray(0, -1), /Send UTF-8/],
  'broken JSON as plain text': ['text/plain', '{"text": "hi"', /not valid JSON/],
  'JSON whose quotes a shell ate': [FORM, '{text:hi}', /not valid JSON at position 1/],
  'two objects': [JSON_TYPE, '{"text":"a"}\n{"text":"b"}', /not valid JSON/],
  'an array': [JSON_TYPE, '["hi"]', /JSON object/],
  'bare words from curl -d': [FORM, 'hello there', /text\/plain/],
  'a repeated form field': [FORM, 'text=a&text=b', /"text" twice/],
  'a broken multipart form': [MULTIPART, 'text=a', /multipart/],
  'an unknown field': [JSON_TYPE, '{"text":"hi","temprature":1}', /temprature/],
  'an unknown field that is null': [JSON_TYPE, '{"text":"hi","temprature":null}', /temprature/],
  'a number for text': [JSON_TYPE, '{"text":1}', /^text: /],
  'both text and content': [JSON_TYPE, '{"text":"a","content":[{"type":"text","text":"b"}]}', /not both/],
  'blank text': [JSON_TYPE, '{"text":" \\n\\u00a0\\u0085"}', /blank/],
  'no body': [JSON_TYPE, '', /blank/],
  "a block in the model's voice": [JSON_TYPE, '{"content":[{"type":"tool_use"}]}', /^content\.0/],
};

describe('a body', () => {
  test('means the same as a turn and as a steer, however it is sent', async () => {
    const app = await start();
    const session = await app.session();
    const { turn, finish } = await session.busy();
    const forms = Object.entries(SAME_AS_CLEAN_JSON);
    for (const [name, [type, body]] of forms) {
      const other = await app.session();
      expect((await other.post('/turns?wait=true', body, as(type))).status, name).toBe(200);
      expect((await other.list('/messages'))[0].content, name).toEqual([{ type: 'text', text: WORDS }]);
      const steer = await session.post('/steer', body, as(type));
      expect(steer.body, name).toMatchObject({ text: WORDS, client_id: null, turn_id: turn.id });
    }
    await finish();
    expect(markersOf(app.model.last).map(({ text }) => text)).toEqual(forms.map(() => WORDS));
  });

  test('that would have to be guessed at gets a 400 that says what to change, and changes nothing', async () => {
    const session = await (await start()).session();
    for (const [name, [type, body, advice]] of Object.entries(REFUSED)) {
      for (const route of ['/turns', '/steer']) {
        const answer = await session.post(route, body, as(type));
        expect(answer.body.detail, name).toMatch(advice);
        expectProblem(answer, 400, 'invalid_request');
      }
    }
    expect((await session.get()).last_event_id).toBe('0');
  });

  test('that is compressed is refused as such', async () => {
    const session = await (await start()).session();
    const answer = await session.post('/turns', CLEAN, { headers: { 'content-encoding': 'gzip' } });
    expect(expectProblem(answer, 400, 'invalid_request').detail).toContain('Content-Encoding');
  });

  test('with half an emoji keeps the rest of its text, in every field', async () => {
    const app = await start();
    const half = 'cut \ud83d';
    const session = await app.session({ title: half, instructions: half, metadata: { [half]: [half] } });
    const turn = await session.run(half, { context: half, ephemeral_system_prompt: half });
    expect(turn.status).toBe('completed');
    expect(await session.get()).toMatchObject({ title: 'cut \ufffd', metadata: { 'cut \ufffd': ['cut \ufffd'] } });
    expect((await session.list('/messages'))[0].content[0].text).toBe('cut \ufffd');
  });

  test('that is plain text stays text, even if it looks like JSON or a form', async () => {
    const session = await (await start()).session();
    await session.busy();
    for (const text of ['[1, 2]', '"quoted"', 'null', '42', 'text=hi&intent=stop']) {
      expect((await session.post('/steer', text, as('text/plain'))).body).toMatchObject({
        text,
        intent: 'instruction',
      });
    }
  });

  test('that is a form gives booleans as checkboxes do', async () => {
    const session = await (await start()).session();
    await session.busy();
    const { body } = await session.post('/steer', 'text=50%+of it&intent=constraint&persist=on', as(FORM));
    expect(body).toMatchObject({ text: '50% of it', intent: 'constraint', persist: true });
  });

  test('may be missing, and a null is absent at creation, clears in a PATCH, and is kept in metadata', async () => {
    const app = await start();
    for (const body of [undefined, '', '\r\n', '\ufeff']) await app.ok('POST', '/sessions', body, 201);
    const session = await app.session({ title: 'a', tools: null, max_steps: null, metadata: { list: [{ a: null }] } });
    expect(await session.get()).toMatchObject({ max_steps: 200, tools: expect.arrayContaining(['bash']) });
    expect(await session.ok('PATCH', '', { title: null })).toMatchObject({
      title: null,
      metadata: { list: [{ a: null }] },
    });
  });
});

describe('a list', () => {
  test('comes in pages, sessions newest first and all else oldest first, unless it is asked otherwise', async () => {
    const app = await start();
    const sessions = [await app.session(), await app.session(), await app.session()];
    const turns = [await sessions[0].run(), await sessions[0].run(), await sessions[0].run()];
    const ids = (items) => items.map(({ id }) => id);
    const paged = async (route: string) => {
      const first = await app.ok('GET', `${route}&limit=2`);
      const second = await app.ok('GET', `${route}&limit=2&cursor=${first.next_cursor}`);
      expect([first.data.length, second.next_cursor]).toEqual([2, null]);
      return ids([...first.data, ...second.data]);
    };
    expect(await paged('/sessions?')).toEqual(ids(sessions).reverse());
    expect(await paged('/sessions?order=asc')).toEqual(ids(sessions));
    expect(await paged(`${sessions[0].path}/turns?`)).toEqual(ids(turns));
    expect(await paged(`${sessions[0].path}/turns?order=desc`)).toEqual(ids(turns).reverse());
  });

  test('names a parameter that it cannot take', async () => {
    const app = await start();
    for (const query of ['limit=0', 'limit=1001', 'limit=ten', 'cursor=abc', 'order=up', 'status=busy']) {
      const problem = expectProblem(await app.call('GET', `/sessions?${query}`), 400, 'invalid_request');
      expect(problem.detail).toContain(query.split('=')[0]);
    }
  });
});
