// The server with `listen: false`, mounted at /agent in a Hono app that has middleware of its own.
import { once } from 'node:events';
import type http from 'node:http';
import type { AddressInfo } from 'node:net';
import { serve } from '@hono/node-server';
import { Hono } from 'hono';
import { compress } from 'hono/compress';
import { cors } from 'hono/cors';
import { logger } from 'hono/logger';
import { onTestFinished } from 'vitest';
import { createServer } from '../../src/index.ts';
import { cleanEnvironment } from './app.ts';
import { prepare } from './harness.ts';

/** `app` is the usual one, whose requests go through the host: over its socket, or straight to `host.request`. */
export async function startMounted(via: 'a socket' | 'no socket', options = {}) {
  const app = await prepare();
  cleanEnvironment();
  const server = await createServer({
    ...{ dataDir: app.dataDir, token: app.token, logLevel: 'silent', shutdownGraceMs: 0, tools: [app.hold.tool] },
    anthropic: { apiKey: app.apiKey, baseURL: app.model.url },
    ...options,
    listen: false,
  });
  onTestFinished(() => server.close());

  const hostLog: string[] = [];
  const host = new Hono().use(
    logger((line) => hostLog.push(line)),
    cors(),
    async (c, next) => {
      await next();
      c.header('x-host', 'shop');
    },
  );
  // Only a real client decompresses.
  if (via === 'a socket') host.use(compress());
  host.mount('/agent', server.fetch);

  if (via === 'a socket') app.url = `${await listen(host)}/agent`;
  else Object.assign(app, { url: 'http://localhost/agent', send: async (url, init) => host.request(url, init) });
  return { app, server, host, hostLog };
}

async function listen({ fetch }: Hono): Promise<string> {
  // Test files share their globals.
  const listening = serve({ fetch, hostname: '127.0.0.1', port: 0, overrideGlobalObjects: false }) as http.Server;
  onTestFinished(() => listening.close().closeAllConnections());
  await once(listening, 'listening');
  return `http://127.0.0.1:${(listening.address() as AddressInfo).port}`;
}
