import type { BlockRef, CutShort, HistoryState, MessageRow, SettingsRow, SummaryRow } from '../db/schema.ts';
import type { Block, InputBlock, TextBlock } from '../protocol/content.ts';
import type { ModelChoice } from '../protocol/sessions.ts';
import { isThinking, textBlock, textOf } from '../protocol/text.ts';
import type { RequestMessage } from '../providers/provider.ts';
import {
  type Additions,
  fence,
  type Notice,
  notice,
  type PlacedSteer,
  renderContext,
  renderNotes,
  renderNotice,
  renderPlan,
  renderSchema,
} from './additions.ts';
import { defanged } from './markers/defang.ts';
import { marker } from './markers/marker.ts';
import { MessageList, withBreakpoint } from './message-list.ts';
import { ALWAYS, asRefused, isRefused, keptFrom } from './omissions.ts';
import { type PromptSettings, readsMarkers, systemPrompt } from './system.ts';
import type { Window } from './window.ts';

export interface Rendered {
  request: { system: TextBlock[]; messages: RequestMessage[] };
  /** Whether the request contains anything that the next turn's will not. */
  isEphemeral: boolean;
  tail: BlockRef;
  /** The last breakpoint that the next turn can use. */
  lastStable: BlockRef;
}

type RenderSettings = PromptSettings &
  ModelChoice &
  Pick<SettingsRow, 'steer_placement'> & { history: HistoryState; takesImages: boolean };

const CUT_SHORT: Record<CutShort, string> = {
  user: 'the user interrupted it',
  server: 'the server stopped',
  failure: 'it failed with an error',
};

/** The one place where history and additions meet. Rendering changes neither, and its result is never stored. */
export function render(session: RenderSettings, window: Window, additions: Additions): Rendered {
  const { summary } = window;
  const steers = [...additions.persisted, ...additions.steers];
  const markers = groupBy(steers, (steer) => (needsMarker(session, steer) ? steer.anchor : null));
  const notices = groupBy([...window.notices, ...lastingNotices(window, additions)], ({ told_at }) => told_at);
  const list = new MessageList(renderNotes(session.marker_key, additions));

  if (summary) renderSummary(list, session, { ...window, summary }, steers, additions);
  for (const message of window.messages) {
    // Thinking that was not stored is an addition too.
    if (additions.replies.has(message.position)) list.lastStable ??= list.tail;
    list.open(message.position, message.role, contentOf(session, message, additions));
    if (message.position === additions.prompt) list.add(renderContext(session.marker_key, additions), true);
    const [ended, marked] = [notices.get(message.position), markers.get(message.position)];
    if (!ended && !marked) continue;
    // After a reply, a marker or a notice needs a message of its own, which lies between two positions.
    if (message.role === 'assistant') list.open(message.position + 0.5, 'user', []);
    for (const { blocks, isEphemeral } of inOrder(session, marked ?? [], ended ?? [])) {
      if (session.steer_placement === 'in_tool_result') list.addToResult(blocks, isEphemeral);
      else list.add(blocks, isEphemeral);
    }
  }
  for (const [i, { content }] of additions.steers.filter(({ anchor }) => anchor === null).entries())
    list.open(session.history.length + 1 + i, 'user', defanged(content, session.marker_key));

  list.keepImagesFrom(session.takesImages ? keptFrom(session.history, session).images : ALWAYS);

  // The four breakpoints: the system prompt, what is cached already, what will last, and the tail.
  const { tail, lastStable, messages } = list;
  const system = systemPrompt(session)
    .map(textBlock)
    .map((block, i, all) => (i === all.length - 1 ? withBreakpoint(block) : block));
  for (const ref of [additions.cachedAt, lastStable, tail]) list.mark(ref);
  if (additions.system) system.push(textBlock(additions.system));
  const isEphemeral = Boolean(lastStable || additions.system);
  return { request: { system, messages }, isEphemeral, tail, lastStable: lastStable ?? tail };
}

/** So many rewinds in a row are shown, and so many of those that a summary covers, since it was not told of them. */
const MAX_REWINDS = 5;

function lastingNotices({ summary }: Pick<Window, 'summary'>, { rewinds, misfits }: Additions): Notice[] {
  const shown = (one: Notice) => ({ ...one, told_at: Math.max(one.told_at ?? 0, summary?.through ?? 0) });
  const told = rewinds.filter(({ notice }) => notice).map(shown);
  return [...told.filter(({ told_at }, i) => told[i + MAX_REWINDS]?.told_at !== told_at), ...misfits.map(shown)];
}

/** A steer that became a message needs one too, if a note has taken that message's place. */
const needsMarker = ({ history }: RenderSettings, { via, anchor }: PlacedSteer): boolean =>
  via === 'marker' || isRefused(history, anchor);

function userContent({ history, marker_key }: RenderSettings, message: MessageRow): readonly Block[] {
  if (isRefused(history, message.position)) return asRefused(message.content);
  const content = defanged(message.content, marker_key);
  return message.output_schema ? [...content, renderSchema(message.output_schema, marker_key)] : content;
}

function contentOf(session: RenderSettings, message: MessageRow, { replies }: Additions): readonly Block[] {
  if (message.role === 'assistant') {
    const content = replies.get(message.position) ?? message.content;
    const from = keptFrom(session.history, session).thinking;
    // Thinking with no signature cannot go stale, and the servers that send it may want it back.
    const isKept = (block: Block) =>
      !isThinking(block) || (from !== ALWAYS && block.type === 'thinking' && !block.signature);
    return message.position >= from || content.every(isKept) ? content : content.filter(isKept);
  }
  const content = userContent(session, message);
  if (!message.cut_short) return content;
  const cause = `[Notice from the server: the previous turn was cut short, because ${CUT_SHORT[message.cut_short]}.]`;
  return [textBlock(cause), ...content];
}

/** The summary is at the position of the last message that it covers. What must outlive it follows it. */
function renderSummary(
  list: MessageList,
  session: RenderSettings,
  { summary, task, notices }: Window & { summary: SummaryRow },
  steers: PlacedSteer[],
  additions: Additions,
): void {
  const covered = steers.filter(({ anchor }) => anchor !== null && anchor <= summary.through);
  const add = (chosen: PlacedSteer[], ended: Notice[]) => {
    for (const { blocks, isEphemeral } of inOrder(session, chosen, ended, summary.last_steer))
      list.add(blocks, isEphemeral);
  };
  const isBeforeTask = ({ anchor }: PlacedSteer) => !task || (anchor ?? 0) < task.position;
  const isTask = (steer: PlacedSteer) => !needsMarker(session, steer) && steer.anchor === task?.position;

  const unanswered = [
    ...notices.filter(({ told_at }) => (told_at ?? 0) >= summary.last_reply),
    ...lastingNotices({ summary }, additions),
  ].filter(({ told_at }) => (told_at ?? 0) <= summary.through);

  list.open(summary.through, 'user', [
    fence(session.marker_key, 'summary', 'A summary of the conversation so far', summary.text),
  ]);
  if (summary.plan?.length) list.add([renderPlan(session.marker_key, summary.plan)], false);
  if (summary.jobs)
    list.add(
      [notice(session.marker_key, `Running jobs: ${summary.jobs.join(', ') || 'none'}. All others have ended.`)],
      false,
    );
  add(covered.filter(isBeforeTask), task ? [] : unanswered);
  if (!task) return;
  const heading = textBlock("[The user's request, which the summary's last part is work on:]");
  list.add([heading, ...userContent(session, task)], false);
  if (task.position === additions.prompt) list.add(renderContext(session.marker_key, additions), true);
  const rest = covered.filter((steer) => !isBeforeTask(steer) && !isTask(steer));
  add(rest, unanswered);
}

/** Steers and notices in the order that they were placed. Steers up to `repeatedTo` were delivered before a summary. */
function inOrder(session: PromptSettings, steers: PlacedSteer[], notices: Notice[], repeatedTo = 0) {
  const ofSteers = steers.map((steer) => {
    return {
      order: steer.position,
      blocks: renderSteer(session, steer, steer.position <= repeatedTo),
      isEphemeral: !steer.persist,
    };
  });
  const ofNotices = notices.map((ended) => {
    return {
      order: (ended.after_steer ?? 0) + 0.5,
      blocks: [renderNotice(session.marker_key, ended)],
      isEphemeral: 'fault' in ended,
    };
  });
  return [...ofSteers, ...ofNotices].sort((a, b) => a.order - b.order);
}

function renderSteer(session: PromptSettings, steer: PlacedSteer, repeated: boolean): InputBlock[] {
  const content = defanged(steer.content, session.marker_key);
  const words = textOf(content, '\n') || '(no words: see the image that follows)';
  // Without tools the system prompt explains no marker, and only a steer that a summary covers comes this way.
  const text = readsMarkers(session)
    ? marker(session.marker_key, steer.intent, words, repeated)
    : `[The user said earlier:]\n${words}`;
  return [textBlock(text), ...content.filter((block) => block.type === 'image')];
}

function groupBy<Item>(items: Item[], keyOf: (item: Item) => number | null): Map<number | null, Item[]> {
  const groups = new Map<number | null, Item[]>();
  for (const item of items) {
    const group = groups.get(keyOf(item));
    if (group) group.push(item);
    else groups.set(keyOf(item), [item]);
  }
  return groups;
}
