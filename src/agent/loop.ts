import { messageOf } from '../protocol/text.ts';
import { type Ending, endTurn } from './ending.ts';
import { compact, needsCompaction } from './prompt/compact.ts';
import { prepare } from './prompt/prepare.ts';
import { step } from './step.ts';
import type { LiveTurn } from './turn.ts';

/** Runs a turn from its start to its end. Each pass does one thing and then looks again. */
export async function runTurn(turn: LiveTurn): Promise<void> {
  try {
    const prompt = await prepare(turn);
    while (!turn.ended) {
      // There is no await between seeing the slot empty and ending the turn, so no steer can fall between them.
      const ending = endingOf(turn);
      if (ending) endTurn(turn, ending);
      else if (turn.held) await turn.changed();
      else if (needsCompaction(turn, prompt)) await compact(turn, prompt);
      else {
        turn.slot.drain(prompt.window);
        await step(turn, prompt);
      }
    }
  } catch (error) {
    if (turn.ended) return;
    turn.session.runtime.log.error({ err: error, turn_id: turn.row.id }, 'a turn failed');
    // The draft may be what failed, and ending the turn must not meet the same fault.
    turn.draft?.discard('internal_error');
    const message = messageOf(error);
    endTurn(turn, { status: 'failed', reason: 'internal_error', error: { code: 'internal_error', message } });
  }
}

function endingOf({ progress, held, slot, row, session }: LiveTurn): Ending | undefined {
  if (progress === 'stopped') return { status: 'completed', reason: 'stopped' };
  if (progress === 'answered' && slot.isEmpty) return { status: 'completed', reason: 'answered' };
  // The steer that cut the reply was retracted, and the model cannot go on from its own half sentence.
  if (progress === 'cut' && slot.isEmpty && !held) return { status: 'interrupted', reason: 'user' };
  if (row.steps >= session.row.max_steps) return { status: 'completed', reason: 'max_steps' };
  return undefined;
}
