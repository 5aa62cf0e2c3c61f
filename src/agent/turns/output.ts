// A turn with an `output_schema` has been answered only once its last reply is a value that fits.
import { tenantOf } from '../../ids.ts';
import type { OutputSchema } from '../../protocol/turns.ts';
import { shortened } from '../../providers/faults.ts';
import { beginActivity, updateTurn } from '../outputs.ts';
import { hasPending, lastPlacedSteer } from '../selectors.ts';
import type { SessionState, TurnState } from '../state.ts';
import { endTurn } from './end.ts';

const MAX_RETRIES = 2;
const MAX_FAULT_LENGTH = 2000;

export function checkOutput(session: SessionState, turn: TurnState, schema: OutputSchema): void {
  const tenant = tenantOf(session.settings.owner, session.settings.id);
  beginActivity(
    session,
    turn,
    { type: 'checking' },
    { type: 'check_output', tenant, schema, reply: turn.row.output ?? '' },
  );
}

export function takeOutputCheck(session: SessionState, turn: TurnState, found: string | undefined): void {
  const { reply, misfits } = turn.row;
  turn.activity = undefined;
  if (found === undefined) turn.fittingReply = reply;
  // A steer that came during the check asks for another reply anyway.
  if (found === undefined || hasPending(turn)) return;
  const fault = shortened(found, MAX_FAULT_LENGTH);
  // After a restart, a reply may be checked a second time.
  const earlier = (misfits ?? []).filter(({ told_at }) => told_at !== reply);
  if (earlier.length === MAX_RETRIES) {
    const error = { code: 'invalid_output', message: `The last reply does not fit the output_schema: ${fault}.` };
    return endTurn(session, turn, { status: 'failed', reason: 'invalid_output', error });
  }
  const misfit = { fault, told_at: reply ?? 0, after_steer: lastPlacedSteer(session) };
  updateTurn(session, turn, { misfits: [...earlier, misfit], progress: 'working' });
}
