import * as z from 'zod';
import { textBlock } from '../../../protocol/text.ts';
import { FaultError, shortened } from '../../faults.ts';
import { type Counts, type ModelEvent, transient } from '../../provider.ts';
import { bytesOf, type Translator } from '../../reply/limits.ts';
import { REASONING_FIELDS } from './messages.ts';

const text = z.string().nullish();
const count = z.int().nonnegative().nullish().catch(null);

const CallFragment = z.object({
  index: z.number().nullish(),
  id: text,
  function: z.object({ name: text, arguments: z.unknown().optional() }).nullish(),
});
type CallFragment = z.infer<typeof CallFragment>;

const Delta = z.object({
  content: z.union([z.string(), z.array(z.object({ text }))]).nullish(),
  reasoning_content: text,
  reasoning: text.catch(null),
  refusal: text,
  tool_calls: z.array(CallFragment).nullish(),
});
type Delta = z.infer<typeof Delta>;

/** What is read of a stream's chunk. The SDK's type says what OpenAI sends, and other servers leave out any field. */
const Chunk = z.object({
  choices: z.array(z.object({ delta: Delta.nullish(), finish_reason: text })).nullish(),
  usage: z
    .object({
      prompt_tokens: count,
      completion_tokens: count,
      prompt_tokens_details: z.object({ cached_tokens: count, cache_write_tokens: count }).nullish(),
    })
    .nullish()
    .catch(null),
});
type Chunk = z.infer<typeof Chunk>;

/** A turn's `stop_reason` has the same values with any provider. One that is not here is passed on. */
const STOP_REASONS = new Map([
  ['stop', 'end_turn'],
  ['eos', 'end_turn'],
  ['eos_token', 'end_turn'],
  ['tool_calls', 'tool_use'],
  ['function_call', 'tool_use'],
  ['length', 'max_tokens'],
  ['model_length', 'model_context_window_exceeded'],
  ['content_filter', 'refusal'],
]);

/** The indexes of a reply's blocks. Its calls follow them. */
const [THINKING, TEXT] = [0, 1];

interface PartialCall {
  id: string;
  name: string;
  json: string;
  /** Whether `json` ends in `}`. Looking at its end would copy all of it. */
  isClosed: boolean;
}

export class ChunkTranslator implements Translator<unknown> {
  #hasBegun = false;
  readonly #opened = new Set<number>();
  /** Calls are held until the reply ends, since their parts come in any order and nobody watches them. */
  readonly #calls: PartialCall[] = [];
  readonly #callsByIndex = new Map<number, PartialCall>();
  #nextIndex = TEXT + 1;
  #refusal = '';
  #reason: string | undefined;
  #usage: Counts;
  readonly held = { bytes: 0, blocks: 0 };
  /** Chat Completions does not say when a model reasons or reads a long prompt, so it may until text or calls begin. */
  mayBeSilent = true;

  translate(raw: unknown): ModelEvent[] {
    const { data: chunk } = Chunk.safeParse(raw);
    if (!chunk) throw new FaultError(transient('invalid_stream', 'The model sent an event that is not a chunk.'));
    const { delta, finish_reason: finish } = chunk.choices?.[0] ?? {};
    if (finish === 'error' || finish === 'abort')
      throw new FaultError(transient('incomplete_stream', `The model's reply broke off, with the reason "${finish}".`));
    const events: ModelEvent[] = this.#hasBegun ? [] : [{ type: 'begin', usage: {} }];
    this.#hasBegun = true;
    if (delta) events.push(...this.#take(delta));
    if (chunk.usage) this.#usage = countsOf(chunk.usage);
    if (finish) this.#reason = STOP_REASONS.get(finish) ?? shortened(finish, 200);
    // The usage usually has a chunk of its own, after the one with the reason.
    return this.#reason && (finish || chunk.usage) ? [...events, ...this.#finish(this.#reason)] : events;
  }

  *#take(delta: Delta): Generator<ModelEvent> {
    // Some servers send the same reasoning in both fields.
    const field = REASONING_FIELDS.find((name) => delta[name]);
    if (field && this.#opens(THINKING))
      yield { type: 'block_start', index: THINKING, block: { type: 'thinking', thinking: '', signature: field } };
    if (field) yield { type: 'delta', index: THINKING, text: delta[field] ?? '' };
    const text = Array.isArray(delta.content) ? delta.content.map((part) => part.text).join('') : delta.content;
    if (text && this.#opens(TEXT)) yield { type: 'block_start', index: TEXT, block: textBlock('') };
    if (text) yield { type: 'delta', index: TEXT, text };
    if (text || delta.tool_calls?.length) this.mayBeSilent = false;
    this.#refusal += delta.refusal ?? '';
    this.held.bytes += bytesOf(delta.refusal);
    for (const fragment of delta.tool_calls ?? []) this.#addToCall(fragment);
  }

  #opens(index: number): boolean {
    return !this.#opened.has(index) && !!this.#opened.add(index);
  }

  /** Calls may have no index, or all the same one, and no id. So a name opens a call, unless it is plainly a repeat. */
  #addToCall({ index, id, function: part }: CallFragment): void {
    const hasIndex = typeof index === 'number';
    let call = hasIndex ? this.#callsByIndex.get(index) : this.#calls.at(-1);
    const isRepeat = id && call?.id ? id === call.id : hasIndex;
    const input = part?.arguments ?? '';
    if (!call || (part?.name && call.name && (!isRepeat || beginsAnother(call, input)))) {
      call = { id: '', name: '', json: '', isClosed: false };
      this.held.blocks = this.#calls.push(call);
      if (hasIndex) this.#callsByIndex.set(index, call);
    }
    const json = typeof input === 'string' ? input : JSON.stringify(input);
    this.held.bytes += bytesOf(json) + bytesOf(!call.id && id) + bytesOf(!call.name && part?.name);
    call.id ||= id ?? '';
    call.name ||= part?.name ?? '';
    call.json += json;
    if (json.trim()) call.isClosed = json.trimEnd().endsWith('}');
  }

  *#finish(reason: string): Generator<ModelEvent> {
    yield { type: 'block_end', index: TEXT };
    for (const { id, name, json } of this.#calls.splice(0)) {
      if (!name && !json) continue;
      const index = this.#nextIndex++;
      yield { type: 'block_start', index, block: { type: 'tool_use', id, name, input: {} } };
      yield { type: 'delta', index, text: json.trim() };
    }
    this.#callsByIndex.clear();
    this.held.bytes = this.held.blocks = 0;
    const details = this.#refusal ? { category: null, explanation: shortened(this.#refusal, 2000) } : null;
    yield { type: 'stop', reason: details ? 'refusal' : reason, details, usage: this.#usage };
    yield { type: 'end' };
  }
}

/** In one call's JSON, a `}` is never followed by `{"` and a letter. */
const beginsAnother = ({ isClosed }: PartialCall, input: unknown): boolean =>
  isClosed && (typeof input !== 'string' || /^\s*\{\s*"\w/.test(input));

/** `prompt_tokens` includes what was read from the cache and written to it, which `input_tokens` does not. */
function countsOf({ prompt_tokens, completion_tokens, prompt_tokens_details: cache }: NonNullable<Chunk['usage']>) {
  const [read, written] = [cache?.cached_tokens ?? 0, cache?.cache_write_tokens ?? 0];
  return {
    input_tokens: (prompt_tokens ?? 0) - read - written,
    cache_read_input_tokens: read,
    cache_creation_input_tokens: written,
    output_tokens: completion_tokens ?? 0,
  };
}
