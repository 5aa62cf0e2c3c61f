import { APIError } from 'openai';
import * as z from 'zod';
import { isBlank, textBlock } from '../../../protocol/text.ts';
import { FaultError, shortened } from '../../faults.ts';
import { type ModelEvent, transient } from '../../provider.ts';
import { joinFragments } from '../../reply/call-input.ts';
import { bytesOf, type Translator } from '../../reply/limits.ts';
import { type Fields, signedEvent } from '../../reply/signed.ts';
import { ApiUsage, countsOf } from '../usage.ts';

const text = z.string().nullish();
const parts = z.array(z.looseObject({ text, refusal: text })).nullish();

const Item = z.object({
  type: z.string(),
  id: text,
  phase: text,
  call_id: text,
  name: text,
  arguments: text,
  content: parts,
  summary: parts,
  encrypted_content: text,
});
type Item = z.infer<typeof Item>;

const Response = z.object({
  status: text,
  output: z.array(Item).nullish(),
  usage: ApiUsage,
  error: z.looseObject({}).nullish().catch(null),
  incomplete_details: z.object({ reason: text }).nullish(),
});
type Response = z.infer<typeof Response>;

/** What is read of an event. The SDK's type says what OpenAI sends, and other servers leave out any field. */
const Event = z.object({
  type: z.string(),
  output_index: z.number().nullish(),
  item_id: text,
  delta: text.catch(null),
  item: Item.nullish(),
  response: Response.nullish(),
});
type Event = z.infer<typeof Event>;

/** The type of item that each kind of delta belongs to. */
const DELTAS = new Map([
  ['response.output_text.delta', 'message'],
  ['response.reasoning_summary_text.delta', 'reasoning'],
  ['response.reasoning_text.delta', 'reasoning'],
  ['response.function_call_arguments.delta', 'function_call'],
]);

const ENDS = ['response.completed', 'response.incomplete'];

/** An output item, whose index in the reply is that of its block. */
interface Output {
  readonly index: number;
  item: Item;
  /** The fragments of a call's input. */
  readonly fragments: string[];
  /** Whether a block has been opened for its text or its reasoning, and whether that is more than blank. */
  isOpen: boolean;
  hasWords: boolean;
  isDone: boolean;
  /** What is held of it, and is in no event yet. */
  heldBytes: number;
}

export class ResponseTranslator implements Translator<unknown> {
  readonly #realName: (shown: string) => string;
  readonly #outputs: Output[] = [];
  /** By type, together with an id, a call's id or an output index. A type alone gives the latest. */
  readonly #known = new Map<string, Output>();
  #hasBegun = false;
  #hasEnded = false;
  readonly held = { bytes: 0, blocks: 0 };
  /** A model may reason before any item, and shows nothing of it unless it is asked for summaries. */
  mayBeSilent = true;

  constructor(realName: (shown: string) => string) {
    this.#realName = realName;
  }

  translate(raw: unknown): ModelEvent[] {
    if (this.#hasEnded) return [];
    const { data: event } = Event.safeParse(raw);
    if (!event)
      throw new FaultError(transient('invalid_stream', 'The model sent an event that is not of the Responses API.'));
    const { type, response } = event;
    if (type === 'error') throw new APIError(undefined, raw as object, undefined, undefined);
    if (type === 'response.failed' || response?.error?.message || response?.error?.code)
      throw new APIError(undefined, response?.error ?? { message: 'The response failed.' }, undefined, undefined);
    const events = [...this.#take(event)];
    // A request can still be refused after `response.created`, so the model has begun only once there is output.
    if (this.#hasBegun || (events.length === 0 && this.#outputs.length === 0)) return events;
    this.#hasBegun = true;
    return [{ type: 'begin', usage: {} }, ...events];
  }

  *#take({ type, item, item_id, output_index, delta, response }: Event): Generator<ModelEvent> {
    const kind = DELTAS.get(type);
    if (kind && delta) {
      const named = { type: kind, id: item_id };
      yield* this.#add(this.#find(named, output_index, true) ?? this.#create(named, output_index), delta);
    } else if (type === 'response.reasoning_summary_part.added') {
      const output = this.#find({ type: 'reasoning', id: item_id }, output_index, true);
      if (output?.hasWords) yield* this.#add(output, '\n\n');
    } else if (item && type === 'response.output_item.added') {
      this.mayBeSilent = item.type === 'reasoning';
      const output = this.#find(item, null, false) ?? this.#create(item, output_index);
      if (item.type === 'function_call') yield this.#callStart(output);
    } else if (item && type === 'response.output_item.done') {
      this.mayBeSilent = true;
      yield* this.#complete(this.#find(item, output_index, true) ?? this.#create(item, output_index), item);
    } else if (response && ENDS.includes(type)) yield* this.#finish(response, type === 'response.incomplete');
  }

  /** Some gateways give an item a new id in each event, and some give no index. If it `guesses`, the open one serves. */
  #find({ type, id, call_id }: Item, index: number | null | undefined, guesses: boolean): Output | undefined {
    const named =
      (call_id && this.#known.get(`${type} call ${call_id}`)) || (id && this.#known.get(`${type} id ${id}`));
    // Two calls may share their ids. One that is only sent again is dropped where the reply is read.
    const isOtherCall = ({ item, isDone }: Output) => !!call_id && (isDone || call_id !== (item.call_id || call_id));
    if (named && !isOtherCall(named)) return named;
    const open = guesses ? (this.#known.get(`${type} at ${index}`) ?? this.#known.get(type)) : undefined;
    return open && !open.isDone && !isOtherCall(open) ? open : undefined;
  }

  #create(item: Item, at: number | null | undefined): Output {
    const output = {
      index: this.#outputs.length,
      item,
      fragments: [],
      isOpen: false,
      hasWords: false,
      isDone: false,
      heldBytes: 0,
    };
    this.held.blocks = this.#outputs.push(output);
    const keys = [
      '',
      item.id && ` id ${item.id}`,
      item.call_id && ` call ${item.call_id}`,
      typeof at === 'number' && ` at ${at}`,
    ];
    for (const key of keys) if (typeof key === 'string') this.#known.set(item.type + key, output);
    this.#hold(output, bytesOf(item));
    return output;
  }

  #hold(output: Output, bytes: number): void {
    this.held.bytes += Math.max(0, bytes - output.heldBytes);
    output.heldBytes = Math.max(bytes, output.heldBytes);
  }

  *#add(output: Output, text: string): Generator<ModelEvent> {
    const { index, item } = output;
    if (item.type === 'function_call') {
      output.fragments.push(text);
      return this.#hold(output, output.heldBytes + bytesOf(text));
    }
    // The thinking block is only for viewers. The item goes back to the server as what it signed.
    const block =
      item.type === 'message' ? textBlock('') : ({ type: 'thinking', thinking: '', signature: 'summary' } as const);
    if (!output.isOpen) yield { type: 'block_start', index, block };
    output.isOpen = true;
    output.hasWords ||= !isBlank(text);
    yield { type: 'delta', index, text };
  }

  /** Takes the whole of an item, which may not have been streamed. */
  *#complete(output: Output, item: Item): Generator<ModelEvent> {
    const isMessage = item.type === 'message';
    const whole = (item.summary?.length ? item.summary : item.content)
      ?.map((part) => part.text ?? '')
      .join(isMessage ? '' : '\n\n');
    if (whole && !output.isOpen && (isMessage || item.type === 'reasoning')) yield* this.#add(output, whole);
    if (isMessage) yield { type: 'block_end', index: output.index };
    output.item = isMessage ? { ...item, content: item.content?.filter(({ refusal }) => refusal) } : item;
    output.isDone = true;
    this.#hold(output, bytesOf(output.item));
  }

  #callStart({ index, item }: Output): ModelEvent {
    const [id, name] = [item.call_id ?? item.id ?? '', this.#realName(item.name ?? '')];
    return { type: 'block_start', index, block: { type: 'tool_use', id, name, input: {} } };
  }

  *#finish({ output: all, usage, status, incomplete_details }: Response, isIncomplete: boolean): Generator<ModelEvent> {
    const streamed = new Set(this.#outputs.map(({ item }) => item.type));
    for (const [at, item] of (all ?? []).entries()) {
      const output = this.#find(item, at, true) ?? (streamed.has(item.type) ? undefined : this.#create(item, at));
      if (output && !output.isDone) yield* this.#complete(output, item);
      // Azure may give the encrypted reasoning only here.
      else if (output) output.item.encrypted_content ||= item.encrypted_content;
    }
    const calls = this.#outputs.filter(({ item }) => item.type === 'function_call');
    for (const output of calls) {
      yield this.#callStart(output);
      yield {
        type: 'delta',
        index: output.index,
        text: (output.isDone && output.item.arguments) || joinFragments(output.fragments),
      };
    }
    yield* signaturesOf(this.#outputs);
    const refusal = this.#outputs.flatMap(({ item }) => item.content?.map((part) => part.refusal ?? '') ?? []).join('');
    const details = refusal ? { category: null, explanation: shortened(refusal, 2000) } : null;
    const unfinished = isIncomplete || status === 'incomplete' ? incomplete_details?.reason || 'max_tokens' : undefined;
    const failed = status === 'failed' || status === 'cancelled' ? status : undefined;
    const reason = details ? 'refusal' : (unfinished ?? failed ?? (calls.length > 0 ? 'tool_use' : 'end_turn'));
    this.held.bytes = this.held.blocks = 0;
    this.#hasEnded = true;
    yield { type: 'stop', reason, details, usage: usage ? countsOf(usage) : undefined };
    yield { type: 'end' };
  }
}

/** Gives each message and call the reasoning that led to it. Nothing is stored at the server, so a bare id is of no use. */
function* signaturesOf(outputs: Output[]): Generator<ModelEvent> {
  const canGoBack = ({ item }: Output) =>
    item.type !== 'reasoning' || !!item.encrypted_content || !!item.content?.length;
  const isWhole = outputs.every(canGoBack);
  const keepsId = isWhole && outputs.some(({ item }) => item.type === 'reasoning');
  let reasoning: Fields[] = [];
  for (const { index, item, hasWords } of outputs) {
    const { type, id, phase, summary, content, encrypted_content } = item;
    if (type === 'reasoning' && isWhole)
      reasoning.push(withoutNulls({ type, id, summary: summary ?? [], content, encrypted_content }));
    if (type !== 'function_call' && !(type === 'message' && hasWords)) continue;
    if (keepsId || phase)
      yield signedEvent(index, { reasoning, item: withoutNulls({ id: keepsId ? id : null, phase }) });
    reasoning = [];
  }
}

const withoutNulls = (fields: Fields): Fields =>
  Object.fromEntries(Object.entries(fields).filter(([, value]) => value !== null && value !== undefined));
