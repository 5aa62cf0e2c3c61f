// What the features are timed on. The files are real source code: that of an installed library.
import fs from 'node:fs';
import path from 'node:path';
import { fileURLToPath } from 'node:url';

const LIBRARY = fileURLToPath(new URL('../../node_modules/zod/src', import.meta.url));
export const SOURCES = fs
  .readdirSync(LIBRARY, { recursive: true })
  .filter((name) => name.endsWith('.ts'))
  .map((name) => fs.readFileSync(path.join(LIBRARY, name), 'utf8'));
export const LINES = SOURCES.join('\n').split('\n');

export const GO = { text: 'Go on' };

/** Has the model give these replies in order, and then words. It returns the requests, as they come. */
export function script(model, ...replies) {
  const requests = [];
  model.plan = (body) => ({ deltas: 5, callId: `toolu_${requests.push(body)}`, ...replies.shift() });
  return requests;
}

export function addFiles(workdir, count) {
  for (let i = 0; i < count; i++) fs.writeFileSync(`${workdir}/${i}.ts`, SOURCES[i % SOURCES.length]);
}
