import type { Objection, PromptFacts } from '../../plugins/host.ts';
import type { Block } from '../../protocol/content.ts';
import { textOf } from '../../protocol/text.ts';
import { originOf } from '../origin.ts';
import type { TurnState } from '../turn/state.ts';
import { endTurn } from './end.ts';
import { appendMessage } from './history.ts';
import { anchorPersisted } from './persisted.ts';
import { beginActivity, choiceOf, emitFailure, type SessionState, updateTurn } from './state.ts';

// A turn's prompt enters the history once the turn is active and the plugins have let it through.

export const promptFacts = (session: SessionState, { row }: TurnState, prompt: Block[]): PromptFacts => ({
  ...originOf(session.settings, row),
  user_message: textOf(prompt, '\n'),
  model: choiceOf(session).model,
  platform: row.input?.platform ?? null,
});

export function checkTurn(session: SessionState, turn: TurnState): void {
  if (!session.server.plugins.has('pre_turn')) return takeTurnCheck(session, turn, {});
  const facts = promptFacts(session, turn, turn.row.input?.content ?? []);
  beginActivity(session, turn, { type: 'preparing' }, { type: 'check_turn', facts });
}

export function takeTurnCheck(session: SessionState, turn: TurnState, { blocked, failure }: Objection): void {
  const { id, input } = turn.row;
  turn.activity = undefined;
  emitFailure(session, id, failure);
  if (blocked !== undefined)
    return endTurn(session, turn, {
      status: 'failed',
      reason: 'blocked',
      error: { code: 'blocked', message: blocked },
    });
  const { position } = appendMessage(session, { role: 'user', content: input?.content ?? [], turn_id: id });
  if (input?.promoted) anchorPersisted(session, id, position);
  updateTurn(session, turn, { prompt: position, input: input && { ...input, content: [] } });
}
