// Stored history has one shape, which is that of the Messages API. This file converts it to that of Chat Completions.
import type OpenAI from 'openai';
import type { Block, ImageBlock, InputBlock, TextBlock, ToolResultBlock } from '../../../protocol/content.ts';
import { textBlock, textOf } from '../../../protocol/text.ts';
import type { RequestMessage } from '../../provider.ts';
import type { Model } from '../models.ts';

type ChatMessage = OpenAI.ChatCompletionMessageParam;

/**
 * Where servers put reasoning, which is stored as thinking whose signature is the field's name, and goes back in that
 * field. Like any signed thinking, it is left out once the session's model changes.
 */
export const REASONING_FIELDS = ['reasoning_content', 'reasoning'] as const;

/** Inserted for a model that wants an assistant's message between a tool's and a user's. */
const BRIDGE: ChatMessage = { role: 'assistant', content: 'I have the results.' };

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

function fromAssistant(content: Block[], { reasoning }: Model): ChatMessage {
  const calls = content
    .filter((block) => block.type === 'tool_use')
    .map(({ id, name, input }) => {
      return {
        id,
        type: 'function',
        function: { name, arguments: withoutControlTokens(JSON.stringify(input)) },
      } as const;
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

/** Moves the result's images to `images`. A tool's message has no error flag, so its text says so. */
function fromResult({ tool_use_id, content, is_error }: ToolResultBlock, images: ImageBlock[]): ChatMessage {
  const texts = content.map((block) =>
    block.type === 'text' ? block.text : `[Image ${images.push(block)} follows the tool results.]`,
  );
  const text = withoutControlTokens(texts.join('\n\n')) || '(no output)';
  return { role: 'tool', tool_call_id: tool_use_id, content: is_error ? `Error: ${text}` : text };
}

function partOf(block: InputBlock): OpenAI.ChatCompletionContentPart {
  if (block.type === 'text') return textBlock(withoutControlTokens(block.text));
  return { type: 'image_url', image_url: { url: `data:${block.source.media_type};base64,${block.source.data}` } };
}

/** How chat templates spell the tokens that end a message and begin another. No list of them can be complete. */
const CONTROL_TOKENS = [
  /<[|｜][\w▁./-]{1,40}[|｜]?>/,
  /<\w{1,40}\|>/,
  /<\/?(s|bos|eos|start_of_turn|end_of_turn|tool_response)>/,
  /\[\/?(INST|SYSTEM_PROMPT|AVAILABLE_TOOLS|TOOL_CALLS|TOOL_RESULTS)\]/,
];

const ANY = new RegExp(CONTROL_TOKENS.map(({ source }) => source).join('|'), 'g');

/** Some local servers obey a control token in a message's text, so a web page could open a user's turn. */
const withoutControlTokens = (text: string): string =>
  text.replace(ANY, (token) => `${token.slice(0, 1)} ${token.slice(1)}`);
