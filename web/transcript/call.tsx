import { useMemo, useState } from 'preact/hooks';
import { textOf } from '../../src/protocol/text.ts';
import { useFollowEnd } from '../parts/follow-end.ts';
import { revealed, terminalText } from '../parts/format.ts';
import { Alert, submitting, useAction } from '../parts/forms.tsx';
import { useAccess } from '../shell/access.ts';
import type { RowOf } from './rows.ts';
import type { Call } from './state.ts';
import { Images } from './words.tsx';

/** `open` is a call with no result and no event: it is yet to start, or it started before the page was opened. */
const PHASES: Record<Call['phase'] | 'open', string> = {
  open: 'In progress',
  approval: 'Needs approval',
  result: 'Waiting for the client',
  running: 'Running',
  ok: 'Done',
  error: 'Error',
  skipped: 'Skipped',
  denied: 'Denied',
  interrupted: 'Interrupted',
  background: 'In the background',
};

function phaseOf({ call, result }: RowOf<'call'>): keyof typeof PHASES {
  if (!result) return call?.phase ?? 'open';
  // A job's call has a result from the start, so only events tell how it is doing.
  if (!result.is_error) return call?.isJob ? call.phase : 'ok';
  // The history says only that a call failed. How it failed is known if its event was seen.
  return call && ['skipped', 'denied', 'interrupted'].includes(call.phase) ? call.phase : 'error';
}

const asText = (value: unknown) => revealed(typeof value === 'string' ? value : JSON.stringify(value, null, 2));

function gistOf(input: Record<string, unknown>): string {
  const main = input.command ?? input.pattern ?? input.file_path ?? Object.values(input)[0] ?? '';
  return asText(typeof main === 'string' ? main.slice(0, 300) : main).slice(0, 300);
}

/** The whole input and never a summary, because this is what a person approves. */
function Input({ input }: { input: Record<string, unknown> }) {
  return (
    <dl class="input">
      {Object.entries(input).map(([name, value]) => (
        <div key={name}>
          <dt>{revealed(name)}</dt>
          <dd>{asText(value)}</dd>
        </div>
      ))}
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

function Approval({ sessionId, callId }: { sessionId: string; callId: string }) {
  const { client } = useAccess();
  const [reason, setReason] = useState('');
  const action = useAction();
  const answer = (approved: boolean) =>
    action.run(() => client.sendApproval(sessionId, callId, { approved, reason: (!approved && reason) || undefined }));
  return (
    <form class="approval" onSubmit={submitting(() => answer(false))}>
      <button type="button" class="primary" onClick={() => answer(true)}>
        Approve
      </button>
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

export function CallStop({ row, sessionId }: { row: RowOf<'call'>; sessionId: string }) {
  const { can } = useAccess();
  const { use, call, result } = row;
  const phase = phaseOf(row);
  const output = result && !(call?.isJob && call.output) ? textOf(result.content, '\n') : (call?.output ?? '');
  // Until the reader chooses, a call is open if its output was watched live. Its input shows when asked for, or to be approved.
  const [chosen, setChosen] = useState<boolean>();
  const isWaiting = phase === 'approval' || phase === 'result';
  const isOpen = isWaiting || (chosen ?? Boolean(call?.output));
  return (
    <div class="tool" data-phase={phase}>
      <button type="button" aria-expanded={isOpen} onClick={() => setChosen(!isOpen)}>
        <b>{use.name}</b>
        <code>{gistOf(use.input)}</code>
        <span class="phase">{PHASES[phase] ?? phase}</span>
      </button>
      {(isWaiting || chosen) && <Input input={use.input} />}
      {isOpen && output && <Output text={output} />}
      {isOpen && result && <Images content={result.content} />}
      {phase === 'approval' && can('approve') && <Approval sessionId={sessionId} callId={use.id} />}
    </div>
  );
}
