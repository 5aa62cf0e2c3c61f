import type { SettingsRow, TurnRow } from '../db/schema.ts';
import type { Origin } from '../tools/tool.ts';

/** What every hook about a turn, and every tool, is told. */
export const originOf = ({ id, owner, metadata }: SettingsRow, turn: Pick<TurnRow, 'id' | 'sender_id'>): Origin => ({
  session_id: id,
  turn_id: turn.id,
  owner,
  metadata,
  sender_id: turn.sender_id,
});
