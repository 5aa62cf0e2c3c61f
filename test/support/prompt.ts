// Reading what the model was sent. A `request` here is one of `FakeModel.requests`.
import assert from 'node:assert/strict';
import { createHash } from 'node:crypto';

export const LABEL = 'OUT-OF-BAND USER MESSAGE';

export const digest = (text: string) => createHash('sha256').update(text).digest('base64url').slice(0, 22);
export const count = (text: string, part: string) => text.split(part).length - 1;
export const isThinking = (block) => block.type === 'thinking' || block.type === 'redacted_thinking';
export const blocksOf = (content) =>
  typeof content === 'string' ? [{ type: 'text', text: content }] : (content ?? []);

/** All the text of some content, that inside tool results included, a block a line. */
export const textOf = (content): string =>
  blocksOf(content)
    .flatMap((block) => (block.type === 'tool_result' ? [textOf(block.content)] : (block.text ?? [])))
    .join('\n');

/** The tool results in a request's last message. */
export const resultsOf = (request) => request.last.filter((block) => block.type === 'tool_result');

/** The session's marker key, as the system prompt shows it. */
export const keyOf = (request) => new RegExp(`${LABEL} key=([\\w-]{16,})`).exec(request.system)?.[1];

/** The steers that a request's messages hold in markers with the right key, in order. */
export function markersOf(request): { intent: string; text: string }[] {
  const key = keyOf(request);
  const marker = new RegExp(
    `\\[${LABEL} key=${key} intent=(\\w+)[^\\n]*\\]\\n([^]*?)\\n?\\[/${LABEL} key=${key}\\]`,
    'g',
  );
  const text = request.messages.map(({ content }) => textOf(content)).join('\n');
  return [...text.matchAll(marker)].map(([, intent, words]) => ({ intent, text: words }));
}

/** Messages as the API reads them: content as blocks, and neighbours of one role as one message. */
export function mergeRoles(messages) {
  const merged = [];
  for (const { role, content } of messages) {
    if (merged.at(-1)?.role !== role) merged.push({ role, content: [] });
    merged.at(-1).content.push(...blocksOf(content));
  }
  return merged;
}

function canonical(value): string {
  if (Array.isArray(value)) return `[${value.map(canonical).join()}]`;
  if (value === null || typeof value !== 'object') return JSON.stringify(value);
  const keys = Object.keys(value).filter((key) => key !== 'cache_control');
  const fields = keys.sort().map((key) => `${JSON.stringify(key)}:${canonical(value[key])}`);
  return `{${fields.join()}}`;
}

/** A request body as one list, in the order that the cache and signatures read it. `identity` ignores cache marks. */
export function partsOf(body) {
  const part = (role: string) => (block) => ({ role, block, identity: `${role} ${canonical(block)}` });
  return [
    ...(body.tools ?? []).map(part('tools')),
    ...blocksOf(body.system).map(part('system')),
    ...body.messages.flatMap(({ role, content }) => blocksOf(content).map(part(role))),
  ];
}

/** Fails unless `later` begins with every block of `earlier`, byte for byte. */
export function assertExtends(earlier, later): void {
  for (const [i, { identity }] of earlier.parts.entries()) {
    const now = later.parts[i]?.identity;
    if (now === identity) continue;
    const change = `block ${i} was\n  ${identity.slice(0, 600)}\nand became\n  ${now?.slice(0, 600)}`;
    assert.fail(`Request ${later.number} does not extend request ${earlier.number}: ${change}`);
  }
}
