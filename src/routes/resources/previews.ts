import type { PreviewRow } from '../../db/schema.ts';
import { Refusal } from '../../protocol/errors.ts';
import { CreatePreview, Preview } from '../../protocol/previews.ts';
import { ByIdQuery, pageOf } from '../../protocol/queries.ts';
import { type ApiRequest, json, noContent, route } from '../route.ts';

/** A bare domain takes its port from the request, which is right through a tunnel or a container's mapping too. */
function viewOf(
  { id, label, port, expires_at }: PreviewRow,
  request: Pick<ApiRequest, 'settings' | 'context'>,
): Preview {
  const { previewDomain = 'localhost' } = request.settings;
  const isBare = !previewDomain.includes('://');
  const url = new URL(isBare ? `http://${previewDomain}` : previewDomain);
  if (isBare) url.port ||= new URL(request.context.req.url).port;
  url.hostname = `${label}.${url.hostname}`;
  return { id, url: url.href, port, expires_at };
}

export const previewRoutes = [
  route('POST', '/sessions/:id/previews', {
    id: 'createPreview',
    summary: "Make a URL that shows one of the session's dev servers",
    access: 'files',
    body: CreatePreview,
    responses: { 201: Preview },
    refusals: ['preview_unavailable', 'child_session', 'too_many_pending'],
    async handle(req) {
      const { params, body, bearer, sessions, connection, once } = req;
      if (connection.isMounted)
        throw new Refusal('preview_unavailable', 'A mounted server has no port for previews. Let it listen.');
      const token = typeof bearer === 'object' ? bearer : undefined;
      const { id } = await once((key) => sessions.previews.create(params.id, body, token, key));
      return json(viewOf(await sessions.previews.get(params.id, id), req), 201);
    },
  }),
  route('GET', '/sessions/:id/previews', {
    id: 'listPreviews',
    summary: "List a session's previews that have not ended",
    access: 'files',
    query: ByIdQuery,
    responses: { 200: pageOf(Preview) },
    async handle(req) {
      const page = await req.sessions.previews.list(req.params.id, req.query);
      return json({ ...page, data: page.data.map((row) => viewOf(row, req)) });
    },
  }),
  route('DELETE', '/sessions/:id/previews/:preview_id', {
    id: 'deletePreview',
    summary: 'End a preview and its connections',
    access: 'files',
    responses: { 204: 'none' },
    handle: ({ params, sessions }) => sessions.previews.delete(params.id, params.preview_id).then(noContent),
  }),
];
