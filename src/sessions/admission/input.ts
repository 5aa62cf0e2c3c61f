import { admitImage } from '../../content/images.ts';
import { tokensIn } from '../../content/size.ts';
import type { Input, InputBlock } from '../../protocol/content.ts';
import { Refusal } from '../../protocol/errors.ts';
import type { ModelChoice } from '../../protocol/sessions.ts';
import { isBlank, textBlock, textOf } from '../../protocol/text.ts';
import type { Runtime } from '../runtime.ts';

// One block that the model API refuses would break every later request of its session, so input is checked here,
// on admission, and nothing else may put a caller's blocks in a history.

/** The most that the model API takes in one request, on some models. */
const MAX_IMAGES = 100;

/** The blocks of an input, which may be none. */
export async function admitBlocks({ text, content }: Input): Promise<InputBlock[]> {
  if (text !== undefined && content !== undefined)
    throw new Refusal('invalid_request', 'Give text or content, not both.');
  if (content && content.filter(({ type }) => type === 'image').length > MAX_IMAGES) {
    throw new Refusal('too_large', `The content has more than ${MAX_IMAGES} images. Send fewer.`);
  }
  const blocks: InputBlock[] = [];
  for (const block of content ?? [textBlock(text ?? '')]) {
    if (block.type === 'image') blocks.push(await admitImage(block, 'caller'));
    else if (!isBlank(block.text)) blocks.push(block);
  }
  return blocks;
}

export async function admitInput(input: Input): Promise<InputBlock[]> {
  const blocks = await admitBlocks(input);
  if (blocks.length > 0) return blocks;
  throw new Refusal('invalid_request', 'The input is blank. Give text, or content with a text or an image block.');
}

export async function admitSteerInput({ settings }: Runtime, input: Input): Promise<InputBlock[]> {
  const blocks = (await admitInput(input)).map((block) =>
    block.type === 'text' ? textBlock(block.text.trim()) : block,
  );
  const { length } = textOf(blocks);
  if (length <= settings.maxSteerCharacters) return blocks;
  const size = `The steer has ${length} characters, and the limit is ${settings.maxSteerCharacters}`;
  throw new Refusal('too_large', `${size}. Shorten it, or send it as a turn.`);
}

export async function refuseIfTooLong(runtime: Runtime, choice: ModelChoice, content: InputBlock[]): Promise<void> {
  const limit = runtime.settings.maxPromptTokens ?? (await runtime.providerFor(choice).limits(choice.model)).window;
  const tokens = tokensIn(content);
  if (tokens <= limit) return;
  const size = `The prompt, with any context, is about ${tokens} tokens, and the limit is ${limit}`;
  throw new Refusal('too_large', `${size}. Shorten it, or put it in a file for the agent to read.`);
}
