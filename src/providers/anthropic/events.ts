import type Anthropic from '@anthropic-ai/sdk';
import type { Block } from '../../protocol/content.ts';
import { textBlock } from '../../protocol/text.ts';
import type { StopDetails } from '../../protocol/turns.ts';
import { shortened } from '../faults.ts';
import type { ModelEvent } from '../provider.ts';
import type { Translator } from '../reply/limits.ts';
import { SignedFields, signedEvent } from '../reply/signed.ts';

export class EventTranslator implements Translator<Anthropic.RawMessageStreamEvent> {
  mayBeSilent = false;
  /** Gateways may give two blocks one index, so each gets its own. */
  readonly #indexes = new Map<number, number>();
  #blocks = 0;

  translate(raw: Anthropic.RawMessageStreamEvent): ModelEvent[] {
    const event = eventOf(raw);
    // Thinking may show nothing until its signature, and a call's input may be held back until it is whole.
    if (event?.type === 'block_start') this.mayBeSilent = event.block?.type !== 'text';
    else if (event?.type === 'block_end') this.mayBeSilent = false;
    if (!event || !('index' in event)) return event ? [event] : [];
    const given = Number(event.index);
    if (event.type === 'block_start') this.#indexes.set(given, this.#blocks++);
    event.index = this.#indexes.get(given) ?? this.#blocks;
    return [event, ...signatureOfCall(raw, event.index)];
  }
}

function signatureOfCall(raw: Anthropic.RawMessageStreamEvent, index: number): ModelEvent[] {
  if (raw.type !== 'content_block_start' || raw.content_block.type !== 'tool_use') return [];
  const fields = new SignedFields();
  fields.add(raw.content_block);
  return fields.all ? [signedEvent(index, { call: fields.all })] : [];
}

/** The neutral form of a raw event, if it has one. */
function eventOf(raw: Anthropic.RawMessageStreamEvent): ModelEvent | undefined {
  switch (raw.type) {
    case 'message_start':
      return { type: 'begin', usage: raw.message.usage };
    case 'content_block_start':
      return { type: 'block_start', index: raw.index, block: blockOf(raw.content_block) };
    case 'content_block_delta':
      return deltaOf(raw);
    case 'content_block_stop':
      return { type: 'block_end', index: raw.index };
    case 'message_delta':
      return { type: 'stop', reason: raw.delta.stop_reason, details: detailsOf(raw.delta), usage: raw.usage };
    case 'message_stop':
      return { type: 'end' };
  }
}

function detailsOf({ stop_details: details }: Anthropic.RawMessageDeltaEvent['delta']): StopDetails | null {
  if (details?.type !== 'refusal') return null;
  const limited = (text: unknown) => (typeof text === 'string' ? shortened(text, 2000) : null);
  return { category: limited(details.category), explanation: limited(details.explanation) };
}

function blockOf(raw: Anthropic.RawContentBlockStartEvent['content_block']): Block | null {
  if (raw.type === 'text') return textBlock(raw.text ?? '');
  if (raw.type === 'thinking') return { type: raw.type, thinking: raw.thinking ?? '', signature: raw.signature ?? '' };
  if (raw.type === 'redacted_thinking') return { type: raw.type, data: String(raw.data) };
  if (raw.type !== 'tool_use') return null;
  const input = (raw.input ?? {}) as Record<string, unknown>;
  return { type: raw.type, id: String(raw.id ?? ''), name: String(raw.name ?? ''), input };
}

function deltaOf({ index, delta }: Anthropic.RawContentBlockDeltaEvent): ModelEvent | undefined {
  if (delta.type === 'text_delta') return { type: 'delta', index, text: delta.text };
  if (delta.type === 'thinking_delta') return { type: 'delta', index, text: delta.thinking };
  if (delta.type === 'input_json_delta') return { type: 'delta', index, text: delta.partial_json };
  return delta.type === 'signature_delta' ? { type: 'signature', index, text: delta.signature } : undefined;
}
