import { useLayoutEffect, useRef, useState } from 'preact/hooks';

const NEAR_PX = 40;

/** Keeps a scrolling box at its end as its one child grows, until the reader scrolls up. */
export function useFollowEnd<Box extends HTMLElement>() {
  const box = useRef<Box>(null);
  const following = useRef(true);
  const [away, setAway] = useState(false);

  const toEnd = () => {
    following.current = true;
    box.current?.scrollTo({ top: box.current.scrollHeight });
  };

  useLayoutEffect(() => {
    const element = box.current;
    if (!element?.firstElementChild) return;
    let lastTop = 0;
    const onScroll = () => {
      // Growth can put the end out of reach for a moment, so only a move upwards counts as leaving it.
      if (element.scrollHeight - element.scrollTop - element.clientHeight < NEAR_PX) following.current = true;
      else if (element.scrollTop < lastTop) following.current = false;
      lastTop = element.scrollTop;
      setAway(!following.current);
    };
    const observer = new ResizeObserver(() => {
      if (following.current) toEnd();
      // Shrinking moves the box upwards too, and its scroll event can come after the next growth.
      lastTop = element.scrollTop;
    });
    observer.observe(element);
    observer.observe(element.firstElementChild);
    element.addEventListener('scroll', onScroll);
    return () => observer.disconnect();
  }, []);

  return { box, away, toEnd };
}
