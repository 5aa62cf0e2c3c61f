// The back end of a product with many users. Each gets a token for their own sessions, within limits, and their commands
// get a key that nobody sees. The back end reads their usage, asks for typed answers, and erases those who leave.
//
//   node examples/product.mjs
//   curl -s -X POST -H 'X-User: user-1' http://127.0.0.1:3000/me/agent-token    # then open the link that it gives
import { randomBytes } from 'node:crypto';
import { fileURLToPath } from 'node:url';
import { serve } from '@hono/node-server';
import { Hono } from 'hono';
import { createServer, definePlugin } from 'midturn';
import { Midturn, MidturnError } from 'midturn/client';

const SETTINGS = { instructions: 'Be brief.', network: false, questions: true, retention_days: 30 };
const LIMITS = { ownerTokenBudget: 1_000_000, ownerMaxSessions: 100, ownerMaxRunningTurns: 2 };

const INVOICE = {
  type: 'object',
  properties: { supplier: { type: 'string' }, cents: { type: 'integer' } },
  required: ['supplier', 'cents'],
};

/** Only a command gets the key, and Midturn masks it in every tool's output. */
const keys = (keyOf) =>
  definePlugin({
    name: 'keys',
    hooks: {
      pre_tool_call: ({ owner }) => (owner ? { env: { SHOP_KEY: keyOf(owner) } } : undefined),
    },
  });

/**
 * `userOf` is your own sign-in: it gives the id of a request's user. The rest of the options are Midturn's, such as
 * `prices`, and `webhookUrl` with `webhookSecret` to hear when a turn ends or has a question.
 */
export async function createProduct({ userOf, keyOf, ...options }) {
  const agent = await createServer({ ...LIMITS, ...options, listen: false, plugins: [keys(keyOf)] });
  const app = new Hono();
  const fetch = async (url, init) => app.request(url, init);
  const operator = new Midturn({ url: 'http://localhost/agent', token: agent.token, fetch });

  app.use('/me/*', (c, next) => (userOf(c.req) ? next() : c.json({ error: 'Sign in first.' }, 401)));
  app.onError((error, c) => {
    if (!(error instanceof MidturnError)) throw error;
    return c.json({ error: error.message }, error.status || 502);
  });

  // The user's browser then talks to Midturn itself, with this token.
  app.post('/me/agent-token', async (c) => {
    const user = userOf(c.req);
    const { token, expires_at } = await operator.createServerToken({
      owner: user,
      sender_id: user,
      scopes: ['sessions', 'turns', 'steer', 'files'],
      session: SETTINGS,
      ttl_seconds: 3600,
    });
    return c.json({ token, expires_at, link: new URL(`/agent/#token=${token}`, c.req.url) });
  });

  // Nobody attends this session, so it has no questions.
  app.post('/me/invoices', async (c) => {
    const session = await operator.createSession({ owner: userOf(c.req), tools: [] });
    try {
      const { id } = await operator.startTurn(session.id, { text: await c.req.text(), output_schema: INVOICE });
      const { output_json, reason } = await operator.waitForTurn(session.id, id);
      return output_json ? c.json(output_json) : c.json({ error: `The invoice could not be read (${reason}).` }, 502);
    } finally {
      await operator.deleteSession(session.id);
    }
  });

  app.get('/me/usage', async (c) => c.json(await operator.getOwner(userOf(c.req))));
  app.delete('/me', (c) => operator.eraseOwner(userOf(c.req)).then(() => c.body(null, 204)));
  app.mount('/agent', agent.fetch);
  return { app, close: agent.close };
}

if (process.argv[1] === fileURLToPath(import.meta.url)) {
  const { app } = await createProduct({
    // Anyone can send this header, so it will do only for a trial on your own machine.
    userOf: (request) => request.header('x-user'),
    keyOf: () => `shop_key_${randomBytes(12).toString('hex')}`,
    dataDir: './product-data',
    model: process.env.ANTHROPIC_API_KEY ? 'claude-opus-5-6' : 'demo',
    prices: process.env.MIDTURN_PRICES,
    webhookUrl: process.env.MIDTURN_WEBHOOK_URL,
    webhookSecret: process.env.MIDTURN_WEBHOOK_SECRET,
  });
  serve({ fetch: app.fetch, hostname: '127.0.0.1', port: 3000 }, ({ port }) => console.log(`http://127.0.0.1:${port}`));
}
