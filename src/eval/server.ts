import fs from 'node:fs';
import os from 'node:os';
import path from 'node:path';
import type { Settings } from '../config.ts';
import { createServer, type Server } from '../index.ts';

/** Room for some thinking, and a bound on how far one reply can overshoot the budget. */
const MAX_OUTPUT_TOKENS = 4096;

/** Lends a server on a throwaway data folder. Of the user's settings it gets only those that say how to call the model. */
export async function withServer<T>(settings: Settings, use: (server: Server) => Promise<T>): Promise<T> {
  const { provider, model, contextWindow, maxOutputTokens = MAX_OUTPUT_TOKENS, modelTimeoutMs, retryBaseMs } = settings;
  const allowed = { provider, model, contextWindow, maxOutputTokens, modelTimeoutMs, retryBaseMs };
  const dataDir = fs.mkdtempSync(path.join(os.tmpdir(), 'midturn-eval-'));
  try {
    const server = await createServer({ ...allowed, dataDir, port: 0, logLevel: 'silent', shutdownGraceMs: 0 });
    return await use(server).finally(() => server.close());
  } finally {
    fs.rmSync(dataDir, { recursive: true, force: true, maxRetries: 5 });
  }
}
