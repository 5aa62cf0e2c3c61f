import fc from 'fast-check';
import { expect, test } from 'vitest';
import { SecretMask } from '../../src/tools/secret-mask.ts';
import { start } from '../support/harness.ts';
import { background, firstResultOf } from '../support/jobs.ts';
import { bash, canary } from '../support/tools.ts';

function masked(variables, chunks: string[]): string {
  let text = '';
  const mask = new SecretMask(variables, (safe) => {
    text += safe;
  });
  for (const chunk of chunks) mask.write(chunk);
  mask.end();
  return text;
}

test.for([
  [{ KEY: 'hunter22' }, ['a hun', 'ter', '22 b hunt'], 'a [value of $KEY] b hunt'],
  [{ CI: 'true', PORT: '8080' }, ['true 8080'], 'true 8080'],
  [{ A: '12345678', B: '12345678-more' }, ['12345678', '-more 12345678'], '[value of $B] [value of $A]'],
  [{ PEM: 'line one\nline two\n' }, ['line one\n', 'line two'], '[value of $PEM]'],
])('with %j the chunks %j become %j', ([variables, chunks, expected]) => {
  expect(masked(variables, chunks)).toBe(expected);
});

test('how the text is split makes no difference, and no secret is left in it', () => {
  const text = (minLength, maxLength) => fc.string({ unit: fc.constantFrom('a', 'b'), minLength, maxLength });
  const property = fc.property(text(8, 9), text(8, 12), fc.array(fc.oneof(text(0, 6), fc.nat(1))), (A, B, parts) => {
    const chunks = parts.flatMap((part) => (typeof part === 'string' ? part : [A, B][part].match(/.{1,5}/g)));
    const result = masked({ A, B }, chunks);
    expect(result).toBe(masked({ A, B }, [chunks.join('')]));
    expect(result.includes(A) || result.includes(B)).toBe(false);
  });
  fc.assert(property, { seed: 1, numRuns: 2000 });
});

test("a plugin's variable that a command or a job prints reaches no viewer, request or disk", async () => {
  const secret = canary('push-token-');
  const plugins = [{ name: 'vault', hooks: { pre_tool_call: () => ({ env: { PUSH_TOKEN: secret } }) } }];
  const app = await start({ plugins, sandbox: 'off' });
  const session = await app.session();
  const events = await session.events();
  const inTwo = 'printenv PUSH_TOKEN | head -c 9; sleep 0.05; printenv PUSH_TOKEN | tail -c +10';
  app.model.script({ tools: [bash(inTwo), background(inTwo)] });
  await session.run();
  const { job } = await events.next('job.ended');
  const shown = '[value of $PUSH_TOKEN]\n';
  expect([firstResultOf(app.model.last), (await session.get(`/jobs/${job.id}`)).output]).toEqual([shown, shown]);
  expect(events.of('tool.output').reduce((all, { text }) => all + text, '')).toBe(shown + shown);
  app.assertNotWritten(secret);
});
