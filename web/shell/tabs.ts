// Over HTTP/1.1 a browser opens six connections to a server, for all its tabs together, and a stream holds one. So
// tabs tell each other when they are used, and those used longest ago give their streams up.
import { useEffect, useState } from 'preact/hooks';
import { newIdempotencyKey } from '../../src/client/http.ts';

/** How many of the tabs on screen may hold each stream. That leaves one connection for requests. */
const STREAMS = { list: 1, session: 4 };

/** How often a tab without its stream asks what has changed. */
export const POLL_MS = 10_000;

const thisTab = newIdempotencyKey();
const channel = new BroadcastChannel('midturn tabs');
const usedSince = new Set<string>();
const watchers = new Set<() => void>();

const [navigation] = performance.getEntriesByType('navigation') as PerformanceNavigationTiming[];
const isMultiplexed = /^h[23]/.test(navigation?.nextHopProtocol ?? '');

function announce(isUsed: boolean): void {
  channel.postMessage({ tab: thisTab, isUsed });
  if (isUsed) usedSince.clear();
  for (const watcher of watchers) watcher();
}

export function shareConnections(): void {
  channel.onmessage = ({ data }: MessageEvent<{ tab: string; isUsed: boolean }>) => {
    if (data.isUsed) usedSince.add(data.tab);
    else usedSince.delete(data.tab);
    for (const watcher of watchers) watcher();
  };
  // A click and not a press, so that the page does not shift under a pointer that is still down.
  for (const type of ['pageshow', 'visibilitychange', 'click', 'keydown']) {
    addEventListener(type, () => announce(!document.hidden), { capture: true });
  }
  addEventListener('pagehide', () => announce(false));
}

export function useMayStream(stream: keyof typeof STREAMS): boolean {
  const decide = () => !document.hidden && (isMultiplexed || usedSince.size < STREAMS[stream]);
  const [mayStream, setMayStream] = useState(decide);
  useEffect(() => {
    const watcher = () => setMayStream(decide());
    watchers.add(watcher);
    watcher();
    return () => void watchers.delete(watcher);
  }, []);
  return mayStream;
}
