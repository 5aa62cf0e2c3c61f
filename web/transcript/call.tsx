import { useEffect, useMemo, useState } from 'preact/hooks';
import { hasEnded, isWaiting } from '../../src/client/calls.ts';
import { type CallState, type Job, outputOf, type Approval as Verdict } from '../../src/client/client.ts';
import { textOf } from '../../src/protocol/text.ts';
import { Diff, editOf } from '../files/diff.tsx';
import { hasPreviews, PortPreview, portIn } from '../files/previews.tsx';
import { useAction } from '../parts/action.ts';
import { useFollowEnd } from '../parts/follow-end.ts';
import { escapeInvisible, terminalText } from '../parts/format.ts';
import { Alert, submitting } from '../parts/forms.tsx';
import type { SessionFeed } from '../session/feed.ts';
import { useAccess } from '../shell/access.ts';
import { sessionLink } from '../shell/address.ts';
import { Child } from './child.tsx';
import { asText, PHASES, summaryOf } from './phases.ts';
import { Answer, questionOf } from './question.tsx';
import { Images } from './words.tsx';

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
  const answer = (approval: Verdict) => action.run(() => client.sendApproval(sessionId, callId, approval));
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
  const waits = isWaiting(call);
  const isOpen = waits || (chosen ?? printed !== '');
  const isAtWork = phase === 'running' || phase === 'background';
  const question = questionOf(call);
  // A denial and an answer are a person's words, and always show.
  const isSaid = phase === 'denied' || (!!question && phase === 'ok');
  const needsOutput = !result && (isOpen || isAtWork || isSaid) && !waits;
  const port = isAtWork && can('files') && hasPreviews(feed.session) ? portIn(printed) : undefined;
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
      {call.child_id && call.child_id !== feed.id && (
        <p class="reason">
          <a href={sessionLink(call.child_id)}>A sub-agent</a> made this call.
        </p>
      )}
      {question && <p class="reason question verbatim">{question}</p>}
      {isSaid && output && <p class="reason verbatim">{output}</p>}
      {phase === 'approval' && call.reason && <p class="reason verbatim">{call.reason}</p>}
      {chosen && call.approved_by && <p class="reason">Approved by {call.approved_by}</p>}
      {((waits && !question) || chosen) && <Input call={call} />}
      {isOpen && output && !isSaid && <Output text={output} />}
      {isOpen && result && <Images content={result} />}
      {call.task_child_id && (
        <Child childId={call.task_child_id} isWorking={!hasEnded(call)} steers={feed.transcript.steers} />
      )}
      {port && <PortPreview sessionId={feed.id} port={port} />}
      {phase === 'approval' && can('approve') && (
        <Approval sessionId={feed.id} callId={call_id} canRemember={call.can_remember} />
      )}
      {phase === 'answer' && <Answer sessionId={feed.id} call={call} />}
      {job?.status === 'running' && can('steer') && <KillJob job={job} />}
    </div>
  );
}
