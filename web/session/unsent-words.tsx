import { CodeBlock } from '../parts/code-block.tsx';
import { useDraft } from './draft.ts';
import { useOutbox } from './outbox.ts';

/** What was typed for a session whose page cannot be shown, so that it can at least be copied. */
export function UnsentWords({ sessionId }: { sessionId: string }) {
  const waiting = useOutbox(sessionId).map(({ text, acceptedAs }) => (acceptedAs ? '' : text));
  const text = [...waiting, useDraft(sessionId).text].filter(Boolean).join('\n\n');
  return text ? <CodeBlock label="You had typed" text={text} /> : null;
}
