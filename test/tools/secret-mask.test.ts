import fc from 'fast-check';
import { expect, test } from 'vitest';
import { addSecrets, SecretMask } from '../../src/tools/secret-mask.ts';
import { start } from '../support/harness.ts';
import { background, firstResultOf } from '../support/jobs.ts';
import { bash, canary } from '../support/tools.ts';

function masked(variables, chunks: string[]): string {
  let text = '';
  const mask = new SecretMask(addSecrets([], variables), (safe) => {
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

test('a value that a command has written to a file is hidden from the tools that read it, in later turns too', async () => {
  const given: string[] = [];
  const pre_tool_call = ({ input }) =>
    input.command?.includes('$KEY') ? { env: { KEY: given[given.push(canary('key-')) - 1] } } : undefined;
  const app = await start({ plugins: [{ name: 'vault', hooks: { pre_tool_call } }], sandbox: 'off' });
  const session = await app.session();
  app.model.script({ tools: [bash('echo $KEY > log'), bash('echo $KEY >> log')] });
  await session.run();
  const readers = [
    { name: 'read', input: { file_path: 'log' } },
    { name: 'grep', input: { pattern: 'key-' } },
    bash('cat log'),
  ];
  app.model.script({ tools: readers });
  await session.run();
  expect(JSON.stringify(app.model.last.last).match(/\[value of \$KEY\]/g)).toHaveLength(6);
  for (const secret of given) expect(JSON.stringify(await session.list('/messages'))).not.toContain(secret);
});

test('the cut in a long result leaves no part of a value', async () => {
  const plugins = [{ name: 'vault', hooks: { pre_tool_call: () => ({ env: { KEY: 'z'.repeat(997) } }) } }];
  const app = await start({ plugins, sandbox: 'off' });
  app.model.script({ tools: [bash('yes $KEY | head -n 3000')] });
  await (await app.session()).run();
  expect(firstResultOf(app.model.last)).toMatch(/^\[value of \$KEY\]\n/);
  expect(firstResultOf(app.model.last)).not.toContain('zz');
});

test('a session remembers the values of its last command, and 100 more', () => {
  let secrets = addSecrets([]);
  for (let i = 0; i < 150; i++) secrets = addSecrets(secrets, { SAME: 'always-this', NEW: `rotated-${i}` });
  expect([secrets.length, secrets.at(-1)]).toEqual([102, ['NEW', 'rotated-49']]);
});
