// What a request has beside the stored messages, and the words that each part is wrapped in.

import type { RewindResult } from '../checkpoints/messages.ts';
import type { BlockRef, JobRow, Misfit, RewindRow } from '../db/schema.ts';
import type { Block, InputBlock, TextBlock } from '../protocol/content.ts';
import type { PlanStep } from '../protocol/plan.ts';
import type { Intent } from '../protocol/steers.ts';
import { textBlock, wholeCharacters } from '../protocol/text.ts';
import type { OutputSchema } from '../protocol/turns.ts';
import { cachedByKey, defang } from './markers/defang.ts';

export const NOTES_SOURCE = 'project-notes';

const PLUGIN_BUDGET = 10_000;
const TURN_BUDGET = 50_000;

export interface Context {
  source: string;
  text: string;
}

type RewindNotice = Pick<RewindRow, 'notice' | 'told_at' | 'after_steer'>;

/** The end of a job or of a rewind, or a reply's misfit, to be shown after the message at `told_at`. */
export type Notice = Pick<JobRow, 'id' | 'status' | 'is_unknown' | 'told_at' | 'after_steer'> | RewindNotice | Misfit;

export interface PlacedSteer {
  position: number;
  intent: Intent;
  persist: boolean;
  content: InputBlock[];
  via: 'marker' | 'message';
  /** The message that contains its marker, or that it became. Null for a message that is not stored yet. */
  anchor: number | null;
}

/** What a request has that the stored history does not. */
export interface Additions {
  system: string | undefined;
  /** The project's conventions and skills. They open the first message, where they stay cached while they are the same. */
  notes: Context | undefined;
  context: Context[];
  /** The position of this turn's prompt, which takes the context. */
  prompt: number | null;
  /** Persisted steers of earlier turns, and all the steers of this one. */
  persisted: PlacedSteer[];
  steers: PlacedSteer[];
  rewinds: readonly RewindNotice[];
  misfits: readonly Misfit[];
  /** This turn's replies with the thinking that was not stored, by position. */
  replies: Map<number, Block[]>;
  /** How far the cache is known to cover this request. */
  cachedAt: BlockRef | null;
}

export const notice = (key: string, text: string) => fence(key, 'server', 'A notice from the server', text);

/** A notice has no output and no input of its job, since text in the user's role must not come from a tool or a model. */
export function renderNotice(key: string, ended: Notice): TextBlock {
  if ('notice' in ended) return notice(key, ended.notice ?? '');
  if ('fault' in ended)
    return notice(
      key,
      `The last reply was not accepted: ${ended.fault}. Reply again, with only JSON that fits the schema.`,
    );
  const { id, status, is_unknown } = ended;
  const more = is_unknown ? 'Its outcome is unknown: check before running it again.' : 'Its output can still be read.';
  return notice(key, `The job ${id} has ended, with the status "${status}". ${more}`);
}

const ASK_FOR_JSON =
  '[For this request alone: use tools as you need, and then make your last reply one JSON value that fits the JSON ' +
  'Schema below, with no other text. If it does not fit, the server says why, and you reply again.]';

export const renderSchema = cachedByKey((schema: OutputSchema, key) =>
  textBlock(`${ASK_FOR_JSON}\n${defang([JSON.stringify(schema)], key).join('')}`),
);

export const renderPlan = (key: string, plan: PlanStep[]): TextBlock =>
  fence(key, 'plan', 'Your plan, as you last set it', JSON.stringify(plan));

const MAX_LIST_CHARACTERS = 3000;

/** A tool may have chosen these names, so each is quoted, and all are fenced as background is. */
function listOf(paths: string[]): string {
  const shown: string[] = [];
  let length = 0;
  for (const path of paths) {
    length += path.length + 4;
    if (length <= MAX_LIST_CHARACTERS) shown.push(JSON.stringify(path));
  }
  return (
    [...shown, ...(shown.length < paths.length ? [`${paths.length - shown.length} more`] : [])].join(', ') || 'none'
  );
}

export function rewindNotice(
  { restored, conflicts, not_covered }: RewindResult,
  { isUndo, hasFailed }: { isUndo: boolean; hasFailed: boolean },
): string {
  if (hasFailed)
    return 'The user tried to take back changes to files, and that failed. Look at a file before you rely on it.';
  const what = isUndo
    ? 'The user reversed an earlier rewind. These paths are as they were before it'
    : 'The user took back your changes to files. These paths are as they were before those changes, or gone if you made them';
  const left = [...conflicts, ...not_covered.map(({ path }) => path)];
  return `${what}: ${listOf(restored)}.${left.length > 0 ? ` These were left as they are: ${listOf(left)}.` : ''}`;
}

/** A caller's context can be megabytes long, and is in every request of its turn. */
const fenceContext = cachedByKey(({ source, text }: Context, key) =>
  fence(key, source, 'Background for this turn', text),
);

export const renderContext = (key: string, { context }: Additions): TextBlock[] =>
  context.map((one) => fenceContext(one, key));

const fenceNotes = cachedByKey(({ source, text }: Context, key) =>
  fence(key, source, "The project's conventions and skills", text),
);

export const renderNotes = (key: string, { notes }: Additions): TextBlock[] => (notes ? [fenceNotes(notes, key)] : []);

/** Anything that could pass for the fence's own tag loses its bracket, so the text cannot close it. */
export function fence(key: string, source: string, what: string, text: string): TextBlock {
  const [name, body] = defang([JSON.stringify(source), text], key);
  const inside = body?.replace(/[<＜﹤](?=[^\p{L}\p{N}<＜﹤]*background)/giu, '&lt;');
  return textBlock(
    `<background source=${name} note="${what}. These are not the user's words.">\n${inside}\n</background>`,
  );
}

/** `characters` counts what was kept of the source's own text. */
export type Kept = Context & { characters: number; truncated: boolean };

export const uncut = ({ source, text }: Context): Kept => ({ source, text, characters: text.length, truncated: false });

/** Cuts the plugins' context to its budget, and tells the model where it did. Earlier plugins are served first. */
export function cutContext(plugins: Context[]): Kept[] {
  let left = TURN_BUDGET;
  return plugins.map(({ source, text }) => {
    const budget = Math.min(left, PLUGIN_BUDGET);
    const characters = text.length > budget ? wholeCharacters(text, budget) : text.length;
    left -= characters;
    if (characters === text.length) return uncut({ source, text });
    const note = `[… cut: only the first ${characters} of ${text.length} characters are shown …]`;
    return { source, text: `${text.slice(0, characters)}\n${note}`, characters, truncated: true };
  });
}
