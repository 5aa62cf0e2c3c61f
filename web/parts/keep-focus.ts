import { isTouchOnly } from './forms.tsx';

/** Where the focus goes when its element has gone: the first of these that can take it. */
const FALLBACKS = ['dialog[open] button', 'main textarea', 'main [tabindex]', 'main input', 'nav input'];

/** A button often leaves the page with what it did. The keyboard would then start again from the top of the page. */
export function keepFocus(): void {
  let focused: Element | null = null;
  const note = () => {
    focused = document.activeElement;
  };
  addEventListener('focusin', note);
  // A click on plain text gives the focus up on purpose.
  addEventListener('pointerup', note);
  const restore = () => {
    if (!focused || focused.isConnected || isTouchOnly()) return;
    for (const selector of FALLBACKS) {
      if (document.activeElement !== document.body) return;
      document.querySelector<HTMLElement>(selector)?.focus({ preventScroll: true });
    }
  };
  new MutationObserver(restore).observe(document.body, { childList: true, subtree: true });
}
