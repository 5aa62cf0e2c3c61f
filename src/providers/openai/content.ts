// What a request's content has in common in both of OpenAI's APIs.
import type { ImageBlock, ToolResultBlock } from '../../protocol/content.ts';

export const dataUrlOf = ({ source }: ImageBlock): string => `data:${source.media_type};base64,${source.data}`;

/** A result has no error flag, so its text says so. */
export function resultText({ is_error }: ToolResultBlock, texts: string[]): string {
  const text = withoutControlTokens(texts.join('\n\n')) || '(no output)';
  return is_error ? `Error: ${text}` : text;
}

/**
 * How chat templates spell the tokens that end a message and begin another. No list of them can be complete.
 * `<s>` is left alone, because it is HTML too, and opens no message without one of these.
 */
const CONTROL_TOKENS = [
  /<[|｜][\w▁./-]{1,40}[|｜]?>/,
  /<\w{1,40}\|>/,
  /<\/?(bos|eos|start_of_turn|end_of_turn|tool_response)>/,
  /\[\/?(INST|SYSTEM_PROMPT|AVAILABLE_TOOLS|TOOL_CALLS|TOOL_RESULTS)\]/,
];

const ANY = new RegExp(CONTROL_TOKENS.map(({ source }) => source).join('|'), 'g');

/** Some local servers obey a control token in a message's text, so a web page could open a user's turn. */
export const withoutControlTokens = (text: string): string =>
  text.replace(ANY, (token) => `${token.slice(0, 1)} ${token.slice(1)}`);
