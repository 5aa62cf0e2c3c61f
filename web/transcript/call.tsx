import { useEffect, useMemo, useState } from 'preact/hooks';
import { taskSubjectOf } from '../../src/client/calls.ts';
import {
  type Approval as Answer,
  type CallPhase,
  type CallState,
  type Job,
  outputOf,
} from '../../src/client/client.ts';
import { textOf } from '../../src/protocol/text.ts';
import { Diff, editOf } from '../files/diff.tsx';
import { useAction } from '../parts/action.ts';
import { useFollowEnd } from '../parts/follow-end.ts';
import { escapeInvisible, terminalText } from '../parts/format.ts';
import { Alert, submitting } from '../parts/forms.tsx';
import type { SessionFeed } from '../session/feed.ts';
import { useAccess } from '../shell/access.ts';
import { Images } from './words.tsx';

const PHASES: Record<CallPhase, string> = {
  answer: 'Needs your answer',
  planned: 'Not started',
  approval: 'Needs approval',
  approved: 'Approved, not started',
  result: 'Waiting for the client',
  running: 'Running',
  ok: 'Done',
  error: 'Error',
  skipped: 'Skipped',
  denied: 'Denied',
  interrupted: 'Interrupted',
  background: 'In the background',
  killed: 'Killed',
  lost: 'Lost',
  unsuccessful: 'Did not succeed',
};

const asText = (value: unknown) => escapeInvisible(typeof value === 'string' ? value : JSON.stringify(value, null, 2));

function summaryOf(call: CallState): string {
  const { input } = call;
  const main =
    taskSubjectOf(call) ?? input.command ?? input.pattern ?? input.file_path ?? Object.values(input)[0] ?? '';
  return asText(typeof main === 'string' ? main.slice(0, 300) : main).slice(0, 300);
}

/** The whole input and never a summary, because this is what a person approves. */
function Input({ call }: { call: CallState }) {
  const edit = editOf(call);
  const fields = Object.entries(call.input).filter(([name]) => !edit || !['old_string', 'new_string'].includes(name));
  return (
    <dl class="input">
      {fields.map(([name, value]) => (
        <div key={name}>
          <dt>{escapeInvisible(name)}</dt>
          <dd>{asText(value)}</dd>
        </div>
      ))}
      {edit && (
        <div>
          <dt>change</dt>
          <dd>
            <Diff {...edit} />
          </dd>
        </div>
      )}
    </dl>
  );
}

function Output({ text }: { text: string }) {
  const { box } = useFollowEnd<HTMLPreElement>();
  return (
    <pre class="output" ref={box}>
      <samp>{useMemo(() => terminalText(text), [text])}</samp>
    </pre>
  );
}

function Approval({ sessionId, callId, canRemember }: { sessionId: string; callId: string; canRemember?: boolean }) {
  const { client, isOperator } = useAccess();
  const [reason, setReason] = useState('');
  const action = useAction();
  const answer = (approval: Answer) => action.run(() => client.sendApproval(sessionId, callId, approval));
  return (
    <form
      class="actions"
      aria-busy={action.busy}
      onSubmit={submitting(() => answer({ approved: false, reason: reason || undefined }))}
    >
      <button type="button" class="primary" onClick={() => answer({ approved: true })}>
        Approve
      </button>
      {canRemember && isOperator && (
        <button type="button" onClick={() => answer({ approved: true, remember: true })}>
          Allow for this session
        </button>
      )}
      <button type="submit">Deny</button>
      <input
        aria-label="Reason for denying"
        placeholder="If you deny it, tell the model why"
        value={reason}
        onInput={(event) => setReason(event.currentTarget.value)}
      />
      <Alert text={action.error} />
    </form>
  );
}

function KillJob({ job }: { job: Job }) {
  const { client } = useAccess();
  const action = useAction();
  const kill = () => action.run(() => client.killJob(job.session_id, job.id));
  return (
    <div class="actions">
      <span class="muted">
        {job.detached ? 'It may outlast its turn.' : 'A steer moved it here. Its turn waits for it.'}
      </span>
      <button type="button" class="quiet danger" aria-busy={action.busy} onClick={kill}>
        Kill
      </button>
      <Alert text={action.error} />
    </div>
  );
}

export function CallCard({ call, feed }: { call: CallState; feed: SessionFeed }) {
  const { can } = useAccess();
  const { call_id, phase, job } = call;
  const { connections } = feed;
  const printed = outputOf(feed.transcript, call_id);
  // A job's result only says that it became one.
  const result = job ? undefined : call.result;
  const output = result ? textOf(result, '\n') : printed;
  // Until the reader chooses, a call is open if its output was watched live. Its input shows when asked for, or to be approved.
  const [chosen, setChosen] = useState<boolean>();
  const isWaiting = phase === 'approval' || phase === 'result';
  const isOpen = isWaiting || (chosen ?? printed !== '');
  const needsOutput = !result && (isOpen || phase === 'running' || phase === 'background') && !isWaiting;
  useEffect(() => {
    if (needsOutput && connections > 0) feed.readOutput(call_id);
  }, [needsOutput, connections, job?.status]);

  return (
    <div class="tool" data-phase={phase}>
      <button type="button" aria-expanded={isOpen} onClick={() => setChosen(!isOpen)}>
        <b>{call.name}</b>
        <code>{summaryOf(call)}</code>
        <span class="phase">{PHASES[phase] ?? phase}</span>
      </button>
      {call.child_id && <p class="reason">A sub-agent made this call.</p>}
      {phase === 'approval' && call.reason && <p class="reason verbatim">{call.reason}</p>}
      {chosen && call.approved_by && <p class="reason">Approved by {call.approved_by}</p>}
      {(isWaiting || chosen) && <Input call={call} />}
      {isOpen && output && <Output text={output} />}
      {isOpen && result && <Images content={result} />}
      {phase === 'approval' && can('approve') && (
        <Approval sessionId={feed.id} callId={call_id} canRemember={call.can_remember} />
      )}
      {job?.status === 'running' && can('steer') && <KillJob job={job} />}
    </div>
  );
}
