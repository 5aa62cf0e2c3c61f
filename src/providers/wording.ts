// Servers that speak the same API word their errors differently, and few give a code. Only this file reads the words.
import type { Rejection } from './provider.ts';

const anyOf = (...patterns: RegExp[]) => new RegExp(patterns.map(({ source }) => source).join('|'), 'i');

const OVERFLOW = anyOf(
  /(prompt|(?<!image )input|request|conversation)( is)? too (long|large)/,
  /exceed\w*\W(\w+\W+){0,4}context/,
  /context[ _]?(length|size|window|limit)[\W_]*(\w+ ){0,2}exceed/,
  /maximum (context|prompt|model) length|maximum allowed length\W+\d+ tokens|max_new_tokens. must be <=/,
  /(greater|longer|larger) than the (model's )?context/,
  /too many (input )?tokens(?!, please (wait|try))|input token count|max_model_len|reduce the length of/,
);

const TEXT_ONLY = anyOf(
  /(not|n't) support (image|vision|multimodal)(?!\/| (format|type|size))/,
  /(?<!animated |gif |webp )image(s| inputs?| content|_url)? (is|are) (not supported|only supported|unsupported)/,
  /not a (multimodal|vision)|support image input|unknown variant .image|at most 0 image/,
);

/** A word in double quotes is a key or a type in a quotation of the request, and says nothing of the cause. */
const IMAGE = /(?<!")\bimage(s|_url)?\b(?!\\*")|too much media/i;

const UNSTORED_ITEM = /items are not persisted/i;

const STALE_THINKING = anyOf(
  UNSTORED_ITEM,
  /bound to a different conversation/,
  /invalid_encrypted_content|encrypted.content.{0,200}could not be (verified|decrypted)/,
  /(corrupted|invalid) thought.signature|thought.signature is not valid/,
);

const THINKING = anyOf(
  /(?<!")\b(redacted_)?thinking\b(?!\\*")/,
  /reasoning_(content|details)|thinking_blocks|extra_content|thought[_ ]signature|reasoning. item|of type .reasoning/,
);

const REJECTIONS: [Rejection, RegExp][] = [
  ['stale_thinking', STALE_THINKING],
  ['text_only', TEXT_ONLY],
  ['overflow', OVERFLOW],
  ['bad_image', IMAGE],
  ['thinking', THINKING],
];

const SPEND_LIMIT = /spend[ _]limit|usage limits|credit balance|insufficient_quota|budget[ _](has been )?exceeded/i;

export const isSpendLimit = (words: string): boolean => SPEND_LIMIT.test(words);

/** Whether the code of an error inside a stream, where there is no status, puts the fault in the request. */
export const blamesRequest = (code: string): boolean =>
  /^(invalid|unsupported|image)_|_policy|^content_filter/.test(code);

export const refusesToolCount = (words: string): boolean => /.tools.: array too long/.test(words);

const TOOLS_WITH_REASONING =
  /tools with reasoning|(use|only supported in|only available (in|via)) \S*(v1\/responses|the responses api)/i;

/** Whether an error of Chat Completions says that the model cannot do this there. */
export const pointsToResponses = (words: string): boolean => TOOLS_WITH_REASONING.test(words);

const CALL_ID = /(tool[ _](call|use)(s\W+\d+\W+|[ _.])|\.call_)id\b.{0,80}(pattern|too long|length)/i;

export const refusesCallId = (words: string): boolean => CALL_ID.test(words);

const ROLE_ORDER = /role .user. after role .tool|roles must alternate/i;

/** Whether an error says that a user's message may not come where it did. */
export const refusesRoleOrder = (words: string): boolean => ROLE_ORDER.test(words);

export const refusesEffort = (words: string): boolean =>
  /reasoning[ _.](effort|value)|support thinking|think value/i.test(words);

export const namesImages = (words: string): boolean => IMAGE.test(words);

/** What an error says is wrong with the content of a request, if anything. */
export function rejectionOf(status: number, words: string): Rejection | undefined {
  if (status === 413) return namesImages(words) ? 'bad_image' : 'overflow';
  // No wait lets a request pass that is larger than a whole minute's tokens.
  if (status === 429) return /request too large/i.test(words) ? 'overflow' : undefined;
  if ([400, 415, 422].includes(status))
    return REJECTIONS.find(([, pattern]) => pattern.test(words))?.[0] ?? 'unexplained';
  // llama.cpp and some gateways report the rejections below with a status that says nothing.
  if (status !== 404 && status !== 500) return undefined;
  if (refusesRoleOrder(words)) return 'unexplained';
  if (UNSTORED_ITEM.test(words)) return 'stale_thinking';
  return TEXT_ONLY.test(words) ? 'text_only' : OVERFLOW.test(words) ? 'overflow' : undefined;
}

const WINDOW = anyOf(
  /\d+(?: tokens)? > (\d+)|max_new_tokens. must be <= (\d+)/,
  /(?:context (?:length|size|window)|(?:prompt|model|allowed) length)\W+(?:(?:is|of) (?:only )?)?(\d+)/,
  /(?:max_model_len|max input tokens|tokens allowed|configured limit of|n_ctx)\W+(?:max_total_tokens=)?(\d+)/,
  /tokens per min\w*\W+(?:\w?TPM\W+)?limit\W+(\d+)/,
);

/** The window that an overflow names. */
export function windowIn(words: string): number | undefined {
  const found = WINDOW.exec(words.replace(/(?<=\d),(?=\d{3}\b)/g, ''))?.slice(1);
  const window = Number(found?.find(Boolean));
  return window >= 512 ? window : undefined;
}

/** Whether an error may be about the `max_tokens` that was asked for. */
export const mentionsOutput = (words: string): boolean =>
  /max_(\w+_)?tokens|maximum tokens|(completion|output) tokens|maximum context length|tokens per min/i.test(words);

/** The output limit that an error names: its largest number below what was asked for. */
export function outputLimitIn(words: string, asked: number): number | undefined {
  const numbers = (words.match(/(?<![\w-])\d+(?![\w-])/g) ?? []).map(Number);
  return numbers.filter((number) => number >= 1000 && number < asked).sort((a, b) => b - a)[0];
}

const WAIT =
  /(?:(?:again|retry) (?:in|after) |retry_?(?:after|delay)(?:_seconds)?\W+)((?:[\d.]{1,20}[hm](?=\d)){0,2}[\d.]{1,20} ?[a-z]*)/i;

const UNIT_MS = new Map([
  ['ms', 1],
  ['mil', 1],
  ['m', 60_000],
  ['min', 60_000],
  ['h', 3_600_000],
  ['hou', 3_600_000],
]);

/** The wait that an error names, in milliseconds, as in "try again in 1m30.5s". A bare number is of seconds. */
export function waitIn(words: string): number | undefined {
  const parts = [...(WAIT.exec(words)?.[1] ?? '').toLowerCase().matchAll(/(\d+(?:\.\d+)?) ?([a-z]{0,3})/g)];
  const ms = parts.map(([, amount, unit = '']) => Number(amount) * (UNIT_MS.get(unit) ?? 1000));
  return ms.length > 0 ? Math.ceil(ms.reduce((sum, part) => sum + part)) : undefined;
}
