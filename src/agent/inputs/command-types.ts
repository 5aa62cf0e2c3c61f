import type { RewindRequest } from '../../checkpoints/messages.ts';
import type { IdempotencyRow } from '../../db/schema.ts';
import type { Failure } from '../../plugins/hooks.ts';
import type { Input, InputBlock } from '../../protocol/content.ts';
import type { UpdateSession } from '../../protocol/sessions.ts';
import type { EditSteer, SendSteer, Steer } from '../../protocol/steers.ts';
import type { Approval } from '../../protocol/tools.ts';
import type { SpanRef } from '../../protocol/trace-context.ts';
import type { Interrupt, StartTurn, Turn, TurnTarget } from '../../protocol/turns.ts';
import type { ModelLimits } from '../../providers/provider.ts';

type Fields<Body> = Omit<Body, keyof Input | 'sender_id'> & { sender_id: string | null };

/** The span that sent a command which may make a turn. */
type Traced = { caller?: SpanRef | undefined };

/** All that a caller can ask of a session. `Words` is text or content as it was sent, or blocks once it is admitted. */
export type Command<Words = Input> =
  | ({ type: 'update' } & UpdateSession)
  | ({ type: 'inject' } & Words)
  /** `replaces_stalled` is for a caller that cannot resume: it ends a turn that a restart has paused. */
  | ({ type: 'start_turn'; replaces_stalled?: boolean } & Fields<StartTurn> & Words & Traced)
  | ({ type: 'compact' } & Traced)
  | { type: 'cancel_turn'; turn_id: string }
  | ({ type: 'interrupt' } & Interrupt)
  | ({ type: 'pause' | 'resume' } & TurnTarget)
  | ({ type: 'steer' } & Fields<SendSteer> & Words & Traced)
  | ({ type: 'edit_steer'; steer_id: string } & Pick<EditSteer, 'max_wait_ms'> & Words)
  | { type: 'retract_steer'; steer_id: string }
  /** Admission looks up `steer`, since it may be of any earlier turn. */
  | { type: 'forget_steer'; steer_id: string; steer?: Steer }
  | { type: 'rewind'; request: RewindRequest }
  | { type: 'kill_job'; job_id: string }
  | ({ type: 'approve'; call_id: string } & Fields<Approval>)
  /** Admission takes the words through the plugins, and notes the `failure` of one. */
  | ({ type: 'post_result'; call_id: string; is_error?: boolean | undefined; failure?: Failure } & Words);

/** A steer's words come with the `limits` of the model that is to read them. */
export type Admitted<Type = Command['type']> = Command<{ content: InputBlock[]; limits?: ModelLimits }> & {
  type: Type;
};

/** An idempotency key, to be stored in the same commit as the change that it stands for. */
export interface RequestKey extends Omit<IdempotencyRow, 'resource_id'> {
  /** A node has just made the key, so it need not be looked up. */
  isNew?: boolean;
}

/** The id of what a request made or changed, and whether an earlier one with its key did so. */
export interface Changed {
  id: string;
  replayed: boolean;
  /** A new steer's receipt, if memory has it at hand, which saves a second RPC to another node. */
  steer?: Steer | undefined;
  /** Likewise a turn that has been queued, whose prompt may be too large to read back quickly. */
  turn?: Turn | undefined;
}
