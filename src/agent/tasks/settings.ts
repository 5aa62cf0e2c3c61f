import type { SettingsRow } from '../../db/schema.ts';
import { rootOf } from '../selectors.ts';
import type { SessionState } from '../state.ts';

type Own = Pick<SettingsRow, 'id' | 'created_at' | 'marker_key' | 'title' | 'parent' | 'provider' | 'model' | 'effort'>;

/** A child has every setting of its root's, so that delegating gets round no policy. Its model is that of the root's turn. */
export function childSettings(
  root: SettingsRow,
  { id, created_at, marker_key, title, parent, provider, model, effort }: Own,
): SettingsRow {
  const tools = root.tools.filter((name) => name !== 'task');
  const onlyRoots = { forked_from: null, questions: false, retention_days: null };
  return { ...root, ...onlyRoots, id, created_at, marker_key, title, parent, provider, model, effort, tools };
}

/** Changes the settings of a session's root, and with them those of every child at work. */
export function changeSettings(session: SessionState, fields: Partial<SettingsRow>): void {
  const root = rootOf(session);
  root.settings = { ...root.settings, ...fields };
  for (const child of root.children) child.settings = childSettings(root.settings, child.settings);
}
