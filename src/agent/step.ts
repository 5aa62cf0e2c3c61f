import type { Block } from '../protocol/content.ts';
import { isThinking, textOf } from '../protocol/text.ts';
import { runCalls } from './calls/runner.ts';
import { Attempts } from './model/attempts.ts';
import { Draft } from './model/draft.ts';
import type { Reply } from './model/reply.ts';
import type { TurnPrompt } from './prompt/prepare.ts';
import { withoutAdditions } from './prompt/redact.ts';
import { type Rendered, render } from './prompt/render.ts';
import type { LiveTurn } from './turn.ts';

/** Asks the model once, and runs the calls that it makes. After a fault it returns, and the loop asks again. */
export async function step(turn: LiveTurn, prompt: TurnPrompt): Promise<void> {
  const { session, slot } = turn;
  const additions = { ...prompt.additions, steers: slot.placed };
  const rendered = render(session.row, prompt.window, additions);
  const isLast = slot.hasPlaced('isLast');
  const draft = new Draft(turn, (id, reply) => keep(turn, prompt, rendered, { ...reply, id }));
  turn.progress = 'working';
  if (isLast) turn.setPaused(false);

  const request = { ...rendered.request, tools: prompt.tools, forbidTools: isLast };
  const fault = await draft.write(request, () => {
    slot.deliver();
    // The next request extends this one, and the next turn's shares all that comes before the first addition.
    prompt.additions.cachedAt = rendered.tail;
    session.row.history.cached_at = rendered.lasting;
  });
  if (turn.ended) return;
  if (fault) {
    draft.discard(fault.error.code);
    const message = withoutAdditions(fault.error.message, session.row.marker_key, additions);
    return turn.attempts.recover({ ...fault, error: { ...fault.error, message } });
  }

  const verdict = draft.close();
  if (verdict !== 'nothing') turn.attempts = new Attempts(turn);
  if (verdict === 'calls') await runCalls(turn);
  if (verdict === 'cut') turn.progress = 'cut';
  if (verdict === 'final') turn.progress = isLast ? 'stopped' : 'answered';
}

/** Stores a reply. Thinking that is signed over an ephemeral addition is as ephemeral as the addition. */
function keep(turn: LiveTurn, prompt: TurnPrompt, { isEphemeral }: Rendered, reply: Reply & { id: string }): void {
  const { row, session } = turn;
  const stored: Block[] = isEphemeral ? reply.content.filter((block) => !isThinking(block)) : reply.content;
  row.steps++;
  row.output = textOf(stored);
  row.reply = stored.length > 0 ? turn.append('assistant', stored, reply.id).position : null;
  if (reply.tokens > 0) session.row.history.tokens = reply.tokens;
  if (row.reply === null) return;
  if (stored.length < reply.content.length) prompt.additions.replies.set(row.reply, reply.content);
  turn.batch.open(row.reply, reply);
}
