// The type of a turn's `output_json`, worked out from its `output_schema`.
import type { FromSchema, JSONSchema } from 'json-schema-to-ts';
import type { StartTurn, Turn } from '../protocol/turns.ts';
import type { MidturnEvent } from './events.ts';

export type TypedPrompt<Schema> = Omit<StartTurn, 'output_schema'> & { output_schema?: Schema | undefined };

export type OutputOf<Schema> = Schema extends JSONSchema ? FromSchema<Schema> : unknown;

/** A plain string will do. The id that `startTurn` gives carries the type on to `getTurn` and `waitForTurn`. */
export type TurnId<Output> = string & { readonly outputType?: Output };

export interface TurnOf<Output> extends Turn {
  id: TurnId<Output>;
  output_json: Output | null;
}

export type TurnEvent<Output> =
  | Exclude<MidturnEvent, { type: 'turn.ended' }>
  | (Extract<MidturnEvent, { type: 'turn.ended' }> & { turn: TurnOf<Output> });
