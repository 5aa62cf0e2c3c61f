import { checkApproval, createSession, forkSession } from '../agent/creation.ts';
import { admitInput, refuseIfTooLong } from '../agent/input.ts';
import { Input, Message } from '../protocol/content.ts';
import { ListQuery, MessagePage, pageOf, SessionsQuery } from '../protocol/queries.ts';
import { CreateSession, ForkSession, Session, UpdateSession } from '../protocol/sessions.ts';
import { json, noContent, route } from './route.ts';

export const sessionRoutes = [
  route({
    method: 'POST',
    path: '/sessions',
    id: 'createSession',
    summary: 'Create a session',
    access: 'operator',
    body: CreateSession,
    responses: { 201: Session },
    refusals: ['sandbox_required'],
    async handle({ body, sessions, records, once }) {
      const id = await once(async () => {
        const session = await createSession(sessions, body);
        return [session, session.row.id];
      });
      return json(await records.session(id), 201);
    },
  }),
  route({
    method: 'GET',
    path: '/sessions',
    id: 'listSessions',
    summary: 'List sessions, newest first',
    access: 'overview',
    query: SessionsQuery,
    responses: { 200: pageOf(Session) },
    handle: async ({ query, records }) => json(await records.sessions(query, query.status)),
  }),
  route({
    method: 'GET',
    path: '/sessions/:id',
    id: 'getSession',
    summary: 'Get a session',
    access: 'read',
    responses: { 200: Session },
    handle: async ({ params, records }) => json(await records.session(params.id)),
  }),
  route({
    method: 'PATCH',
    path: '/sessions/:id',
    id: 'updateSession',
    summary: "Change a session's settings; null clears one",
    access: 'operator',
    body: UpdateSession,
    clearsOnNull: true,
    responses: { 200: Session },
    async handle({ params, body, sessions, records }) {
      const session = await sessions.open(params.id);
      checkApproval(session.row, body.approval ?? []);
      session.update(body);
      await session.journal.committed();
      return json(await records.session(params.id));
    },
  }),
  route({
    method: 'DELETE',
    path: '/sessions/:id',
    id: 'deleteSession',
    summary: 'Interrupt a session and delete it, with the workspace that the server made for it',
    access: 'operator',
    responses: { 204: 'none' },
    async handle({ params, sessions }) {
      await sessions.delete(params.id);
      return noContent();
    },
  }),
  route({
    method: 'GET',
    path: '/sessions/:id/messages',
    id: 'listMessages',
    summary: 'List the stored history, compacted or not',
    access: 'read',
    query: ListQuery,
    responses: { 200: MessagePage },
    handle: async ({ params, query, records }) => json(await records.messages(params.id, query)),
  }),
  route({
    method: 'POST',
    path: '/sessions/:id/messages',
    id: 'injectMessage',
    summary: 'Append a user message without starting a turn',
    access: 'operator',
    body: Input,
    responses: { 201: Message },
    refusals: ['session_busy'],
    async handle({ params, body, runtime, sessions, records, once }) {
      const position = await once(async () => {
        const content = await admitInput(body);
        await refuseIfTooLong(runtime, (await records.settings(params.id)).model, content);
        const session = await sessions.open(params.id);
        session.refuseIfBusy();
        return [session, String(session.history.append({ role: 'user', content, turn_id: null }).position)];
      });
      return json(await records.message(params.id, Number(position)), 201);
    },
  }),
  route({
    method: 'POST',
    path: '/sessions/:id/fork',
    id: 'forkSession',
    summary: 'Make a new session with the history and persisted steers through an ended turn',
    access: 'operator',
    body: ForkSession,
    responses: { 201: Session },
    refusals: ['session_busy'],
    async handle({ params, body, sessions, records, once }) {
      const id = await once(async () => {
        const fork = await forkSession(sessions, params.id, body.turn_id);
        return [fork, fork.row.id];
      });
      return json(await records.session(id), 201);
    },
  }),
];
