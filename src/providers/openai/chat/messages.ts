// Stored history has one shape, which is that of the Messages API. This file converts it to that of Chat Completions.

import type OpenAI from 'openai';
import type { Block, ImageBlock, InputBlock, TextBlock, ToolResultBlock } from '../../../protocol/content.ts';
import { textBlock, textOf } from '../../../protocol/text.ts';
import type { RequestMessage } from '../../provider.ts';
import { signedIn } from '../../reply/signed.ts';
import { dataUrlOf, resultText, withoutControlTokens } from '../content.ts';
import type { Model } from '../models.ts';
import { callOf } from '../tools.ts';

type ChatMessage = OpenAI.ChatCompletionMessageParam;

/**
 * Where servers put reasoning, which is stored as thinking whose signature is the field's name, and goes back in that
 * field. Like any signed thinking, it is left out once the session's model changes.
 */
export const REASONING_FIELDS = ['reasoning_content', 'reasoning'] as const;

/** Inserted for a model that wants an assistant's message between a tool's and a user's. */
const BRIDGE: ChatMessage = { role: 'assistant', content: 'I have the results.' };

/** What Gemini takes in place of a signature, on the first call of a reply that has none. */
const UNSIGNED = { extra_content: { google: { thought_signature: 'skip_thought_signature_validator' } } };

export function chatMessages(system: TextBlock[], messages: RequestMessage[], model: Model): ChatMessage[] {
  const rest = merged(messages).flatMap(({ role, content }) =>
    role === 'user' ? fromUser(content, model) : fromAssistant(content, model),
  );
  return [{ role: 'system', content: textOf(system, '\n\n') }, ...rest];
}

/** Some chat templates refuse two messages of one role in a row. */
function merged(messages: RequestMessage[]): { role: RequestMessage['role']; content: Block[] }[] {
  const result: ReturnType<typeof merged> = [];
  for (const { role, content } of messages) {
    const last = result.at(-1);
    if (last?.role === role) last.content.push(...content);
    else result.push({ role, content: [...content] });
  }
  return result;
}

function fromAssistant(content: Block[], { reasoning, signsCalls }: Model): ChatMessage {
  const first = content.findIndex((block) => block.type === 'tool_use');
  const calls = content.flatMap((block, i) => {
    if (block.type !== 'tool_use') return [];
    const signed = signedIn(content[i - 1])?.call ?? (signsCalls && i === first ? UNSIGNED : undefined);
    return { ...signed, id: block.id, type: 'function', function: callOf(block) } as const;
  });
  const thinking = content.filter((block) => block.type === 'thinking');
  const fields = (reasoning === 'never' ? [] : REASONING_FIELDS).flatMap((field) => {
    const text = thinking.flatMap((block) => (block.signature === field ? block.thinking : [])).join('\n\n');
    return text ? [[field, withoutControlTokens(text)]] : [];
  });
  return {
    role: 'assistant',
    content: withoutControlTokens(textOf(content, '\n\n')) || null,
    ...(calls.length > 0 && { tool_calls: calls }),
    // Another model's reply, or one that followed an addition, has no reasoning. An empty text may count as missing.
    ...(reasoning === 'always' && { reasoning_content: ' ' }),
    ...Object.fromEntries(fields),
    ...content.map((block) => signedIn(block)?.message).findLast(Boolean),
  };
}

/** A tool's message is text alone, so the results' images open the user's message that follows. */
function fromUser(content: Block[], { userAfterTool }: Model): ChatMessage[] {
  const images: ImageBlock[] = [];
  const results = content.filter((block) => block.type === 'tool_result').map((block) => fromResult(block, images));
  const rest = [
    ...images.flatMap((image, i) => [
      textBlock(`[Notice from the server: image ${i + 1} of the tool results.]`),
      image,
    ]),
    ...content.filter((block) => block.type === 'text' || block.type === 'image'),
  ];
  if (rest.length === 0) return results;
  // Not every server takes a list of parts, so one is sent only where there is an image.
  const said = rest.some((block) => block.type === 'image')
    ? rest.map(partOf)
    : withoutControlTokens(textOf(rest, '\n\n'));
  return [...results, ...(results.length > 0 && !userAfterTool ? [BRIDGE] : []), { role: 'user', content: said }];
}

/** Moves the result's images to `images`. */
function fromResult(result: ToolResultBlock, images: ImageBlock[]): ChatMessage {
  const texts = result.content.map((block) =>
    block.type === 'text' ? block.text : `[Image ${images.push(block)} follows the tool results.]`,
  );
  return { role: 'tool', tool_call_id: result.tool_use_id, content: resultText(result, texts) };
}

function partOf(block: InputBlock): OpenAI.ChatCompletionContentPart {
  if (block.type === 'text') return textBlock(withoutControlTokens(block.text));
  return { type: 'image_url', image_url: { url: dataUrlOf(block) } };
}
