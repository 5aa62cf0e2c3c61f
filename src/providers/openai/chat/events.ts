import * as z from 'zod';
import { textBlock } from '../../../protocol/text.ts';
import { FaultError, shortened } from '../../faults.ts';
import { type Counts, type ModelEvent, transient } from '../../provider.ts';
import { joinFragments } from '../../reply/call-input.ts';
import { bytesOf, type Translator } from '../../reply/limits.ts';
import { SignedFields, signedEvent } from '../../reply/signed.ts';
import { ApiUsage, countsOf } from '../usage.ts';
import { REASONING_FIELDS } from './messages.ts';

const text = z.string().nullish();

const CallFragment = z.looseObject({
  index: z.number().nullish(),
  id: text,
  function: z.object({ name: text, arguments: z.unknown().optional() }).nullish(),
});
type CallFragment = z.infer<typeof CallFragment>;

const Delta = z.looseObject({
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
  usage: ApiUsage,
});

/** The indexes of a reply's blocks. Its calls follow them. */
const [THINKING, TEXT] = [0, 1];

interface PartialCall {
  id: string;
  name: string;
  fragments: string[];
  /** Whether the input so far ends in `}`. */
  isClosed: boolean;
  signed: SignedFields;
  /** The call before it, if the two have one index. */
  previous?: PartialCall | undefined;
}

export class ChunkTranslator implements Translator<unknown> {
  readonly #realName: (shown: string) => string;
  readonly #signed = new SignedFields();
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

  constructor(realName: (shown: string) => string) {
    this.#realName = realName;
  }

  translate(raw: unknown): ModelEvent[] {
    const { data: chunk } = Chunk.safeParse(raw);
    if (!chunk) throw new FaultError(transient('invalid_stream', 'The model sent an event that is not a chunk.'));
    const { delta, finish_reason: finish } = chunk.choices?.[0] ?? {};
    const events: ModelEvent[] = this.#hasBegun ? [] : [{ type: 'begin', usage: {} }];
    this.#hasBegun = true;
    if (delta) events.push(...this.#take(delta));
    if (chunk.usage) this.#usage = countsOf(chunk.usage);
    if (finish) this.#reason = finish;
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
    this.held.bytes += bytesOf(delta.refusal) + this.#signed.add(delta);
    for (const fragment of delta.tool_calls ?? []) this.#addToCall(fragment);
  }

  #opens(index: number): boolean {
    return !this.#opened.has(index) && !!this.#opened.add(index);
  }

  /** Calls may have no index, or all the same one, and no id. So a name opens a call, unless it is plainly a repeat. */
  #addToCall(fragment: CallFragment): void {
    const { index, id, function: part } = fragment;
    const hasIndex = typeof index === 'number';
    let call = hasIndex ? this.#callsByIndex.get(index) : this.#calls.at(-1);
    const isRepeat = id && call?.id ? id === call.id : hasIndex;
    const input = part?.arguments ?? '';
    if (!call || (part?.name && call.name && (!isRepeat || beginsAnother(call, input)))) {
      call = { id: '', name: '', fragments: [], isClosed: false, signed: new SignedFields(), previous: call };
      this.held.blocks = this.#calls.push(call);
      if (hasIndex) this.#callsByIndex.set(index, call);
    }
    const json = typeof input === 'string' ? input : JSON.stringify(input);
    this.held.bytes +=
      bytesOf(json) + bytesOf(!call.id && id) + bytesOf(!call.name && part?.name) + call.signed.add(fragment);
    call.id ||= id ?? '';
    call.name ||= part?.name ?? '';
    if (json) call.fragments.push(json);
    if (json.trim()) call.isClosed = json.trimEnd().endsWith('}');
  }

  *#finish(reason: string): Generator<ModelEvent> {
    yield { type: 'block_end', index: TEXT };
    for (const { id, name, fragments, signed, previous } of this.#calls.splice(0)) {
      const json = joinFragments(fragments);
      const isSentAgain = !id && previous?.name === name && joinFragments(previous.fragments) === json;
      if ((!name && !json) || isSentAgain) continue;
      const index = this.#nextIndex++;
      yield { type: 'block_start', index, block: { type: 'tool_use', id, name: this.#realName(name), input: {} } };
      yield { type: 'delta', index, text: json.trim() };
      if (signed.all) yield signedEvent(index, { call: signed.all });
    }
    if (this.#signed.all) yield signedEvent(null, { message: this.#signed.all });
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
