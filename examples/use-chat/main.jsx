// The AI SDK's useChat, unchanged. A message that is sent while the agent works is a steer.
//
//   npm start
//   npx vite examples/use-chat    # in a second terminal; then open http://localhost:5173/#TOKEN
//
// `node dist/cli.js token` prints a token, and `?chat=ID` opens another chat. In a product, give the page an owner's
// token: see ../product.mjs.
import { useChat } from '@ai-sdk/react';
import { convertFileListToFileUIParts } from 'ai';
import { useEffect, useState } from 'react';
import { createRoot } from 'react-dom/client';
import { catchUp, explain, openChat, request } from './open-chat.js';
import { Part } from './parts.jsx';

function Conversation({ id, isChild }) {
  const [{ chat, error }, setLoaded] = useState({});
  useEffect(() => {
    const opened = openChat(id).then(
      (chat) => ({ chat }),
      (error) => ({ error }),
    );
    const refresh = () => opened.then(({ chat }) => chat && catchUp(chat));
    void opened.then(setLoaded);
    addEventListener('focus', refresh);
    return () => {
      removeEventListener('focus', refresh);
      void opened.then(({ chat }) => chat?.stop());
    };
  }, [id]);
  return chat ? <Messages chat={chat} isChild={isChild} /> : error && <p role="alert">{explain(error)}</p>;
}

const drawChild = (id) => <Conversation id={id} isChild />;

function Messages({ chat, isChild }) {
  const { messages, error } = useChat({ chat, experimental_throttle: 50 });
  const parts = messages.flatMap((message) => message.parts);
  const latest = new Map(parts.flatMap(({ type, id, data }) => (data ? [[`${type} ${id}`, data]] : [])));
  const sessionId = messages.findLast(({ metadata }) => metadata)?.metadata.session_id;
  const isWorking = sessionId !== undefined && parts.at(-1)?.type !== 'data-turn';
  const lastSaid = isWorking && parts.findLast(({ type }) => type === 'text');
  const shared = { chat, latest, sessionId, isChild, drawChild };
  return (
    <>
      {messages.map(({ id, role, parts: own }) => (
        <article key={id} className={role}>
          {own.map((part, index) => (
            <Part key={index} part={part} isLast={part === lastSaid} {...shared} />
          ))}
        </article>
      ))}
      {error && (
        <p role="alert">
          {explain(error)}{' '}
          <button type="button" onClick={() => chat.regenerate()}>
            Retry
          </button>
        </p>
      )}
      {(isWorking || !isChild) && <Composer {...shared} isWorking={isWorking} />}
    </>
  );
}

function Composer({ chat, sessionId, isChild, isWorking }) {
  const [failure, setFailure] = useState();
  const send = async (event) => {
    event.preventDefault();
    const form = event.currentTarget;
    const { text, attached, undo } = form.elements;
    const [message, body] = [{ text: text.value }, undo?.checked ? { intent: 'redirect', undo_from_step: 1 } : {}];
    const reading = convertFileListToFileUIParts(attached.files);
    form.reset();
    setFailure();
    await chat.sendMessage({ ...message, files: await reading }, { body });
  };
  // The hook's own `stop` only hangs up. This ends the turn. A page that waits for a person has no stream to show that.
  const interrupt = async () => {
    await request('POST', `/sessions/${sessionId}/interrupt`, { clear_queue: true }).then(
      () => setFailure(),
      setFailure,
    );
    await catchUp(chat);
  };
  return (
    <form onSubmit={send} className="composer">
      <input name="text" aria-label="Message" placeholder={isWorking ? 'Steer or answer' : 'Ask'} required />
      <button type="submit">Send</button>
      {isWorking && (
        <button type="button" onClick={interrupt}>
          Stop
        </button>
      )}
      <small>
        <input name="attached" aria-label="Files" type="file" multiple />
        {isWorking && !isChild && (
          <label>
            <input name="undo" type="checkbox" /> First undo this turn's changes
          </label>
        )}
        {isWorking && failure && <p role="alert">{explain(failure)}</p>}
      </small>
    </form>
  );
}

const id = new URLSearchParams(location.search).get('chat') ?? 'example';
createRoot(document.querySelector('main')).render(<Conversation id={id} />);
