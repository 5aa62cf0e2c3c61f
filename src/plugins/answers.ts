// What each hook may return. Plugins are plain JavaScript, so their types are not taken on trust.
import type { InputBlock } from '../protocol/content.ts';
import { isBlank, isObject } from '../protocol/text.ts';
import { admitOutput, isBlockList } from '../tools/output.ts';

const MAX_REASON_LENGTH = 10_000;
/** Linux starts no program that has a variable of over 128 KiB. */
const MAX_ENV_BYTES = 100_000;

const FORMS = {
  context: 'a string or {context: string}',
  block: '{block: "why"}',
  ask: '{ask: "why"}',
  env: '{env: {NAME: "value"}}',
  content: '{content: a string, or text and image blocks}',
};

/** A hook returned what it may not. The message is logged, so it never quotes the answer. */
export class InvalidResult extends Error {}

export interface Decision {
  block?: string | undefined;
  ask?: string | undefined;
  env?: Record<string, string> | undefined;
}

/** The tag rules out the likes of an Error or a Map, which have no keys and would pass for "nothing". */
const isPlain = (value: unknown): value is Record<string, unknown> =>
  isObject(value) && Object.prototype.toString.call(value) === '[object Object]';

function fieldsOf(answer: unknown, ...keys: (keyof typeof FORMS)[]): Record<string, unknown> {
  const fields = answer ?? {};
  if (isPlain(fields) && Object.keys(fields).every((key) => keys.some((allowed) => allowed === key))) return fields;
  throw new InvalidResult(`Return ${keys.map((key) => FORMS[key]).join(', ')}, or nothing`);
}

export function contextOf(answer: unknown): string | undefined {
  const text = typeof answer === 'string' ? answer : (fieldsOf(answer, 'context').context ?? '');
  if (typeof text !== 'string') throw new InvalidResult(`Return ${FORMS.context}`);
  return isBlank(text) ? undefined : text.toWellFormed();
}

export function decisionOf(answer: unknown, ...allowed: (keyof Decision)[]): Decision {
  const { block, ask, env } = fieldsOf(answer, ...allowed);
  return { block: reasonIn('block', block), ask: reasonIn('ask', ask), env: variablesIn(env) };
}

function reasonIn(key: 'block' | 'ask', reason: unknown): string | undefined {
  if (reason === undefined || reason === null) return undefined;
  if (typeof reason !== 'string' || isBlank(reason)) throw new InvalidResult(`Give a reason in ${FORMS[key]}`);
  return reason.slice(0, MAX_REASON_LENGTH).toWellFormed();
}

function variablesIn(env: unknown): Decision['env'] {
  if (env === undefined || env === null) return undefined;
  const isVariable = ([name, value]: [string, unknown]) =>
    /^[A-Za-z_]\w*$/.test(name) && typeof value === 'string' && !value.includes('\0');
  if (!isPlain(env) || !Object.entries(env).every(isVariable))
    throw new InvalidResult('In {env}, give names of letters, digits and "_", and strings with no NUL');
  if (Buffer.byteLength(Object.entries(env).join()) > MAX_ENV_BYTES)
    throw new InvalidResult(`Give at most ${MAX_ENV_BYTES} bytes in {env}`);
  return { ...env } as Record<string, string>;
}

export async function contentOf(answer: unknown): Promise<InputBlock[] | undefined> {
  const { content } = fieldsOf(answer, 'content');
  if (content === undefined || content === null) return undefined;
  if (typeof content === 'string' || isBlockList(content)) return (await admitOutput(content)).content;
  throw new InvalidResult(`Return ${FORMS.content}`);
}
