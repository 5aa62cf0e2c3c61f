import type { InputBlock } from '../../src/client/client.ts';
import { textOf } from '../../src/protocol/text.ts';

/** Only images that came inside the message: their bytes are already here, so showing them fetches nothing. */
export function Images({ content }: { content: InputBlock[] }) {
  return content.map(
    (block, n) =>
      block.type === 'image' && (
        <img
          key={n}
          class="attached"
          alt="Attached"
          src={`data:${block.source.media_type};base64,${block.source.data}`}
        />
      ),
  );
}

/** What a person wrote, exactly as they wrote it. */
export function Words({ content }: { content: InputBlock[] }) {
  return (
    <>
      <p class="words verbatim" dir="auto">
        {textOf(content, '\n\n')}
      </p>
      <Images content={content} />
    </>
  );
}
