// How steers and calls appear in UI messages, whether those are streamed or listed.
import type { UiPart } from '../../protocol/chat.ts';
import type { InputBlock } from '../../protocol/content.ts';
import type { Steer } from '../../protocol/steers.ts';
import { textOf } from '../../protocol/text.ts';

/** The `client_id` of a chat's turns and steers. Only such a steer has a stream of its own for the turn to go on in. */
export const CHAT = 'ai-sdk';

export const isFromChat = ({ client_id }: Steer): boolean => client_id === CHAT;

/** The id of the assistant's message that follows a steer. The one that follows a prompt has its turn's id. */
export const replyIdOf = ({ id }: Pick<Steer, 'id'>): string => `${id}-reply`;

export const receiptOf = ({ content: _, ...steer }: Steer): UiPart => ({
  type: 'data-steer',
  id: steer.id,
  data: steer,
});

/** The SDK gives an answer to the first part that has the id, so a call that is asked about again needs another. */
export const secondIdOf = (callId: string, steerId: string): string => `${callId}@${steerId}`;

export const callIdIn = (id: string): string => id.replace(/@steer_\w+$/, '');

/** The `providerMetadata` that marks a call as a child's. */
export const childMetadataOf = (child_id: string | undefined) => (child_id ? { midturn: { child_id } } : undefined);

/** Text, unless it has images. What a client's tool gave as JSON goes back as that. */
export function outputOf(result: InputBlock[], isClientTool: boolean): unknown {
  if (result.some(({ type }) => type === 'image')) return result;
  const text = textOf(result, '\n');
  try {
    return isClientTool && /^[[{]/.test(text) ? JSON.parse(text) : text;
  } catch {
    return text;
  }
}
