import { OpenAPIHono, type RouteConfig } from '@hono/zod-openapi';
import * as z from 'zod';
import { version } from '../package.ts';
import { type ErrorCode, hasRetryAfter, STATUS_OF } from '../protocol/errors.ts';
import { Event } from '../protocol/events.ts';
import { Problem } from '../protocol/problem.ts';
import { Scope } from '../protocol/tokens.ts';
import { ToolDefinition } from '../protocol/tools.ts';
import type { Access, Payload, Route } from './route.ts';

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
    "For the AI SDK's `useChat`. Each needs the scope that the session's own route would. The parts of a " +
    'message are described under `UiMessage`. A message that the edge of a page cuts is in both pages.',
  Tokens: 'Scoped tokens expire, can be revoked, and are stored only as hashes.',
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

const BYTES = { 'application/octet-stream': { schema: { type: 'string', format: 'binary' } } } as const;

const optionalText = (description: string) => z.string().optional().describe(description);
const header = (description: string) => ({ description, schema: { type: 'string' } });

const REQUEST_ID = { 'X-Request-Id': header("The request's id, which the server's log has as `request_id`") };

/** The parts of a JSON Schema that are touched up after it has been generated. */
interface Schema {
  type?: string | string[];
  enum?: unknown[];
  description?: string;
  properties?: Record<string, Schema>;
  required?: string[];
  oneOf?: Schema[];
  anyOf?: Schema[];
}

/** The OpenAPI document, made from the routes' own schemas. */
export function describeApi(table: Record<string, Route[]>): object {
  const api = new OpenAPIHono();
  const registry = api.openAPIRegistry;
  registry.registerComponent('securitySchemes', 'bearer', { type: 'http', scheme: 'bearer' });
  registry.registerComponent('securitySchemes', 'urlToken', { type: 'apiKey', in: 'query', name: 'token' });
  const routes = Object.keys(TAGS).flatMap((tag) => table[tag]?.map((route) => ({ route, tag })) ?? []);
  for (const { route, tag } of routes) registry.registerPath(describeRoute(route, tag));
  const generated = api.getOpenAPI31Document({
    openapi: '3.1.0',
    info: { title: 'Midturn', version: version(), description: INTRODUCTION },
    // Paths are relative to this document, so that they hold under any prefix.
    servers: [{ url: '.' }],
    tags: Object.entries(TAGS).map(([name, description]) => ({ name, description })),
  });

  const named = (schema: z.ZodType | undefined) =>
    (generated.components?.schemas?.[schema?.meta()?.id ?? ''] ?? {}) as Schema;
  for (const body of [ToolDefinition, ...routes.map(({ route }) => route.body)]) allowNulls(named(body));
  const id = { type: 'string', description: "In NDJSON, what SSE's `id:` has" };
  for (const event of named(Event).oneOf ?? []) event.properties = { ...event.properties, id };
  return generated;
}

/** A body's nulls are taken out before it is validated, so its schema does not know that they are allowed. */
function allowNulls({ properties = {}, required = [] }: Schema): void {
  for (const [name, field] of Object.entries(properties)) {
    if (required.includes(name)) continue;
    field.anyOf?.push({ type: 'null' });
    if (typeof field.type !== 'string') continue;
    field.type = [field.type, 'null'];
    field.enum?.push(null);
  }
}

const isIdempotent = ({ method, isSecret }: Route) => method === 'POST' && !isSecret;

function describeRoute(route: Route, tag: string): RouteConfig {
  const { method, body, query, access } = route;
  const path = route.path.replace(/{.*}/, '');
  const names = [...path.matchAll(/:(\w+)/g)].map(([, name]) => name);
  const headers = {
    ...(isIdempotent(route) && {
      'Idempotency-Key': optionalText(
        'A repeat within 24 hours does nothing new, and returns the same resource. A key belongs to its path and ' +
          "its token's owner, and a refused request does not use it up",
      ),
    }),
    ...(query?.shape.after && { 'Last-Event-ID': optionalText('The id of the last event seen') }),
    ...Object.fromEntries(Object.entries(route.headers ?? {}).map(([name, meaning]) => [name, optionalText(meaning)])),
  };
  return {
    method: method.toLowerCase() as RouteConfig['method'],
    path: path.replace(/:(\w+)/g, '{$1}'),
    operationId: route.id,
    summary: route.summary,
    description: WHO[access] ?? `Needs the scope \`${access}\`.`,
    tags: [tag],
    security: access === 'public' ? [] : [{ bearer: [] }, ...(route.takesUrlToken ? [{ urlToken: [] }] : [])],
    request: {
      params: z.object(Object.fromEntries(names.map((name) => [name, z.string()]))),
      query: query?.extend(typedParameters(query.shape)),
      headers: z.object(headers),
      body: route.takesBytes ? { content: BYTES } : body && describeBody(body, route),
    },
    responses: { ...describeSuccesses(route), ...describeProblems(route) },
  };
}

/** A query is parsed from strings, but its parameters are described as what they mean. */
function typedParameters(shape: z.ZodRawShape): z.ZodRawShape {
  const parameters = Object.entries(shape).flatMap(([name, field]) => {
    const meant = z.toJSONSchema(field, { io: 'output' });
    return meant.type === 'boolean' || meant.type === 'number' ? [[name, z.fromJSONSchema(meant).optional()]] : [];
  });
  return Object.fromEntries(parameters);
}

function describeBody(schema: NonNullable<Route['body']>, { takesText }: Route) {
  const [example] = (schema.meta()?.examples ?? []) as unknown[];
  const asText = {
    'text/plain': { schema: z.string().describe('The `text`') },
    'application/x-www-form-urlencoded': { schema },
    'multipart/form-data': { schema },
  };
  return {
    required: takesText || !schema.safeParse({}).success,
    content: { 'application/json': { schema, example }, ...(takesText && asText) },
  };
}

function describeSuccesses(route: Route): RouteConfig['responses'] {
  const replayed = isIdempotent(route) && { 'Idempotent-Replayed': header('`true` if the request was a repeat') };
  const headers = { ...REQUEST_ID, ...replayed };
  const entries = Object.entries(route.responses).map(([status, payloads]) => {
    const content = payloads !== 'none' && Object.assign({}, ...[payloads].flat().map(contentOf));
    return [status, { description: SUCCESS[status], headers, ...(content && { content }) }];
  });
  return Object.fromEntries(entries);
}

function contentOf(payload: Payload): object {
  if (payload === 'application/octet-stream') return BYTES;
  if (payload === 'events')
    return { 'text/event-stream': { schema: Event }, 'application/x-ndjson': { schema: Event } };
  return typeof payload === 'string'
    ? { [payload]: { schema: z.string() } }
    : { 'application/json': { schema: payload } };
}

/** The codes that a route names, and those that follow from its access, path, query and body. */
function codesOf(route: Route): ErrorCode[] {
  const { access, body, ignoresQuery, path, refusals = [] } = route;
  const follows: Partial<Record<ErrorCode, unknown>> = {
    invalid_request: !ignoresQuery,
    unauthorized: access !== 'public',
    forbidden: !['public', 'any', 'read'].includes(access),
    not_found: path.includes(':'),
    idempotency_conflict: isIdempotent(route),
    sandbox_required: access !== 'read' && Scope.safeParse(access).success,
    too_large: body,
    internal_error: true,
    unavailable: true,
  };
  return Problem.shape.code.options.filter((code) => follows[code] || refusals.includes(code));
}

function describeProblems(route: Route): RouteConfig['responses'] {
  const codes = codesOf(route);
  const entries = codes.map((code) => {
    const status = STATUS_OF[code];
    const alike = codes.filter((other) => STATUS_OF[other] === status);
    const response = {
      description: alike.map((other) => `\`${other}\``).join(', '),
      headers: { ...REQUEST_ID, ...(hasRetryAfter(status) && { 'Retry-After': header('Seconds to wait') }) },
      content: { 'application/problem+json': { schema: Problem } },
    };
    return [status, response];
  });
  return Object.fromEntries(entries);
}
