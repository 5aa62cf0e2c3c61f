import type { Block } from '../protocol/content.ts';

/** About what a picture of 2000 px a side costs. */
const IMAGE_TOKENS = 4000;

export const tokensInText = (text: string): number => Math.ceil(Buffer.byteLength(text) / 4);

function tokensInBlock(block: Block): number {
  switch (block.type) {
    case 'text':
      return tokensInText(block.text);
    case 'image':
      return IMAGE_TOKENS;
    case 'tool_use':
      return tokensInText(JSON.stringify(block.input));
    case 'tool_result':
      return tokensIn(block.content);
    case 'thinking':
    case 'redacted_thinking':
      return 0;
  }
}

/** A rough count, for content that the model has not yet counted. */
export const tokensIn = (content: readonly Block[]): number =>
  content.reduce((sum, block) => sum + tokensInBlock(block), 0);
