import type * as z from 'zod';
import { version } from '../package.ts';
import { UiChunk } from '../protocol/chat.ts';
import { type ErrorCode, hasRetryAfter, STATUS_OF } from '../protocol/errors.ts';
import { Event } from '../protocol/events.ts';
import { Problem } from '../protocol/problem.ts';
import { Scope } from '../protocol/tokens.ts';
import { ToolDefinition } from '../protocol/tools.ts';
import { WebhookBody } from '../protocol/webhooks.ts';
import { Components, type JsonSchema } from './components.ts';
import { type Access, type Payload, type Route, staysOpen } from './route.ts';

const INTRODUCTION = [
  'AI agents that you can talk to while they work.',
  'Bodies are JSON, and null for an optional field means that it is absent; in `PATCH /sessions/{id}` it clears.',
  'An unknown field in a body is a 400, and so is an unknown or repeated query parameter.',
  'Bodies are UTF-8, or UTF-16 with a byte-order mark, and are not compressed. Ids are opaque.',
  'Most lists give their oldest items first. Pass `next_cursor` as `cursor` until it is null.',
  'Every error is a `Problem` with a stable `code`. A 2xx means that the change is committed.',
  'Every response has an `X-Request-Id`: the one that was sent, if it is up to 128 letters, digits and `_.:=+/@-`,',
  'or else the trace id of a `traceparent`, or else a new one.',
  'Objects, enums and event types may grow: ignore what you do not know.',
].join(' ');

/** The headings of the route table that belong to the API. The rest serve the dashboard. */
const TAGS: Record<string, string> = {
  Sessions: 'A session is one conversation: a history, a working directory and a queue of turns.',
  Turns: "A turn is the agent's work on one prompt. A session's turns run one at a time, in order.",
  Steers: 'A steer reaches the model in the turn that is running, and the turn goes on. Each one settles exactly once.',
  'Tool calls': 'What the model has asked for. A call may wait for an approval, or for the client to run it.',
  Jobs: 'A job is a call that goes on in the background: a steer moved it there, or the model started it there.',
  Files:
    "The files in a session's workdir. A `file_path` is percent-encoded UTF-8 that may hold slashes, and no " +
    'link is ever followed. An upload is staged in `.midturn-uploads` and renamed into place, so the last to ' +
    'finish wins. There are no partial or conditional writes. A download is always an attachment, so that a ' +
    'browser never runs a page that a model wrote, and is not a snapshot of a file that is being written.',
  Changes:
    "Checkpoints record what each step's tools changed in the workdir, so that it can be seen and taken back. A " +
    'rewind changes no message, and the model is told of it in its next request.',
  Previews: "A preview shows a session's dev server, WebSockets included, at a host name of its own.",
  Events:
    'Each SSE `data:` line, or NDJSON line, is one `Event`. Resuming from an id gives the rest exactly once. ' +
    'A heartbeat is a comment, or a blank line in NDJSON. A stream ends when its session is deleted, its ' +
    'token expires or is revoked, the server stops or fails to commit, or its viewer stalls.',
  Chat:
    "For the AI SDK's `useChat`. Each needs the scope that the session's own route would. Each `data:` line " +
    'of a stream is a `UiChunk`. A page of messages has whole turns, unless one is over 8 MiB.',
  Tokens: 'Scoped tokens expire, can be revoked, and are stored only as hashes.',
  Owners: "Limits and usage over all of an owner's sessions.",
  Operations: 'For load balancers, Prometheus and code generators.',
};

const WHO: Partial<Record<Access, string>> = {
  public: 'Needs no token.',
  any: 'Takes any token.',
  overview: "Needs the operator's token, a server-wide one or an owner's.",
  server: "Needs the operator's token or a server-wide one.",
  operator: "Needs the operator's token.",
  sessions: "Needs the operator's token, or an owner's with the scope `sessions`.",
};

const SUCCESS: Record<string, string> = {
  200: 'Done',
  201: 'Created',
  202: 'Accepted',
  204: 'Done',
  206: 'The range',
  304: 'Not modified',
};

const TEXT = { type: 'string' };
const BYTES = { 'application/octet-stream': { schema: { type: 'string', format: 'binary' } } } as const;

const header = (description: string) => ({ description, schema: TEXT });

const REQUEST_ID = { 'X-Request-Id': header("The request's id, which the server's log has as `request_id`") };

/** The OpenAPI document, made from the routes' own schemas. */
export function describeApi(table: Record<string, Route[]>): object {
  const components = new Components();
  const paths: Record<string, object> = {};
  for (const tag of Object.keys(TAGS)) {
    for (const route of table[tag] ?? []) {
      const path = route.path.replace(/{.*}/, '').replace(/:(\w+)/g, '{$1}');
      paths[path] = { ...paths[path], [route.method.toLowerCase()]: describeRoute(route, tag, components) };
    }
  }
  const named = (schema: z.ZodType) => components.resolve(components.schemaOf(schema));
  allowNulls(named(ToolDefinition));
  const id = { type: 'string', description: "In NDJSON, what SSE's `id:` has" } as const;
  for (const event of Event.options.map(named)) event.properties = { ...event.properties, id };
  const securitySchemes = {
    bearer: { type: 'http', scheme: 'bearer' },
    urlToken: { type: 'apiKey', in: 'query', name: 'token' },
  };
  return {
    openapi: '3.1.0',
    info: { title: 'Midturn', version: version(), description: INTRODUCTION },
    // Paths are relative to this document, so that they hold under any prefix.
    servers: [{ url: '.' }],
    tags: Object.entries(TAGS).map(([name, description]) => ({ name, description })),
    paths,
    webhooks: { event: { post: describeWebhook(components) } },
    components: { securitySchemes, schemas: components.schemas },
  };
}

const WEBHOOK_HEADERS = ['webhook-id', 'webhook-timestamp', 'webhook-signature'];

const describeWebhook = (components: Components) => ({
  summary: 'What the server posts to `MIDTURN_WEBHOOK_URL`, signed as a Standard Webhook',
  parameters: WEBHOOK_HEADERS.map((name) => ({ name, in: 'header', required: true, schema: TEXT })),
  requestBody: { required: true, content: { 'application/json': { schema: components.schemaOf(WebhookBody) } } },
  responses: { '2XX': { description: 'Delivered' }, 410: { description: 'Refused for good. All else is tried again' } },
});

/** A body's nulls are taken out before it is validated, so its schema does not know that they are allowed. */
function allowNulls({ properties = {}, required = [] }: JsonSchema): void {
  for (const [name, field] of Object.entries(properties)) {
    if (required.includes(name) || typeof field === 'boolean') continue;
    const { description, ...schema } = field;
    const variants = schema.anyOf ?? [schema];
    if (variants.some(({ type }) => [type].flat().includes('null'))) continue;
    properties[name] = { anyOf: [...variants, { type: 'null' }], description };
  }
}

const isIdempotent = ({ method, isSecret }: Route) => method === 'POST' && !isSecret;

function describeRoute(route: Route, tag: string, components: Components): object {
  const { body, access } = route;
  return {
    operationId: route.id,
    summary: route.summary,
    description: WHO[access] ?? `Needs the scope \`${access}\`.`,
    tags: [tag],
    security: access === 'public' ? [] : [{ bearer: [] }, ...(route.takesUrlToken ? [{ urlToken: [] }] : [])],
    parameters: describeParameters(route, components),
    requestBody: route.takesBytes ? { required: true, content: BYTES } : body && describeBody(body, route, components),
    responses: { ...describeSuccesses(route, components), ...describeProblems(route, components) },
  };
}

function describeParameters(route: Route, components: Components): object[] {
  const { path, query } = route;
  const headers: Record<string, string> = {
    ...(isIdempotent(route) && {
      'Idempotency-Key':
        'A repeat within 24 hours does nothing new, and returns the same resource. A key belongs to its path and ' +
        "its token's owner, and a refused request does not use it up",
    }),
    ...(query && 'after' in query.shape && { 'Last-Event-ID': 'The id of the last event seen' }),
    ...route.headers,
  };
  return [
    ...[...path.matchAll(/:(\w+)/g)].map(([, name]) => ({ name, in: 'path', required: true, schema: TEXT })),
    ...Object.entries<z.ZodType>(query?.shape ?? {}).map(([name, field]) => {
      // A query is parsed from strings, but its parameters are described as what they mean.
      const { description, ...schema } = components.schemaOf(field, 'output');
      return { name, in: 'query', required: !field.safeParse(undefined).success, description, schema };
    }),
    ...Object.entries(headers).map(([name, meaning]) => ({ name, in: 'header', ...header(meaning) })),
  ];
}

/** Only JSON is listed, since generators make unusable code of a body that has several types. */
function describeBody(body: NonNullable<Route['body']>, { takesText }: Route, components: Components) {
  const [example] = (body.meta()?.examples ?? []) as unknown[];
  const schema = components.schemaOf(body);
  allowNulls(components.resolve(schema));
  return {
    description: takesText
      ? 'It may also be a form with these fields, or the `text` alone as `text/plain`.'
      : undefined,
    required: takesText || !body.safeParse({}).success,
    content: { 'application/json': { schema, example } },
  };
}

/** A generated client gets the first payload alone. The others, which a caller has to ask for, are an extension. */
function describeSuccesses(route: Route, components: Components): object {
  const replayed = isIdempotent(route) && { 'Idempotent-Replayed': header('`true` if the request was a repeat') };
  const headers = { ...REQUEST_ID, ...replayed };
  const entries = Object.entries(route.responses).map(([status, payloads]) => {
    const [content, asked] = [payloads].flat().map((payload) => contentOf(payload, components));
    return [status, { description: SUCCESS[status], headers, content, 'x-content-on-request': asked }];
  });
  return Object.fromEntries(entries);
}

function contentOf(payload: Payload, components: Components): object | undefined {
  if (payload === 'none') return undefined;
  if (payload === 'application/octet-stream') return BYTES;
  // A generated client would read a whole SSE stream as one event, if that were its schema.
  const sse = (item: z.ZodType) => ({
    'text/event-stream': { schema: TEXT, 'x-item-schema': components.schemaOf(item) },
  });
  if (payload === 'events') return { ...sse(Event), 'application/x-ndjson': { schema: components.schemaOf(Event) } };
  if (payload === 'chunks') return sse(UiChunk);
  return typeof payload === 'string'
    ? { [payload]: { schema: TEXT } }
    : { 'application/json': { schema: components.schemaOf(payload) } };
}

/** The codes that a route names, and those that follow from its access, path, query and body. */
function codesOf(route: Route): ErrorCode[] {
  const { access, body, ignoresQuery, path, refusals = [] } = route;
  const follows: Partial<Record<ErrorCode, unknown>> = {
    invalid_request: !ignoresQuery,
    unauthorized: access !== 'public',
    forbidden: !['public', 'any', 'read'].includes(access),
    not_found: /:(?!owner)/.test(path),
    idempotency_conflict: isIdempotent(route),
    sandbox_required: access !== 'read' && Scope.safeParse(access).success,
    too_large: body,
    too_many_streams: access !== 'operator' && (staysOpen(route) || route.query?.shape.wait),
    internal_error: true,
    unavailable: true,
  };
  return Problem.shape.code.options.filter((code) => follows[code] || refusals.includes(code));
}

function describeProblems(route: Route, components: Components): object {
  const codes = codesOf(route);
  const entries = codes.map((code) => {
    const status = STATUS_OF[code];
    const alike = codes.filter((other) => STATUS_OF[other] === status);
    const response = {
      description: alike.map((other) => `\`${other}\``).join(', '),
      headers: { ...REQUEST_ID, ...(hasRetryAfter(status) && { 'Retry-After': header('Seconds to wait') }) },
      content: { 'application/problem+json': { schema: components.schemaOf(Problem) } },
    };
    return [status, response];
  });
  return Object.fromEntries(entries);
}
