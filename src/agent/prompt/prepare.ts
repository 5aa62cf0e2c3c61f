import type { SteerRow } from '../../db/schema.ts';
import { digest } from '../../ids.ts';
import type { ToolDefinition } from '../../protocol/tools.ts';
import type { ModelLimits } from '../model/models.ts';
import type { LiveTurn } from '../turn.ts';
import { gatherContext } from './context.ts';
import type { Window } from './history.ts';
import type { Additions, PlacedSteer } from './render.ts';
import { systemPrompt } from './system.ts';

/** All that a turn's requests are made from, apart from its own steers. It is dropped when the turn ends. */
export interface TurnPrompt {
  window: Window;
  additions: Omit<Additions, 'steers'>;
  tools: ToolDefinition[];
  limits: ModelLimits;
}

/** Starts a turn: stores its prompt at once, and then fetches its history and its context. */
export async function prepare(turn: LiveTurn): Promise<TurnPrompt> {
  const { session } = turn;
  const { row, history, runtime } = session;
  const { platform = null, sender_id = null } = turn.row.input ?? {};
  const system = session.unstored.turnAdditions.get(turn.row.id)?.system;
  const message = turn.start();

  const limits = await runtime.models.limits(row.model);
  const { window, standing } = await history.load();
  const tools = runtime.toolbox.definitionsFor(row);

  // Stored thinking is signed over all of this, and is refused if any of it has changed.
  const fingerprint = digest(JSON.stringify([row.model, systemPrompt(row), tools, row.forget_count])).slice(0, 12);
  if (!turn.ended && (system || fingerprint !== row.history.fingerprint)) {
    row.history.fingerprint = fingerprint;
    history.dropThinking();
  }

  const context = message ? await gatherContext(turn, window, message, { platform, sender_id }) : [];
  const additions = {
    system,
    context,
    prompt: turn.row.prompt,
    standing: standing.map(asPlaced),
    replies: new Map(),
    cachedAt: row.history.cached_at,
  };
  return { window, additions, tools, limits };
}

function asPlaced({ position, intent, content, via, anchor }: SteerRow): PlacedSteer {
  return { position, intent, persist: true, content: content ?? [], via: via ?? 'message', anchor };
}
