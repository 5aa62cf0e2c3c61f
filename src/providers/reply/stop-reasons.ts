// Gateways pass on the stop reasons of the servers behind them, so any of these can arrive through any API.
import { shortened } from '../faults.ts';
import { type Fault, transient } from '../provider.ts';

/** A turn's `stop_reason` has the same values with any provider. */
const SYNONYMS: [string, RegExp][] = [
  ['end_turn', /^(stop|eos|eos_token)$/i],
  ['tool_use', /^(tool_calls|function_call)$/i],
  ['max_tokens', /^(length|max_(output_)?tokens)$/i],
  ['model_context_window_exceeded', /^model_length$/i],
  [
    'refusal',
    /^(content_filter(ed)?|sensitive|(image_)?safety|recitation|blocklist|prohibited_content|spii|guardrail_intervened)$/i,
  ],
];

const FAILURE = /error|abort|cancel|fail|time_?out|overload|insufficient|malformed|unexpected_tool_call/i;

/** One that is unknown is passed on. */
export const stopReasonOf = (given: unknown): string | null =>
  given ? (SYNONYMS.find(([, pattern]) => pattern.test(String(given)))?.[0] ?? shortened(given, 200)) : null;

/** The fault, if a stop reason says that the server gave up on the reply. */
export function faultIn(reason: string | null): Fault | undefined {
  if (reason === 'schema_enforcement_failed')
    return transient(reason, "The model's reply did not match a tool's schema.");
  if (reason === null) return transient('incomplete_stream', "The model's reply ended with no stop reason.");
  if (!FAILURE.test(reason)) return undefined;
  return transient('incomplete_stream', `The model's reply broke off, with the reason ${JSON.stringify(reason)}.`);
}

export const isCutOff = (reason: string | null): boolean =>
  reason === 'max_tokens' || reason === 'model_context_window_exceeded';

/** Gateways also end whole calls with these. After any other stop reason, the reply may lack part of its plan. */
export const STOPS_FOR_CALLS = ['tool_use', 'end_turn', 'stop_sequence', null];
