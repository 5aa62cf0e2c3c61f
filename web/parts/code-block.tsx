import { useRef, useState } from 'preact/hooks';

/** A page on plain HTTP has no clipboard. There the text is selected instead, ready for the user to copy. */
export function CodeBlock({ text, label }: { text: string; label?: string }) {
  const code = useRef<HTMLElement>(null);
  const [done, setDone] = useState<string>();
  const copy = async () => {
    try {
      await navigator.clipboard.writeText(text);
      setDone('Copied');
    } catch {
      if (code.current) getSelection()?.selectAllChildren(code.current);
      setDone('Selected');
    }
  };
  return (
    <figure class="code">
      <figcaption>
        <span>{label}</span>
        <button type="button" class="link" onClick={copy} onBlur={() => setDone(undefined)} aria-live="polite">
          {done ?? 'Copy'}
        </button>
      </figcaption>
      <pre>
        <code ref={code}>{text}</code>
      </pre>
    </figure>
  );
}
