// What a refusal says of a model, in any API.
import type { Effort } from '../protocol/sessions.ts';
import { rankOf } from './fit.ts';
import type { ModelFacts } from './models.ts';
import { type Fault, type ModelRequest, windowOf } from './provider.ts';
import { mentionsOutput, outputLimitIn, refusesCallId, windowIn } from './wording.ts';

/** With `maxTokens`, the same content may pass in a body that asks for no more output. */
interface Lesson {
  facts: Partial<ModelFacts>;
  maxTokens?: number | undefined;
}

/** `asked` is the output that the refused body asked for. Each new body asks for less, so the tries come to an end. */
export function lessonOf(model: ModelFacts, asked: number, { kind, error: { message } }: Fault): Lesson {
  if (!model.checksCallIds && refusesCallId(message)) return { facts: { checksCallIds: true }, maxTokens: asked };
  if (kind === 'text_only') return { facts: { images: false } };
  if (kind === 'overflow') {
    const facts = { learnedWindow: windowIn(message) ?? model.learnedWindow };
    const mayFit = mentionsOutput(message) && asked > Math.min(windowOf({ ...model, ...facts }) >> 4, 4096);
    return mayFit ? { facts: { ...facts, sharesWindow: true }, maxTokens: asked >> 1 } : { facts };
  }
  const output = mentionsOutput(message) ? outputLimitIn(message, asked) : undefined;
  return output ? { facts: { output }, maxTokens: output } : { facts: {} };
}

/** The levels that are left after an effort was refused: the lower ones if the error names it, or else none. */
export function effortsAfter({ efforts }: ModelFacts, refused: Effort, message: string): Effort[] {
  const namesLevel = new RegExp(`\\b${refused}\\b`).test(message);
  return efforts.filter((level) => namesLevel && rankOf(level) < rankOf(refused));
}

/** Whether an error repeats some of what a session wrote. */
export function quotes(message: string, { system, messages, tools }: ModelRequest): boolean {
  const sent = JSON.stringify([system, messages, tools]);
  return (message.slice(0, 800).match(/.{16}/gs) ?? []).some((part) => sent.includes(part));
}
