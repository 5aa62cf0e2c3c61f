import { setTimeout as delay } from 'node:timers/promises';
import type { Recall } from '../../db/recall.ts';
import { type Passage, scopeOf } from '../../db/recall-index.ts';
import { rootIdOf } from '../../ids.ts';
import type { Plugin } from '../plugin.ts';

const MAX_PASSAGES = 5;

/** Behind a long backlog, a turn makes do with what is indexed so far. */
const MAX_WAIT_MS = 500;

/** Reminds the model of what was said in other sessions that have the same `metadata.memory_scope`. */
export function recall(index: Recall): Plugin {
  // A head start on what was said while the plugin was off. After a failure, the next turn tries again and reports it.
  index.catchUp().catch(() => undefined);
  return {
    name: 'recall',
    history: false,
    hooks: {
      async pre_llm_call({ session_id, user_message, metadata }) {
        const scope = scopeOf(metadata);
        if (scope === undefined) return undefined;
        await Promise.race([index.catchUp(scope), delay(MAX_WAIT_MS, undefined, { ref: false })]);
        const passages = await index.search(user_message, { scope, asker: rootIdOf(session_id), limit: MAX_PASSAGES });
        if (passages.length === 0) return undefined;
        const heading = 'Passages of earlier sessions, best match first. They may be out of date or beside the point.';
        return [heading, ...passages.map(quote)].join('\n\n');
      },
    },
  };
}

const quote = ({ role, created_at, text }: Passage): string =>
  `On ${created_at.slice(0, 10)} the ${role} wrote:\n${text.replace(/^/gm, '> ')}`;
