import { expect, it } from 'vitest';
import { termsOf } from '../../../src/db/passages.ts';
import { select } from '../../db/connect.ts';
import { start } from '../../support/harness.ts';
import { textOf } from '../../support/prompt.ts';
import { bash, canary } from '../../support/tools.ts';

const FACT = 'Our staging database is called marmalade.';
const QUESTION = 'What did we call the databases?';

const withRecall = () => start({ plugins: ['recall'] });
const sessionIn = (app, memory_scope: unknown) => app.session({ metadata: { memory_scope } });

async function tell(app, scope: unknown, ...texts: string[]) {
  const session = await sessionIn(app, scope);
  for (const text of texts) await session.ok('POST', '/messages', { text }, 201);
  return session;
}

/** The passages that the model is shown with a question. */
async function recalled(app, session, question: string): Promise<string[]> {
  const turn = await session.run(question);
  const events = await session.events();
  await events.next('turn.ended', (event) => event.turn.id === turn.id);
  expect(events.of('plugin.failed')).toEqual([]);
  return textOf(app.model.last.last.slice(1)).match(/(?<=^> ).*/gm) ?? [];
}

/** Asks in a new session, which is deleted so that no later question finds this one. */
async function ask(app, scope: unknown, question = QUESTION) {
  const session = await sessionIn(app, scope);
  const passages = await recalled(app, session, question);
  await session.ok('DELETE', '', undefined, 204);
  return passages;
}

const countIn = (app, table: string) => select(app, `select count(*) as count from ${table}`)[0].count;

it('recalls what matches, best first, and nothing for common words alone', async () => {
  const app = await withRecall();
  await tell(app, 'ann', FACT, 'What is the weather like?', 'A database needs backups.');
  expect(await ask(app, 'ann')).toEqual([FACT, 'A database needs backups.']);
  expect(await ask(app, 'ann', 'What is it?')).toEqual([]);
});

it('never crosses scopes, and does nothing without one', async () => {
  const app = await withRecall();
  for (const scope of ['ann', 1, undefined, '', { id: 1 }, 2 ** 60]) await tell(app, scope, FACT);
  for (const scope of ['bob', 'Ann', 'an', 'ann ', '%', true, undefined, '', { id: 1 }, 2 ** 60]) {
    expect(await ask(app, scope), JSON.stringify(scope)).toEqual([]);
  }
  for (const scope of ['ann', 1, '1']) expect(await ask(app, scope)).toEqual([FACT]);
});

it('keeps apart two scopes whose checksums are the same', async () => {
  expect(termsOf(FACT, 'plumless')).toEqual(termsOf(FACT, 'buckeroo'));
  const app = await withRecall();
  await tell(app, 'plumless', FACT);
  expect(await ask(app, 'buckeroo')).toEqual([]);
});

it('follows a session into another scope, and out of all', async () => {
  const app = await withRecall();
  const session = await tell(app, undefined, FACT);
  for (const memory_scope of ['ann', 'bob', undefined, 'ann']) {
    await session.ok('PATCH', '', { metadata: { memory_scope } });
    const expected = ['ann', 'bob'].map((scope) => (scope === memory_scope ? [FACT] : []));
    expect([await ask(app, 'ann'), await ask(app, 'bob')]).toEqual(expected);
  }
});

it('leaves out the asking session', async () => {
  const app = await withRecall();
  expect(await recalled(app, await tell(app, 'ann', FACT), QUESTION)).toEqual([]);
});

it('recalls replies, once however often they were forked, but no tool output, steer or context', async () => {
  const app = await withRecall();
  const session = await sessionIn(app, 'ann');
  const { finish } = await session.busy({ others: [bash('echo database')], fields: { context: 'database context' } });
  await session.note('database steer');
  app.model.script({ text: FACT });
  await finish();
  await session.ok('POST', '/fork', {}, 201);
  expect(await ask(app, 'ann')).toEqual([FACT]);
});

it('quotes the right part of a long message, for a question at the end of a long prompt', async () => {
  const app = await withRecall();
  const filler = Array.from({ length: 300 }, (_, i) => `Line ${i} says little.`).join('\n');
  await tell(app, 'ann', `${filler}\n\n${FACT}\n\n${filler}`);
  const passages = await ask(app, 'ann', `${'pasted '.repeat(20_000)}\n${QUESTION}`);
  expect(passages).toContain(FACT);
  expect(passages.join('\n').length).toBeLessThanOrEqual(800);
});

it.each([
  ['我们的数据库部署在上海机房。', '数据库在哪里？'],
  ['我养了一只猫，名字叫小白。', '猫呢'],
  ['本番のデータベースは東京にある', 'データベースはどこ'],
  ['데이터베이스는 서울에 있습니다', '데이터베이스 위치'],
  ['ฐานข้อมูลอยู่ที่กรุงเทพ', 'ฐานข้อมูล'],
  ['Сервер стоит в Риге.', 'где СЕРВЕР?'],
  ['Le café ferme tôt.', 'ＣＡＦＥ'],
  ['我用PostgreSQL存数据', 'postgresql'],
])('finds %s by %s', async (fact, question) => {
  const app = await withRecall();
  await tell(app, 'ann', fact, FACT, '今天天气很好。');
  expect(await ask(app, 'ann', question)).toEqual([fact]);
});

it('takes any text as words, and never as query syntax', async () => {
  const app = await withRecall();
  await tell(app, 'ann', FACT);
  for (const noise of ['"', "'); --", 'NOT', 'NEAR(a b', 'terms: * ^ {x} -', '\0', '🙂\ud83d', 'y'.repeat(50_000)]) {
    expect(await ask(app, 'ann', `${noise} marmalade`)).toEqual([FACT]);
    expect(await ask(app, 'ann', noise)).toEqual([]);
  }
});

it('indexes nothing while it is off, and catches up when it is turned on', async () => {
  const app = await start();
  await tell(app, 'ann', FACT);
  expect([countIn(app, 'recall_terms'), countIn(app, 'recall_passages')]).toEqual([0, 0]);
  await app.restart({ plugins: ['recall'] });
  expect(await ask(app, 'ann')).toEqual([FACT]);
});

it.each([
  ['on', ['recall']],
  ['off', []],
])('leaves no trace of a session that is deleted while it is %s', async (_, plugins) => {
  const app = await withRecall();
  const secret = canary();
  const session = await tell(app, 'ann', `The password is ${secret}.`);
  await tell(app, 'ann', FACT);
  expect(await ask(app, 'ann', 'password')).toHaveLength(1);
  await app.restart({ plugins });
  await session.ok('DELETE', '', undefined, 204);
  const [checksum] = termsOf(secret, 'ann');
  app.assertNotWritten(secret, checksum);
  await app.restart({ plugins: ['recall'] });
  expect(await ask(app, 'ann', 'password marmalade')).toEqual([FACT]);
});
