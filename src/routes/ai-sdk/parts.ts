// How steers, calls and turns appear in UI messages, whether those are streamed or listed.
import { type CallEnd, type DataPart, type PartMetadata, Question } from '../../protocol/chat.ts';
import type { InputBlock } from '../../protocol/content.ts';
import type { Session } from '../../protocol/sessions.ts';
import type { Steer } from '../../protocol/steers.ts';
import { textOf } from '../../protocol/text.ts';
import type { Outcome } from '../../protocol/tools.ts';
import type { Turn } from '../../protocol/turns.ts';

/** The `client_id` of a chat's turns and steers. */
export const CHAT = 'ai-sdk';

/** Only such a steer has a user's message, and a stream of its own for the turn to go on in. */
export const isFromChat = ({ client_id, relay_of }: Steer): boolean => client_id === CHAT && !relay_of;

/** The id of the assistant's message that follows a steer. The one that follows a prompt has its turn's id. */
export const replyIdOf = (steerId: string): string => `${steerId}-reply`;

export const steerIdIn = (messageId: string): string | undefined => /^(steer_\w+)-reply$/.exec(messageId)?.[1];

/** The SDK gives an answer to the first part that has the id, so a call that is asked about again needs another. */
export const secondIdOf = (callId: string, steerId: string): string => `${callId}@${steerId}`;

export const callIdIn = (id: string): string => id.replace(/@steer_\w+$/, '');

export const receiptPart = ({ content: _, ...steer }: Steer): DataPart => ({
  type: 'data-steer',
  id: steer.id,
  data: steer,
});

export const taskPart = (id: string, child_id: string): DataPart => ({ type: 'data-task', id, data: { child_id } });

export const turnPart = ({ id, status, reason, error, usage, cost }: Turn): DataPart => ({
  type: 'data-turn',
  id,
  data: { id, status, reason, error, usage, cost },
});

export const callMetadataOf = ({ child_id, reason }: NonNullable<PartMetadata['midturn']>): PartMetadata | undefined =>
  child_id || reason ? { midturn: { child_id, reason } } : undefined;

export const isClientTool = ({ client_tools }: Session, name: string): boolean =>
  client_tools.some((tool) => tool.name === name);

/** Midturn's own tool has a prefix if another has its name. */
export const isQuestion = (session: Session, name: string): boolean =>
  /^(midturn_)*ask_user$/.test(name) && !session.tools.includes(name) && !isClientTool(session, name);

/** A question is text, so that an app which knows nothing of questions shows it. Returns none for an input that is not one. */
export function questionParts(input: unknown): { type: 'text'; text: string; providerMetadata: PartMetadata }[] {
  const { data: question } = Question.safeParse(input);
  if (!question) return [];
  const options = (question.options ?? []).map((option) => `- ${option}`).join('\n');
  const text = options ? `${question.question}\n\n${options}` : question.question;
  return [{ type: 'text', text, providerMetadata: { midturn: { question } } }];
}

/** The last state of a call's part. */
export function callEndOf(outcome: Outcome, result: InputBlock[], mayBeJson: boolean): CallEnd {
  if (outcome === 'ok' || outcome === 'background')
    return { state: 'output-available', output: outputOf(result, mayBeJson) };
  return { state: 'output-error', errorText: textOf(result, '\n') };
}

/** Text, unless it has images. What a client's tool gave as JSON goes back as that. */
function outputOf(result: InputBlock[], mayBeJson: boolean): unknown {
  if (result.some(({ type }) => type === 'image')) return result;
  const text = textOf(result, '\n');
  try {
    return mayBeJson && /^[[{]/.test(text) ? JSON.parse(text) : text;
  } catch {
    return text;
  }
}
