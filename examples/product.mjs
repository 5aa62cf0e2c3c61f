// The back end of a product with many users. Each gets a token for their own sessions and a quota, and their commands
// get a key that nobody sees.
//
//   node examples/product.mjs
//   curl -s -X POST -H 'X-User: user-1' http://127.0.0.1:3000/agent-token    # then open the link that it gives
import { randomBytes } from 'node:crypto';
import { fileURLToPath } from 'node:url';
import { serve } from '@hono/node-server';
import { Hono } from 'hono';
import { createServer, definePlugin } from 'midturn';
import { Midturn } from 'midturn/client';

const SETTINGS = { instructions: 'Be brief.', network: false, token_budget: 200_000 };

/** It counts as turns end, so deleting a session gives nothing back. Keep the counts in your own database. */
function quota(tokensEach) {
  const used = new Map();
  return definePlugin({
    name: 'quota',
    hooks: {
      pre_turn({ owner }) {
        if (used.get(owner) >= tokensEach) return { block: 'You have used all your tokens. Upgrade to go on.' };
      },
      on_event({ event }) {
        if (event.type !== 'turn.ended' || !event.owner) return;
        const tokens = Object.values(event.turn.usage).reduce((sum, count) => sum + count);
        used.set(event.owner, (used.get(event.owner) ?? 0) + tokens);
      },
    },
  });
}

/** Only a command gets the key, and Midturn masks it in every tool's output. */
const keys = (keyOf) =>
  definePlugin({
    name: 'keys',
    hooks: {
      pre_tool_call: ({ owner }) => (owner ? { env: { SHOP_KEY: keyOf(owner) } } : undefined),
    },
  });

/** `userOf` is your own sign-in: it gives the id of a request's user. The rest of the options are Midturn's. */
export async function createProduct({ userOf, keyOf, tokensEach, ...options }) {
  const agent = await createServer({ ...options, listen: false, plugins: [quota(tokensEach), keys(keyOf)] });
  const app = new Hono();
  const fetch = async (url, init) => app.request(url, init);
  const operator = new Midturn({ url: 'http://localhost/agent', token: agent.token, fetch });

  // The user's browser then talks to Midturn itself, with this token.
  app.post('/agent-token', async (c) => {
    const user = userOf(c.req);
    if (!user) return c.json({ error: 'Sign in first.' }, 401);
    const { token, expires_at } = await operator.createServerToken({
      owner: user,
      sender_id: user,
      scopes: ['sessions', 'turns', 'steer', 'files'],
      session: SETTINGS,
      ttl_seconds: 3600,
    });
    return c.json({ token, expires_at, link: new URL(`/agent/#token=${token}`, c.req.url) });
  });
  app.mount('/agent', agent.fetch);
  return { app, close: agent.close };
}

if (process.argv[1] === fileURLToPath(import.meta.url)) {
  const { app } = await createProduct({
    // Anyone can send this header, so it will do only for a trial on your own machine.
    userOf: (request) => request.header('x-user'),
    keyOf: () => `shop_key_${randomBytes(12).toString('hex')}`,
    tokensEach: 1_000_000,
    dataDir: './product-data',
    model: process.env.ANTHROPIC_API_KEY ? 'claude-opus-5-6' : 'demo',
  });
  serve({ fetch: app.fetch, hostname: '127.0.0.1', port: 3000 }, ({ port }) => console.log(`http://127.0.0.1:${port}`));
}
