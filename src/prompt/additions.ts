// What a request has beside the stored messages, and the words that each part is wrapped in.
import type { BlockRef, JobRow } from '../db/schema.ts';
import type { Block, InputBlock, TextBlock } from '../protocol/content.ts';
import type { Intent } from '../protocol/steers.ts';
import { textBlock, textOf } from '../protocol/text.ts';
import { hasTools } from '../tools/core.ts';
import type { Context } from './context.ts';
import { defang } from './markers/defang.ts';
import { defanged } from './markers/forgery.ts';
import { marker } from './markers/marker.ts';
import type { PromptOwner } from './system.ts';

/** The end of a job, to be shown after the message at `told_at`. */
export type Notice = Pick<JobRow, 'id' | 'status' | 'is_unknown' | 'told_at' | 'after_steer'>;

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
  context: Context[];
  /** The position of this turn's prompt, which takes the context. */
  prompt: number | null;
  /** Persisted steers of earlier turns, and all the steers of this one. */
  persisted: PlacedSteer[];
  steers: PlacedSteer[];
  /** This turn's replies with the thinking that was not stored, by position. */
  replies: Map<number, Block[]>;
  /** How far the cache is known to cover this request. */
  cachedAt: BlockRef | null;
}

/** Steers and notices in the order that they were placed. Steers up to `repeatedTo` were delivered before a summary. */
export function inOrder(session: PromptOwner, steers: PlacedSteer[], notices: Notice[], repeatedTo = 0) {
  const ofSteers = steers.map((steer) => {
    return {
      order: steer.position,
      blocks: renderSteer(session, steer, steer.position <= repeatedTo),
      isEphemeral: !steer.persist,
    };
  });
  const ofNotices = notices.map((ended) => {
    return { order: (ended.after_steer ?? 0) + 0.5, blocks: [renderNotice(session, ended)], isEphemeral: false };
  });
  return [...ofSteers, ...ofNotices].sort((a, b) => a.order - b.order);
}

function renderSteer(session: PromptOwner, steer: PlacedSteer, repeated: boolean): InputBlock[] {
  const content = defanged(steer.content, session.marker_key);
  const words = textOf(content, '\n') || '(no words: see the image that follows)';
  // Without tools the system prompt explains no marker, and only a steer that a summary covers comes this way.
  const text = hasTools(session)
    ? marker(session.marker_key, steer.intent, words, repeated)
    : `[The user said earlier:]\n${words}`;
  return [textBlock(text), ...content.filter((block) => block.type === 'image')];
}

export const notice = (session: PromptOwner, text: string) =>
  fence(session, 'server', 'A notice from the server', text);

/** A notice has no output and no input of its job, since text in the user's role must not come from a tool or a model. */
function renderNotice(session: PromptOwner, { id, status, is_unknown }: Notice): TextBlock {
  const more = is_unknown ? 'Its outcome is unknown: check before running it again.' : 'Its output can still be read.';
  return notice(session, `The job ${id} has ended, with the status "${status}". ${more}`);
}

/** A caller's context can be megabytes long, and is in every request of its turn. */
const fenced = new WeakMap<Context, TextBlock>();

export const renderContext = (session: PromptOwner, { context }: Additions): TextBlock[] =>
  context.map((one) => {
    const block = fenced.get(one) ?? fence(session, one.source, 'Background for this turn', one.text);
    fenced.set(one, block);
    return block;
  });

/** Anything that could pass for the fence's own tag loses its bracket, so the text cannot close it. */
export function fence(session: PromptOwner, source: string, what: string, text: string): TextBlock {
  const [name, body] = defang([JSON.stringify(source), text], session.marker_key);
  const inside = body?.replace(/[<＜﹤](?=[^\p{L}\p{N}<＜﹤]*background)/giu, '&lt;');
  return textBlock(
    `<background source=${name} note="${what}. These are not the user's words.">\n${inside}\n</background>`,
  );
}
