import { useEffect, useState } from 'preact/hooks';
import { delay } from '../../src/client/backoff.ts';
import type { Message, Relay, Steer } from '../../src/client/client.ts';
import { isBlank, textOf } from '../../src/protocol/text.ts';
import { useAccess } from '../shell/access.ts';
import { sessionLink } from '../shell/address.ts';
import { summaryOf } from './phases.ts';

/** A browser has too few connections to give each child a stream. */
const POLL_MS = 1000;
const LAST_MESSAGES = 4;
const LAST_LINES = 3;
const LINE_CHARACTERS = 300;

const RELAYS: Record<Relay['status'], string> = {
  pending: 'Pending',
  sending: 'Pending',
  delivered: 'Delivered',
  promoted: 'Not delivered',
  dropped: 'Not delivered',
  retracted: 'Retracted',
};

function linesOf({ role, content }: Message): string[] {
  if (role === 'user') return [];
  const calls = content.filter((block) => block.type === 'tool_use').map((use) => `${use.name} ${summaryOf(use)}`);
  return [textOf(content).slice(0, LINE_CHARACTERS), ...calls].filter((line) => !isBlank(line));
}

/** The last things that a child has said and called. */
function Activity({ childId }: { childId: string }) {
  const { client } = useAccess();
  const [lines, setLines] = useState<string[]>([]);
  useEffect(() => {
    const leaving = new AbortController();
    const { signal } = leaving;
    const read = async () => {
      const { data } = await client.listMessages(childId, { order: 'desc', limit: LAST_MESSAGES, signal });
      setLines(data.toReversed().flatMap(linesOf).slice(-LAST_LINES));
    };
    const poll = async () => {
      // The page's own stream reports an outage.
      for (; !signal.aborted; await delay(POLL_MS, signal)) if (!document.hidden) await read().catch(() => undefined);
    };
    void poll();
    return () => leaving.abort();
  }, [childId]);
  return (
    <ol aria-label="Its last steps">
      {lines.map((line, n) => (
        <li key={n}>{line}</li>
      ))}
    </ol>
  );
}

interface Props {
  childId: string;
  isWorking: boolean;
  /** The root's. */
  steers: ReadonlyMap<string, Steer>;
}

/** A sub-agent under its call of `task`, with its receipt for each steer that was relayed to it. */
export function Child({ childId, isWorking, steers }: Props) {
  const { can } = useAccess();
  const receipts = [...steers.values()].flatMap((steer) =>
    steer.relays.filter(({ session_id }) => session_id === childId).map(({ status }) => ({ steer, status })),
  );
  return (
    <div class="child">
      {isWorking && <Activity childId={childId} />}
      {receipts.map(({ steer, status }) => (
        <p key={steer.id} class="relay" data-status={status}>
          <b>{RELAYS[status]}</b> {steer.text?.slice(0, LINE_CHARACTERS) ?? 'A steer'}
        </p>
      ))}
      <a href={sessionLink(childId)}>{isWorking && can('steer') ? 'Open and steer' : 'Open'} this sub-agent</a>
    </div>
  );
}

/** What became of a steer among the children, for its own receipt. */
export function relaysOf({ relays }: Steer): string | undefined {
  const reached = relays.filter(({ status }) => status === 'delivered').length;
  return relays.length ? `reached ${reached} of ${relays.length} sub-agent${relays.length > 1 ? 's' : ''}` : undefined;
}
