import { expect, it } from 'vitest';
import { parseSettings } from '../../src/config.ts';
import { endpointOf } from '../../src/webhooks/endpoint.ts';
import { startProcess } from '../support/harness.ts';
import { resultsOf, textOf } from '../support/prompt.ts';
import { bash } from '../support/tools.ts';
import { idOf, newSecret, startReceiver } from './hooks.ts';

const GOOD = { webhookUrl: 'http://127.0.0.1/in', webhookSecret: newSecret(24) };

it.for([
  [{ webhookUrl: undefined }, /URL .*use a URL/],
  [{ webhookUrl: 'example.com/hidden' }, /URL .*use a URL/],
  [{ webhookUrl: 'ftp://example.com/hidden' }, /URL .*use a URL/],
  [{ webhookUrl: 'https://user:hidden@example.com' }, /URL .*leave out the user/],
  [{ webhookSecret: undefined }, /SECRET .*openssl/],
  [{ webhookSecret: 'hidden'.repeat(8) }, /SECRET .*use whsec_/],
  [{ webhookSecret: `whsec_${'hidden-!'.repeat(8)}` }, /SECRET .*base64/],
  [{ webhookSecret: `whsec_${'hidden'.repeat(7)}` }, /SECRET .*base64/],
  [{ webhookSecret: newSecret(23) }, /SECRET .*at least 24 bytes/],
  [{ webhookEvents: 'turn.ended,turn.done' }, /EVENTS .*"turn.done" is not an event. Use turn.queued, /],
  ...['text.delta', 'thinking.delta', 'tool.output', 'steer.sending', 'steer.forgotten', 'session.deleted'].map(
    (type) => [{ webhookEvents: type }, /EVENTS .*is never stored/],
  ),
])('refuses %o by name, and quotes no secret', ([given, advice]) => {
  const read = () => endpointOf(parseSettings({ ...GOOD, ...given }));
  expect(read).toThrow(new RegExp(`^(?!.*hidden)Bad MIDTURN_WEBHOOK_${advice.source}`));
});

it('stops start-up at a bad setting', async () => {
  const started = startProcess({ MIDTURN_WEBHOOK_URL: GOOD.webhookUrl });
  await expect(started).rejects.toThrow(/exited with 1: midturn: Bad MIDTURN_WEBHOOK_SECRET/);
});

it('sends again after a kill -9 in mid-attempt, and lets its secret reach no tool, log or file', async () => {
  const { receiver, secret, variables, verified, answerWith, neverAnswer } = await startReceiver();
  neverAnswer();
  const passed = { COPY: secret, MIDTURN_TOOL_ENV: 'COPY,MIDTURN_WEBHOOK_SECRET', MIDTURN_SANDBOX: 'off' };
  const app = await startProcess({ ...variables, ...passed, MIDTURN_LOG_LEVEL: 'debug' });
  app.model.script({ tools: [bash('env')] });
  const turn = await (await app.session()).run();
  const first = await receiver.post(1);
  await app.kill();
  answerWith(500);
  const next = receiver.posts.length + 1;
  await app.restart();
  const again = await receiver.post(next);
  expect([idOf(again), verified(again).data.turn.id]).toEqual([idOf(first), turn.id]);

  await app.logged(/"answer":500,"msg":"a webhook failed"/);
  const key = secret.slice('whsec_'.length);
  const printed = textOf(resultsOf(app.model.last)[0].content);
  expect([printed.includes('PATH='), printed.includes(key)]).toEqual([true, false]);
  app.assertNotWritten(key, variables.MIDTURN_WEBHOOK_URL);
});
