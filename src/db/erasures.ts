import { setImmediate as nextTurnOfLoop } from 'node:timers/promises';
import type { Database } from './open.ts';

/**
 * Takes the last traces of deleted sessions out of the recall index, whether or not the plugin is on. FTS5 rewrites a
 * page for every word, which for a long session takes seconds, so other work goes on between one passage and the next.
 */
export async function finishErasures({ $client: sqlite }: Database): Promise<void> {
  const waiting = sqlite.prepare<[], { id: number; terms: string }>('select id, terms from recall_erasures limit 1');
  const eraseOne = sqlite.transaction(() => {
    const passage = waiting.get();
    sqlite.prepare("insert into recall_index (recall_index, rowid, terms) values ('delete', @id, @terms)").run(passage);
    sqlite.prepare('delete from recall_erasures where id = @id').run(passage);
  });
  while (sqlite.open && waiting.get()) {
    eraseOne.immediate();
    await nextTurnOfLoop();
  }
}
