import fc from 'fast-check';
import { expect, test } from 'vitest';
import { cut } from '../../src/tools/budget.ts';
import { Terminal } from '../../src/tools/terminal.ts';
import { start } from '../support/harness.ts';
import { resultsOf, textOf } from '../support/prompt.ts';
import { bash } from '../support/tools.ts';

function shown(chunks: Iterable<string>, secrets = [], budget?: number) {
  const terminal = new Terminal(secrets, budget);
  for (const chunk of chunks) terminal.add(chunk);
  return terminal.text;
}

test.for([
  ['carriage returns', '10%\r50%\r100%\ndone', '100%\ndone'],
  ['a shorter frame', 'loading\rdone', 'doneing'],
  ['a last frame', '10%\r20%\r', '20%'],
  ['backspaces', 'wait |\b/\b-\bok\n\bx', 'wait ok\nx'],
  ['erasing to the end of a line', 'loading\r\x1b[Kdone', 'done'],
  ['erasing a whole line', 'loading\x1b[2K\x1b[1Gdone', 'done'],
  ['erasing the start of a line', 'abcd\x1b[3D\x1b[1K', '  cd'],
  ['a redraw of several lines', 'top\na 1\nb 1\n\x1b[2Aa 2\nb 2\n', 'top\na 2\nb 2\n'],
  ['erasing downwards', 'top\na\nb\n\x1b[2F\x1b[Jdone\n', 'top\ndone\n'],
  ['moves past the edges', 'ab\n\x1b[9Ax\x1b[9B\x1b[2Cy', 'xb\n   y'],
  ['colours, a hidden cursor and a character set', '\x1b[?25l\x1b[1;31mred\x1b(B\x1b[m', 'red'],
  ['a title and a link', '\x1b]0;title\x07\x1b]8;;http://a.test\x1b\\link\x1b]8;;\x1b\\', 'link'],
  ['clearing the screen', 'error\n\x1b[H\x1b[2J\x1b[3Jagain', 'error\nagain'],
  ['CRLF', 'a\r\n\r\nb\r\r\n\x1b[32mc\r\x1b[m\n', 'a\r\n\r\nb\r\nc\r\n'],
  ['a sequence that never ends', 'a\x1b]b\nc', 'a\x1b]b\nc'],
])('output with %s is as on a terminal, wherever its chunks end', ([, output, expected]) => {
  expect([shown([output]), shown(output)]).toEqual([expected, expected]);
});

test('text with no control codes is only cut, however many and long its lines are', () => {
  const piece = fc.tuple(fc.constantFrom('a', 'é\n', '\n', 'b\r\n', '🙂'), fc.nat(3000));
  const property = fc.property(fc.array(piece), fc.integer({ min: 50, max: 5000 }), (pieces, size) => {
    const text = pieces.map(([unit, count]) => unit.repeat(count)).join('');
    expect(shown(text.match(new RegExp(`.{1,${size}}`, 'gsu')) ?? [], [], 20_000)).toBe(cut(text, 20_000));
  });
  fc.assert(property, { seed: 1 });
});

test('the last lines of a flood can still be redrawn', () => {
  const lines = 'line\n'.repeat(1000);
  expect(shown([`${lines}old\n`, '\x1b[Anew\n'])).toBe(`${lines}new\n`);
});

test('a secret that control codes had split is masked, also where the output is cut', () => {
  const [secrets, split] = [[['KEY', 'QQQQ-ZZZZ']], 'QQQQ\x1b[31m-x\bZZZZ\n'];
  expect(shown(split, secrets)).toBe('[value of $KEY]\n');
  for (let budget = 1000; budget < 1040; budget++)
    expect(shown([split.repeat(500)], secrets, budget)).not.toMatch(/Q|Z/);
});

test('appended text comes last and unchanged', () => {
  const terminal = new Terminal([]);
  terminal.add('a\nb\n\x1b[2A');
  terminal.append('\nc\rd');
  expect(terminal.text).toBe('a\nb\nc\rd');
});

test("an interrupted call and a job keep a bar's last frame, and show no secret that a colour had split", async () => {
  const plugin = { name: 'key', hooks: { pre_tool_call: () => ({ env: { KEY: 'QQQQ-ZZZZ' } }) } };
  const app = await start({ plugins: [plugin] });
  const session = await app.session();
  const events = await session.events();
  const command = "printf '1%%\\r2%%\\nQQQQ\\e[1m-ZZZZ\\n'";
  const expected = '2%\n[value of $KEY]\n';
  app.model.script({ tools: [bash(`${command}; sleep 1000`)] });
  await session.start();
  await events.next('tool.output', ({ text }) => text.includes('ZZZZ'));
  await session.interrupt();

  app.model.script({ tools: [{ name: 'bash', input: { command, background: true } }] });
  await session.run();
  expect(textOf(resultsOf(app.model.requests[1])[0].content)).toContain(expected);
  const { job } = await events.next('job.ended');
  expect(await session.ok('GET', `/jobs/${job.id}`)).toMatchObject({ output: expected });
});
