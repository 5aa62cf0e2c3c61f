import { once } from 'node:events';
import http from 'node:http';
import path from 'node:path';
import { json } from 'node:stream/consumers';
import { expect, it, onTestFinished } from 'vitest';
import { gate } from '../support/gate.ts';
import { startProcess } from '../support/harness.ts';
import { bash } from '../support/tools.ts';

const MIDTURN_PLUGINS = path.resolve('examples/approval-webhook.mjs');

/** A turn whose call waits for approval, and a webhook on loopback that answers with `status`. */
async function waitingCall(status: number) {
  const posted = gate();
  const webhook = http.createServer(async (request, response) => {
    posted.open(await json(request));
    response.writeHead(status).end();
  });
  await once(webhook.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => webhook.close().closeAllConnections());
  const APPROVAL_WEBHOOK_URL = `http://127.0.0.1:${webhook.address().port}/approvals`;
  const app = await startProcess({ MIDTURN_PLUGINS, APPROVAL_WEBHOOK_URL });
  const session = await app.session({ approval: ['bash'] });
  app.model.script({ tools: [bash('touch approved')] });
  return { app, session, turn: await session.run(), body: await posted };
}

it('posts what it takes to approve the call, and not its input', async () => {
  const { app, session, turn, body } = await waitingCall(204);
  expect(body).toMatchObject({ text: 'bash is waiting for approval', session_id: session.id, turn_id: turn.id });
  expect(JSON.stringify(body)).not.toContain('touch');
  await app.ok('POST', body.approval_path, { approved: true });
  await session.ended(turn);
  expect(session.has('approved')).toBe(true);
});

it('logs a failing webhook, and the call goes on waiting', async () => {
  const { app, session, turn } = await waitingCall(500);
  await app.logged(/"plugin":"approval-webhook","hook":"on_event","reason":"threw"/);
  expect((await session.get(`/turns/${turn.id}`)).status).toBe('waiting');
});

it('stops start-up if it has no URL', async () => {
  await expect(startProcess({ MIDTURN_PLUGINS })).rejects.toThrow(/approval-webhook.*set APPROVAL_WEBHOOK_URL/);
});
