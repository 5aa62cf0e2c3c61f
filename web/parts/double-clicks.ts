const DOUBLE_TAP_MS = 400;
const DOUBLE_TAP_PX = 24;

/** Buttons that only change what is shown may be pressed as fast as anyone likes. */
const ACTING_BUTTON = 'button:not([aria-expanded], .theme)';

const isOnActingButton = ({ target }: Event) => target instanceof Element && target.closest(ACTING_BUTTON) !== null;

/**
 * A request can finish between the halves of a double click. The second half then lands on whatever has taken the
 * button's place: the next turn's Interrupt, the next call's Approve, Resume. So no button ever gets a second click.
 */
export function ignoreDoubleClicks(): void {
  let isTouch = false;
  let lastTap: PointerEvent | undefined;
  const swallow = (event: Event) => {
    event.preventDefault();
    event.stopPropagation();
  };
  // Not every browser counts taps in `detail`.
  const isSecondTap = (tap: PointerEvent) =>
    lastTap !== undefined &&
    tap.timeStamp - lastTap.timeStamp < DOUBLE_TAP_MS &&
    Math.hypot(tap.clientX - lastTap.clientX, tap.clientY - lastTap.clientY) < DOUBLE_TAP_PX;
  const onClick = (click: PointerEvent) => {
    if (!isOnActingButton(click)) return;
    if (click.detail > 1 || isSecondTap(click)) swallow(click);
    lastTap = isTouch ? click : undefined;
  };
  const onKeyDown = (press: KeyboardEvent) => {
    if (press.repeat && press.key === 'Enter' && isOnActingButton(press)) swallow(press);
  };
  // Nor does every browser give a click its `pointerType`.
  addEventListener('pointerdown', ({ pointerType }) => (isTouch = pointerType === 'touch'), { capture: true });
  addEventListener('click', onClick, { capture: true });
  addEventListener('keydown', onKeyDown, { capture: true });
}
