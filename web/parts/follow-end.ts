import { useLayoutEffect, useRef, useState } from 'preact/hooks';

const NEAR_PX = 40;

/** Keeps a scrolling box at its end as its one child grows, until the reader scrolls up. */
export function useFollowEnd<Box extends HTMLElement>() {
  const box = useRef<Box>(null);
  const following = useRef(true);
  const lastTop = useRef(0);
  const [away, setAway] = useState(false);

  const toEnd = () => {
    following.current = true;
    box.current?.scrollTo({ top: box.current.scrollHeight });
    // If the content has shrunk, this was a move upwards, but not the reader's.
    lastTop.current = box.current?.scrollTop ?? 0;
  };

  useLayoutEffect(() => {
    const element = box.current;
    if (!element?.firstElementChild) return;
    const onScroll = () => {
      // Growth can put the end out of reach for a moment, so only a move upwards counts as leaving it.
      if (element.scrollHeight - element.scrollTop - element.clientHeight < NEAR_PX) following.current = true;
      else if (element.scrollTop < lastTop.current) following.current = false;
      lastTop.current = element.scrollTop;
      setAway(!following.current);
    };
    const observer = new ResizeObserver(() => {
      if (following.current) toEnd();
      // Shrinking moves the box upwards too, and its scroll event can come after the next growth.
      lastTop.current = element.scrollTop;
    });
    observer.observe(element);
    observer.observe(element.firstElementChild);
    element.addEventListener('scroll', onScroll);
    return () => observer.disconnect();
  }, []);

  return { box, away, toEnd };
}
