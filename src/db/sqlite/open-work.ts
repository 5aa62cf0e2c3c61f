import { sql } from 'drizzle-orm';
import { isChildId, rootIdOf } from '../../ids.ts';
import type { Database } from './open.ts';

/** The sessions in which a data folder's last server left work, by id. */
export interface LeftOpen {
  /** Sessions whose turn waits or is paused, and will look just the same once it has been recovered. */
  waiting: string[];
  others: string[];
}

export function findOpenWork(db: Database): LeftOpen {
  const all = db.all<{ id: string }>(sql`
    select session_id as id from turns where ended_at is null
    union select session_id from jobs where told_at is null and status = 'running'
    union select session_id from rewinds where request is not null
    except select session_id from removals`);
  // Children are recovered with their root.
  const parents = new Set(all.flatMap(({ id }) => (isChildId(id) ? rootIdOf(id) : [])));
  const waiting = db.all<{ id: string }>(sql`
    select s.id from session_counters c join sessions s on s.id = c.session_id
    where c.status in ('waiting', 'paused') and s.on_restart = 'resume'
      and not exists (select 1 from steers where session_id = s.id and turn_id = c.active_turn_id and not persist)
      and not exists (select 1 from jobs where session_id = s.id and told_at is null and deadline is null)
      and not exists (select 1 from rewinds where session_id = s.id and request is not null)
      and not exists (select 1 from turns where session_id = s.id and ended_at is null
        and (draft_id is not null or iif(json_valid(input), input ->> 'has_additions', 1)))`);
  const ids = new Set(waiting.flatMap(({ id }) => (isChildId(id) || parents.has(id) ? [] : id)));
  return { waiting: [...ids], others: [...new Set(all.map(({ id }) => rootIdOf(id)))].filter((id) => !ids.has(id)) };
}
