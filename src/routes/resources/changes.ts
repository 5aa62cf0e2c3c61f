import type { RewindRequest } from '../../checkpoints/messages.ts';
import { ChangePage, ChangesQuery, DiffQuery, ListedRewind, Rewind, StartRewind } from '../../protocol/changes.ts';
import { NoFields } from '../../protocol/content.ts';
import { ListQuery, pageOf } from '../../protocol/queries.ts';
import { type ApiRequest, json, route } from '../route.ts';

/** A patch has the model's text, which no browser may take for a page. */
const PATCH_HEADERS = { 'content-type': 'text/plain; charset=utf-8', 'x-content-type-options': 'nosniff' };

async function whenEnded({ params: { id }, sessions, context }: ApiRequest<'id'>, rewindId: string): Promise<Rewind> {
  await sessions.node.rewindEnded(id, rewindId, context.req.raw.signal);
  return sessions.changes.rewind(id, rewindId);
}

const rewind = async (req: ApiRequest<'id'>, request: RewindRequest) =>
  json(await whenEnded(req, await req.send({ type: 'rewind', request })), 201);

export const changeRoutes = [
  route('GET', '/sessions/:id/changes', {
    id: 'listChanges',
    summary: 'List what the agent has changed in the workdir: in all, in a turn or in a step',
    access: 'files',
    query: ChangesQuery,
    responses: { 200: ChangePage },
    refusals: ['child_session'],
    handle: async ({ params, query, sessions }) => json(await sessions.changes.list(params.id, query)),
  }),
  route('GET', '/sessions/:id/diff', {
    id: 'getDiff',
    summary: 'Get the same changes as a patch that `git apply` takes',
    access: 'files',
    query: DiffQuery,
    responses: { 200: 'text/plain' },
    refusals: ['too_large', 'child_session'],
    handle: async ({ params, query, sessions }) =>
      new Response(await sessions.changes.diff(params.id, query), { headers: PATCH_HEADERS }),
  }),
  route('POST', '/sessions/:id/rewinds', {
    id: 'rewind',
    summary: "Put files back as they were before a turn or a step, without overwriting anyone else's work",
    access: 'files',
    body: StartRewind,
    responses: { 200: Rewind, 201: Rewind },
    refusals: ['session_busy', 'no_checkpoint', 'child_session'],
    async handle(req) {
      const { params, body, sessions } = req;
      const request = await sessions.changes.admitRewind(params.id, body);
      return body.dry_run ? json(await sessions.changes.preview(params.id, request)) : rewind(req, request);
    },
  }),
  route('GET', '/sessions/:id/rewinds', {
    id: 'listRewinds',
    summary: 'List rewinds, so that one can be read or undone',
    access: 'files',
    query: ListQuery,
    responses: { 200: pageOf(ListedRewind) },
    refusals: ['child_session'],
    handle: async ({ params, query, sessions }) => json(await sessions.changes.rewinds(params.id, query)),
  }),
  route('GET', '/sessions/:id/rewinds/:rewind_id', {
    id: 'getRewind',
    summary: 'Get what a rewind did, once it has ended',
    access: 'files',
    responses: { 200: Rewind },
    refusals: ['no_checkpoint', 'child_session'],
    handle: async (req) => json(await whenEnded(req, req.params.rewind_id)),
  }),
  route('POST', '/sessions/:id/rewinds/:rewind_id/undo', {
    id: 'undoRewind',
    summary: 'Take a rewind back, with another rewind',
    access: 'files',
    body: NoFields,
    responses: { 201: Rewind },
    refusals: ['session_busy', 'no_checkpoint', 'child_session'],
    handle: async (req) => rewind(req, await req.sessions.changes.admitUndo(req.params.id, req.params.rewind_id)),
  }),
];
