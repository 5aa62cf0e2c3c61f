import { useState } from 'preact/hooks';
import { callsIn } from '../../src/client/calls.ts';
import { plural } from '../parts/format.ts';
import { CallCard } from '../transcript/call.tsx';
import type { SessionFeed } from './feed.ts';

/** The list stays in sight, because a job may run on long after its call has scrolled away. */
export function RunningJobs({ feed }: { feed: SessionFeed }) {
  const [isOpen, setOpen] = useState(false);
  const jobs = callsIn(feed.transcript, 'background');
  if (!jobs.length) return null;
  return (
    <details class="jobs" open={isOpen} onToggle={(event) => setOpen(event.currentTarget.open)}>
      <summary>{plural(jobs.length, 'job')} running in the background</summary>
      {isOpen && jobs.map((call) => <CallCard key={call.call_id} call={call} feed={feed} />)}
    </details>
  );
}
