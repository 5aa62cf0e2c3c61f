// How each kind of part is drawn. `latest` has the newest data part of each type and id, from any message.
import { getToolName, isToolUIPart } from 'ai';
import { useState } from 'react';
import { explain, request } from './open-chat.js';

export function Part(props) {
  const { part, latest } = props;
  const { discarded, forgotten, question } = part.providerMetadata?.midturn ?? {};
  if (question) return <Question {...props} {...question} />;
  if (part.type === 'text') return !discarded && <p className={forgotten && 'faint'}>{part.text}</p>;
  if (part.type === 'file' && part.mediaType.startsWith('image/')) return <img src={part.url} alt={part.filename} />;
  if (part.type === 'file') return <p>File: {part.filename}</p>;
  if (part.type === 'data-steer') return <Receipt steer={latest.get(`data-steer ${part.id}`)} />;
  if (part.type === 'data-turn') return <TurnEnd {...props} turn={part.data} />;
  if (part.type === 'tool-plan' && part.state === 'output-available') return <Plan steps={part.input.steps} />;
  return isToolUIPart(part) && part.type !== 'tool-midturn_poll' && <Call {...props} />;
}

function Call({ part: asShown, latest, chat, drawChild }) {
  const part = { ...asShown, ...latest.get(`data-call ${asShown.toolCallId}`) };
  const { child_id, reason } = part.callProviderMetadata?.midturn ?? {};
  const task = latest.get(`data-task ${part.toolCallId}`);
  const output = part.errorText ?? part.output;
  return (
    <div className="call">
      <pre>
        {child_id && 'Sub-agent: '}
        <b>{getToolName(part)}</b> {JSON.stringify(part.input)}
        {typeof output === 'string' && `\n${output}`}
        {part.state === 'output-denied' && '\nDenied'}
      </pre>
      {part.state === 'approval-requested' && (
        <>
          {reason && <p>{reason}</p>}
          {[true, false].map((approved) => (
            <button
              type="button"
              key={String(approved)}
              onClick={() => chat.addToolApprovalResponse({ id: part.approval.id, approved })}
            >
              {approved ? 'Approve' : 'Deny'}
            </button>
          ))}
        </>
      )}
      {task && <Child id={task.child_id} latest={latest} draw={drawChild} />}
    </div>
  );
}

/** A child is a chat of its own. It is opened on demand, since browsers allow few streams at once. */
function Child({ id, latest, draw }) {
  const [isOpen, setOpen] = useState(false);
  const relays = [...latest.values()].flatMap(({ relays = [] }) => relays.filter((each) => each.session_id === id));
  return (
    <details onToggle={({ currentTarget }) => setOpen(currentTarget.open)}>
      <summary>Sub-agent{relays.length > 0 && `: steer ${relays.map(({ status }) => status).join(', ')}`}</summary>
      {isOpen && draw(id)}
    </details>
  );
}

function Receipt({ steer }) {
  return steer.via !== 'answer' && <small>The steer is {steer.status}.</small>;
}

const MARKS = { pending: '○', in_progress: '◐', completed: '●' };

function Plan({ steps }) {
  return <p className="call">{steps.map(({ text, status }) => `${MARKS[status]} ${text}`).join('\n')}</p>;
}

/** An answer is an ordinary message, so typing works too. */
function Question({ chat, isLast, question, options, multiple }) {
  const answer = (form) => form.has('choice') && void chat.sendMessage({ text: form.getAll('choice').join(', ') });
  return (
    <form action={answer} className="question">
      <p>{question}</p>
      {isLast &&
        options?.map((option) => (
          <label key={option}>
            <input type={multiple ? 'checkbox' : 'radio'} name="choice" value={option} /> {option}
          </label>
        ))}
      {isLast && options?.length > 0 && <button type="submit">Answer</button>}
    </form>
  );
}

function TurnEnd({ turn, sessionId, isChild }) {
  const how = turn.reason === 'user' ? 'Stopped.' : (turn.error?.message ?? `The turn ${ENDS[turn.status]}.`);
  return (
    <small>
      {how} {typeof turn.cost === 'number' && `It cost ${turn.cost.toFixed(4)}. `}
      {!isChild && <Undo rewinds={`/sessions/${sessionId}/rewinds`} turnId={turn.id} />}
    </small>
  );
}

const ENDS = { completed: 'is done', interrupted: 'was interrupted', cancelled: 'was cancelled' };

function Undo({ rewinds, turnId }) {
  const [{ id, note }, setResult] = useState({});
  const undo = async () => {
    const { restored, conflicts } = await request('POST', rewinds, { turn_id: turnId, dry_run: true });
    const left = conflicts.length > 0 ? ` These have changed since, and stay: ${conflicts.join(', ')}.` : '';
    if (restored.length === 0) return { note: `There is nothing to undo.${left}` };
    if (!confirm(`Put back ${restored.join(', ')}?${left}`)) return {};
    const rewind = await request('POST', rewinds, { turn_id: turnId });
    return { id: rewind.id, note: `Put back ${rewind.restored.join(', ')}.` };
  };
  const redo = () => request('POST', `${rewinds}/${id}/undo`).then(() => ({}));
  const act = () => (id ? redo() : undo()).then(setResult, (error) => setResult({ id, note: explain(error) }));
  return (
    <>
      <button type="button" onClick={act}>
        {id ? 'Redo' : 'Undo from here'}
      </button>{' '}
      {note}
    </>
  );
}
