import { expect, test } from 'vitest';
import { start } from '../support/harness.ts';
import { firstResultOf } from '../support/jobs.ts';

async function call(app, properties, input, fields = {}) {
  const input_schema = { type: 'object', properties, required: Object.keys(properties) };
  const session = await app.session({ client_tools: [{ name: 'refund', input_schema }], ...fields });
  app.model.script({ tools: [{ name: 'refund', input }] });
  return { session, turn: await session.start() };
}

test.for([
  [{ type: 'integer', maximum: 100 }, { cents: 5000 }, 'input/cents must be <= 100'],
  [{ type: 'integer', default: 1 }, {}, "must have required property 'cents'"],
])('neither the client nor a person is asked about a call that breaks %j', async ([cents, input, fault]) => {
  const app = await start();
  const { session, turn } = await call(app, { cents }, input, { approval: ['refund'] });
  expect((await session.wait(turn)).reason).toBe('answered');
  expect(firstResultOf(app.model.last)).toContain(fault);
  expect(await session.list('/tool_calls')).toMatchObject([{ outcome: 'error' }]);
});

test.for([{ type: 'integer', format: 'money' }, { $ref: 'https://example.invalid/money.json' }])(
  'the client gets a call as it was written if that fits %j, or if that cannot be compiled',
  async (cents) => {
    const { session, turn } = await call(await start(), { cents }, { cents: 5 });
    expect((await session.wait(turn)).waiting_for).toMatchObject([{ for: 'result', input: { cents: 5 } }]);
  },
);

test("a pattern that would take for ever gets an error result, and another session's call is checked meanwhile", async () => {
  const app = await start();
  const slow = await call(app, { id: { type: 'string', pattern: '^(a+)+$' } }, { id: `${'a'.repeat(60)}!` });
  await slow.session.event('message.completed', 2);
  const other = await call(app, { id: { type: 'string' } }, { id: 'a' });
  expect((await other.session.wait(other.turn)).status).toBe('waiting');
  await slow.session.ended(slow.turn);
  expect(firstResultOf(app.model.last)).toContain('could not be checked');
});
