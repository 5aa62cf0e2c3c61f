import { useState } from 'preact/hooks';
import { plural } from '../parts/format.ts';
import { CallCard } from '../transcript/call.tsx';
import { runningJobs } from '../transcript/calls.ts';
import type { SessionFeed } from './feed.ts';

/** Stays in sight, because a job may run on long after its call has scrolled away. */
export function RunningJobs({ feed }: { feed: SessionFeed }) {
  const [isOpen, setOpen] = useState(false);
  const jobs = runningJobs(feed.transcript);
  if (!jobs.length) return null;
  return (
    <details class="jobs" open={isOpen} onToggle={(event) => setOpen(event.currentTarget.open)}>
      <summary>{plural(jobs.length, 'job')} running in the background</summary>
      {isOpen &&
        jobs.map(({ call_id: id, name, input }) => <CallCard key={id} use={{ id, name, input }} feed={feed} />)}
    </details>
  );
}
