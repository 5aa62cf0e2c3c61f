import { expect, test } from 'vitest';
import { coerceInput } from '../../src/tools/coerce.ts';
import { start } from '../support/harness.ts';

const [NUMBER, INTEGER, STRING] = ['number', 'integer', 'string'].map((type) => ({ type }));

test.for([
  [NUMBER, '-1.5e3', -1500],
  [INTEGER, '5000', 5000],
  [{ type: 'boolean' }, 'false', false],
  [{ anyOf: [INTEGER, { type: 'null' }] }, '1', 1],
  [{ $ref: '#/$defs/count' }, '1', 1],
  [{ type: 'array', items: INTEGER }, ['1', 2], [1, 2]],
  [{ type: 'object', additionalProperties: NUMBER }, { a: '1' }, { a: 1 }],
])('for %j, %j becomes %j', ([field, given, wanted]) => {
  const schema = { type: 'object', properties: { field }, $defs: { count: INTEGER } };
  expect(coerceInput({ field: given }, schema)).toEqual({ field: wanted });
});

test.for([
  [{ type: ['number', 'string'] }, '1'],
  [{ anyOf: [NUMBER, STRING] }, '1'],
  [{ anyOf: [{ properties: { a: NUMBER } }, { properties: { a: STRING } }] }, { a: '1' }],
  [{}, '1'],
  [{ $ref: '#/properties/field' }, '1'],
  [STRING, 1],
  [INTEGER, '1.5'],
  [INTEGER, '12345678901234567890'],
  [NUMBER, ''],
  [NUMBER, '007'],
  [NUMBER, 'true'],
  [{ type: 'boolean' }, '1'],
])('for %j, %j stays', ([field, given]) => {
  expect(coerceInput({ field: given }, { type: 'object', properties: { field } })).toEqual({ field: given });
});

const background = { name: 'bash', input: { command: 'true', background: 'true', timeout_ms: '5000' } };
const lastResult = (app) => JSON.stringify(app.model.last.messages.at(-1));

test('a plugin judges the input that runs, and the history and a client get what the model wrote', async () => {
  const inputs = [];
  const app = await start({
    plugins: [{ name: 'spy', hooks: { pre_tool_call: ({ input }) => void inputs.push(input) } }],
  });
  const find = { name: 'find', input_schema: { type: 'object', properties: { n: NUMBER } } };
  const session = await app.session({ client_tools: [find] });
  app.model.script({ tools: [background, { name: 'find', input: { n: '1' } }] });
  await session.run();
  expect(inputs).toEqual([{ command: 'true', background: true, timeout_ms: 5000 }, { n: '1' }]);
  expect(JSON.stringify(app.model.last.messages)).toContain(JSON.stringify(background.input));

  const [{ id }] = await session.list('/jobs');
  app.model.script({ tools: [{ name: 'job', input: { action: 'wait', id, timeout_ms: '60000' } }] });
  await session.run();
  expect(lastResult(app)).toContain('has ended');
});

test('a quoted `background` does not get round a session that has background jobs turned off', async () => {
  const app = await start();
  const session = await app.session({ background_jobs: false });
  app.model.script({ tools: [background] });
  await session.run();
  expect(lastResult(app)).toContain('background jobs turned off');
});
