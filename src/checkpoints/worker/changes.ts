// A session's changes as a list, and as a patch.
import { setImmediate } from 'node:timers/promises';
import { applyPatch } from 'diff';
import type { ChangePage, FileChange } from '../../protocol/changes.ts';
import { Refusal } from '../../protocol/errors.ts';
import type { Scope } from '../messages.ts';
import { hasExpired, type NetChange, netChanges, whyUncovered, withUncoveredFolders } from './net-changes.ts';
import { hunksOf, isText, patchOf, type Version } from './patch.ts';
import { hashIn, isLink, modeIn, type State } from './state.ts';
import type { Store } from './store.ts';

const MAX_PATCH_BYTES = 32 * 2 ** 20;
const MAX_PAGE_BYTES = 2 * 2 ** 20;

async function changesIn(store: Store, session: string, scope: Scope, paths?: string[]): Promise<NetChange[]> {
  const work = netChanges(store, session, scope, paths);
  for (; ; await setImmediate()) {
    const next = work.next();
    if (next.done) return next.value.filter(({ runs }) => runs.length > 0);
  }
}

const isOfFile = (change: NetChange): boolean =>
  !whyUncovered(change) && change.runs.some(({ before, after }) => hashIn(before) ?? hashIn(after));

export async function listChanges(
  store: Store,
  session: string,
  scope: Scope,
  page: { after: string; limit: number },
): Promise<ChangePage> {
  const all = await changesIn(store, session, scope);
  const rest = all.filter((change) => change.path > page.after && isOfFile(change));
  const data: FileChange[] = [];
  for (let bytes = 0; data.length < page.limit && bytes < MAX_PAGE_BYTES; await setImmediate()) {
    const change = rest[data.length];
    if (!change) break;
    data.push(describe(store, change));
    bytes += change.path.length + 100;
  }
  const uncovered = all.flatMap(({ path, ...change }) => {
    const reason = whyUncovered(change);
    return reason ? { path, reason } : [];
  });
  if (hasExpired(store, session, scope)) uncovered.unshift({ path: '.', reason: 'not_recorded' });
  const next_cursor = data.length < rest.length ? Buffer.from(data.at(-1)?.path ?? '').toString('base64url') : null;
  return { data, next_cursor, not_covered: withUncoveredFolders(store, uncovered) };
}

function describe(store: Store, change: NetChange): FileChange {
  const [before, after] = versionsOf(store, change);
  const lines = hunksOf(before?.content, after?.content)?.flatMap((hunk) => hunk.lines);
  const count = (sign: string) => lines?.filter((line) => line.startsWith(sign)).length ?? null;
  return {
    path: change.path,
    change: !after ? 'deleted' : before && hashIn(change.before) ? 'modified' : 'added',
    additions: count('+'),
    deletions: count('-'),
    uncertain: change.isUncertain,
  };
}

export async function diff(store: Store, session: string, scope: Scope, path: string | undefined): Promise<Buffer> {
  const patches: Buffer[] = [];
  let bytes = 0;
  const changes = await changesIn(store, session, scope, path === undefined ? undefined : [path]);
  for (const change of changes.filter(isOfFile)) {
    const patch = Buffer.from(patchOf(change.path, ...versionsOf(store, change)));
    bytes += patch.length;
    if (bytes > MAX_PATCH_BYTES)
      throw new Refusal(
        'too_large',
        `The patch is over ${MAX_PATCH_BYTES} bytes. Ask for one turn, step or path at a time.`,
      );
    patches.push(patch);
    await setImmediate();
  }
  return Buffer.concat(patches);
}

function versionOf(store: Store, state: State): Version | undefined {
  if (!state || !hashIn(state)) return undefined;
  return {
    mode: isLink(state) ? '120000' : modeIn(state) & 0o100 ? '100755' : '100644',
    content: store.contentOf(state),
  };
}

/**
 * The file without the agent's changes, and with them. If someone else changed it between two steps, both have that
 * person's lines, so the difference is the agent's alone. An earlier change that the person overwrote is left out.
 */
function versionsOf(store: Store, { after, runs }: NetChange): [Version | undefined, Version | undefined] {
  const base = versionOf(store, runs.at(-1)?.before ?? null);
  for (const run of runs.slice(0, -1).toReversed()) {
    const [from, to] = [versionOf(store, run.after), versionOf(store, run.before)];
    if (!base || !from) break;
    const hunks = isText(base.content) ? hunksOf(from.content, to?.content, 0) : undefined;
    const patch = { oldFileName: '', newFileName: '', oldHeader: '', newHeader: '', hunks: hunks ?? [] };
    const reverted = !!hunks && applyPatch(base.content.toString(), patch, { autoConvertLineEndings: false });
    if (reverted !== false) base.content = Buffer.from(reverted);
    if (to && base.mode === from.mode) base.mode = to.mode;
  }
  return [base, versionOf(store, after)];
}
