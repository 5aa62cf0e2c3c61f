import { expect, test } from 'vitest';
import { readCommand } from '../../src/client/commands.ts';

test.each([
  ['fix the tests', { do: 'say', text: 'fix the tests' }],
  ['/etc/hosts is wrong', { do: 'say', text: '/etc/hosts is wrong' }],
  ['//stop is a command', { do: 'say', text: '/stop is a command' }],
  ['y', { do: 'say', text: 'y' }],
  ['/steer one\ntwo', { do: 'steer', steer: { text: 'one\ntwo' } }],
  ['/note later', { do: 'steer', steer: { text: 'later', intent: 'note' } }],
  ['/always', { do: 'answer', approval: { approved: true, remember: true } }],
  [
    '/constraint --persist no deploys',
    { do: 'steer', steer: { text: 'no deploys', intent: 'constraint', persist: true } },
  ],
  [
    '/correct --persistent is the flag',
    { do: 'steer', steer: { text: '--persistent is the flag', intent: 'correction' } },
  ],
  ['/finish', { do: 'steer', steer: { text: 'Stop here, and say where things stand.', intent: 'stop' } }],
  ['/stop all', { do: 'interrupt', clearQueue: true }],
  ['/stop using npm', { do: 'refuse', why: 'Usage: /stop [all]' }],
  [
    '/constraint --no-persist no deploys',
    { do: 'steer', steer: { text: 'no deploys', intent: 'constraint', persist: false } },
  ],
  ['/steer --persist', { do: 'refuse', why: 'Usage: /steer TEXT' }],
  ['/undo 2 keep b', { do: 'undo', step: 2, text: 'keep b' }],
  ['/undo 2nd try', { do: 'undo', text: '2nd try' }],
  ['/diff all my file', { do: 'diff', of: 'all', path: 'my file' }],
  ['/preview 70000', { do: 'refuse', why: 'Usage: /preview PORT' }],
  ['/constructor', { do: 'refuse', why: expect.stringContaining('There is no command /constructor') }],
])('the line %j is read as it was meant', (line, command) => {
  expect(readCommand(line, false)).toEqual(command);
});

test('while an approval is asked, only a bare yes or no answers it', () => {
  expect(readCommand(' Yes ', true)).toEqual({ do: 'answer', approval: { approved: true } });
  expect(readCommand('n', true)).toEqual({ do: 'answer', approval: { approved: false } });
  expect(readCommand('yes, and then update the docs', true).do).toBe('say');
});
