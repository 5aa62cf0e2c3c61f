import { digest } from '../ids.ts';
import { textOf } from '../protocol/text.ts';
import { type Fault, type ModelRequest, sizeOfRequest } from './provider.ts';

/** Servers that do not count report a small number of their own. */
const LEAST_COUNT = 1000;
/** So many more bytes are more tokens in any tokenizer. */
const LEAST_GROWTH = 256;
const MAX_CONVERSATIONS = 1000;

interface Counted {
  messages: number;
  bytes: number;
  tokens: number;
  hasThinking: boolean;
}

/**
 * Finds out a server that cuts long requests with no error, as Ollama does. The sign is a request that extends an earlier
 * one, and is counted no higher. What is learned holds for every session, so a count with any other explanation is ignored.
 */
export class SilentCuts {
  /** For each conversation, the last request whose count grew. The oldest comes first. */
  readonly #earlier = new Map<string, Counted>();
  #highest = 0;

  /** Takes the server's count of a request's tokens, and returns its window if the request was cut. */
  windowShownBy(request: ModelRequest, tokens: number): number | undefined {
    // Some servers leave the tools out of a request that forbids them.
    if (tokens < LEAST_COUNT || request.forbidTools) return undefined;
    const { bytes, thinking, images } = sizeOfRequest(request);
    if (images === 0 && tokens > bytes) return undefined;
    this.#highest = Math.max(this.#highest, tokens);
    const conversation = digest(textOf([...request.system, ...(request.messages[0]?.content ?? [])]));
    const earlier = this.#earlier.get(conversation);
    if (earlier && tokens <= earlier.tokens && isExtension(request, earlier)) {
      const added = bytes - earlier.bytes;
      if (added < LEAST_GROWTH) return undefined;
      // A server that cuts a request keeps about a window of it.
      const isFull = tokens >= this.#highest * 0.75;
      if (isFull && (tokens === earlier.tokens || !mayCountLess(request, earlier, tokens, added))) return this.#highest;
    }
    this.#earlier.delete(conversation);
    this.#earlier.set(conversation, { messages: request.messages.length, bytes, tokens, hasThinking: thinking > 0 });
    const [oldest = ''] = this.#earlier.keys();
    if (this.#earlier.size > MAX_CONVERSATIONS) this.#earlier.delete(oldest);
    return undefined;
  }
}

const isExtension = (request: ModelRequest, { messages, bytes }: Counted): boolean =>
  sizeOfRequest({ ...request, messages: request.messages.slice(0, messages) }).bytes === bytes;

/** Some servers count only what they had not cached, and many drop earlier reasoning once the user has spoken again. */
function mayCountLess({ messages }: ModelRequest, earlier: Counted, tokens: number, addedBytes: number): boolean {
  const said = messages.slice(earlier.messages).flatMap(({ role, content }) => (role === 'user' ? content : []));
  return tokens <= addedBytes / 2 || (earlier.hasThinking && said.some(({ type }) => type !== 'tool_result'));
}

export function silentCut(window: number): Fault {
  const advice = 'Give the server a larger window, which for Ollama is OLLAMA_CONTEXT_LENGTH.';
  const message = `The server cut the request to about ${window} tokens, and gave no error. ${advice}`;
  return { kind: 'overflow', error: { code: 'request_cut', message } };
}
