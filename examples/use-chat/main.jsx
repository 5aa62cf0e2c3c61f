// The AI SDK's useChat, unchanged. A message that is sent while the agent works is a steer.
//
//   npm start
//   npx vite examples/use-chat    # in a second terminal; then open http://localhost:5173/#TOKEN
//
// `node dist/cli.js token` prints a token. In a product, give the page an owner's: see ../product.mjs.
import { useChat } from '@ai-sdk/react';
import {
  DefaultChatTransport,
  getToolName,
  isToolUIPart,
  lastAssistantMessageIsCompleteWithApprovalResponses,
} from 'ai';
import { createRoot } from 'react-dom/client';

const id = 'example';
const headers = { authorization: `Bearer ${location.hash.slice(1)}` };
const transport = new DefaultChatTransport({ api: '/chat', headers });

function Call({ part, answer }) {
  const output = part.errorText ?? part.output;
  return (
    <>
      <pre>
        {part.callProviderMetadata?.midturn?.child_id && 'Sub-agent: '}
        {getToolName(part)} {JSON.stringify(part.input)}
        {typeof output === 'string' && `\n${output}`}
        {part.state === 'output-denied' && '\nDenied'}
      </pre>
      {part.state === 'approval-requested' &&
        answer &&
        [true, false].map((approved) => (
          <button type="button" key={String(approved)} onClick={() => answer({ id: part.approval.id, approved })}>
            {approved ? 'Approve' : 'Deny'}
          </button>
        ))}
    </>
  );
}

function Part({ part, answer }) {
  if (part.type === 'text') return !part.providerMetadata?.midturn?.discarded && <p>{part.text}</p>;
  if (part.type === 'data-steer') return <small>Your steer is {part.data.status}.</small>;
  return isToolUIPart(part) && <Call part={part} answer={answer} />;
}

function Chat({ history }) {
  const { messages, sendMessage, addToolApprovalResponse, error } = useChat({
    id,
    transport,
    messages: history,
    resume: true,
    sendAutomaticallyWhen: lastAssistantMessageIsCompleteWithApprovalResponses,
  });
  const send = (form) => void sendMessage({ text: form.get('text') });
  // The hook's own `stop` only hangs up. This ends the turn, and with it the stream.
  const sessionId = messages.findLast(({ metadata }) => metadata)?.metadata.session_id;
  const interrupt = () => fetch(`/sessions/${sessionId}/interrupt`, { method: 'POST', headers });
  return (
    <>
      {messages.map(({ id, role, parts }) => (
        <article key={id} className={role}>
          {parts.map((part, index) => (
            <Part key={index} part={part} answer={id === messages.at(-1).id && addToolApprovalResponse} />
          ))}
        </article>
      ))}
      {error && <p role="alert">{error.message}</p>}
      <form action={send}>
        <input name="text" aria-label="Message" placeholder="Ask, or steer it while it works" required />
        <button type="submit">Send</button>
        <button type="button" onClick={interrupt}>
          Stop
        </button>
      </form>
    </>
  );
}

const { data, detail } = await (await fetch(`/chat/${id}/messages`, { headers })).json();
createRoot(document.querySelector('main')).render(data ? <Chat history={data} /> : <p role="alert">{detail}</p>);
