import { expect, onTestFinished, test } from 'vitest';
import { createProduct } from '../../examples/product.mjs';
import { Midturn } from '../../src/client/client.ts';
import { prepare } from '../support/harness.ts';
import { firstResultOf } from '../support/jobs.ts';
import { bash, canary } from '../support/tools.ts';
import { hasBubblewrap } from '../tools/fixtures/host.ts';

test.skipIf(!hasBubblewrap)(
  'each user has their own sessions, files and quota, and a key that nobody sees',
  async () => {
    const [harness, key] = [await prepare(), canary('shop_key_')];
    const { app, close } = await createProduct({
      userOf: (request) => request.header('x-user'),
      keyOf: (user) => `${key}_${user}`,
      ownerTokenBudget: 50_000,
      ...{ dataDir: harness.dataDir, logLevel: 'silent', model: 'claude-opus-5-6' },
      anthropic: { apiKey: harness.apiKey, baseURL: harness.model.url },
    });
    onTestFinished(close);
    const as = (user: string, method: string, route: string, body?: string) =>
      app.request(route, { method, body, headers: { 'x-user': user } });
    const signIn = async (user: string) => {
      const { token } = await (await as(user, 'POST', '/me/agent-token')).json();
      return new Midturn({ url: 'http://localhost/agent', token, fetch: async (url, init) => app.request(url, init) });
    };
    const run = async (user: Midturn, id: string) =>
      user.waitForTurn(id, (await user.startTurn(id, { text: 'go' })).id);
    expect((await as('', 'POST', '/me/agent-token')).status).toBe(401);
    expect((await as('', 'DELETE', '/me')).status).toBe(401);
    const [one, two] = [await signIn('one'), await signIn('two')];

    const { id } = await one.createSession({ title: 'Orders' });
    await one.putFile(id, 'orders.csv', 'A7\n');
    harness.model.script({ tools: [bash('cat orders.csv; echo "$SHOP_KEY"; printenv SHOP_KEY | tail -c 4')] });
    expect(await run(one, id)).toMatchObject({ reason: 'answered', sender_id: 'one' });
    expect(firstResultOf(harness.model.last)).toBe('A7\n[value of $SHOP_KEY]\none\n');
    harness.assertNotWritten(key);

    expect((await two.listSessions()).data).toEqual([]);
    await expect(two.listFiles(id)).rejects.toMatchObject({ code: 'not_found' });
    await one.deleteSession(id);
    harness.model.script({ text: '{"supplier":"Acme","cents":1250}', usage: { input_tokens: 50_000 } });
    const invoice = () => as('one', 'POST', '/me/invoices', 'Acme, 12.50');
    expect(await (await invoice()).json()).toEqual({ supplier: 'Acme', cents: 1250 });
    expect((await invoice()).status).toBe(409);
    expect((await (await as('one', 'GET', '/me/usage')).json()).usage.input_tokens).toBeGreaterThanOrEqual(50_000);
    await as('one', 'DELETE', '/me');
    await expect(one.listSessions()).rejects.toMatchObject({ code: 'unauthorized' });
    expect((await run(two, (await two.createSession()).id)).reason).toBe('answered');
  },
);
