import type { Context } from 'hono';
import type * as z from 'zod';
import type { AccessTokens, Bearer } from '../auth/access-tokens.ts';
import type { Settings } from '../config.ts';
import { digest } from '../ids.ts';
import { largeJson } from '../large-json.ts';
import type { Logger, TurnRequests } from '../log.ts';
import type { Metrics } from '../metrics.ts';
import type { ErrorCode } from '../protocol/errors.ts';
import { isObject } from '../protocol/text.ts';
import type { Scope } from '../protocol/tokens.ts';
import type { SpanRef } from '../protocol/trace-context.ts';
import type { Changed, Command, RequestKey, SessionService } from '../sessions/service.ts';
import { inSeconds } from '../time.ts';
import type { Connection } from './transport/connection.ts';
import type { InFlight } from './transport/in-flight.ts';
import type { Places } from './transport/places.ts';

/** What routes work with. */
export interface Services {
  sessions: SessionService;
  tokens: AccessTokens;
  metrics: Metrics;
  inFlight: InFlight;
  places: Places;
  settings: Settings;
  log: Logger;
  turnRequests: TurnRequests;
}

/**
 * Who may call a route, besides the operator. A scope is one that a token must have for the session in the path;
 * `server` takes the server-wide read token, `overview` an owner's too, and `any` every valid token.
 */
export type Access = 'public' | 'any' | 'overview' | 'server' | Scope | 'operator';

type ParamsOf<Path> = Path extends `${string}:${infer Name}/${infer Rest}`
  ? Name | ParamsOf<Rest>
  : Path extends `${string}:${infer Name}{${string}}`
    ? Name
    : Path extends `${string}:${infer Name}`
      ? Name
      : never;

/** A request that has been authorised and validated. */
export interface ApiRequest<Params extends string = string, Query = unknown, Body = unknown> extends Services {
  params: Record<Params, string>;
  query: Query;
  body: Body;
  /** Undefined on a public route. */
  bearer: Bearer | undefined;
  /** The id that log lines have as `request_id`. */
  requestId: string;
  /** Returns the span that sent the request, if any. */
  caller(): SpanRef | undefined;
  connection: Connection;
  context: Context;
  /** Makes a change, once for each `Idempotency-Key`, and returns what it changed. */
  once(change: (key: RequestKey | undefined) => Promise<Changed>): Promise<Changed>;
  /** Sends a command through `once` to the session in the path, and returns the id of what it changed. */
  send(command: Command): Promise<string>;
}

/** What a status carries: JSON of a schema, events, a chat's chunks, nothing, or content of a media type. */
export type Payload =
  z.ZodType | 'events' | 'chunks' | 'none' | `text/${'plain' | 'html'}` | 'application/octet-stream';

/** One description serves the router, the access check, validation and the OpenAPI document. */
export interface Route<Path extends string = string, Query = unknown, Body = unknown> {
  method: 'GET' | 'POST' | 'PUT' | 'PATCH' | 'DELETE';
  path: Path;
  /** The route's name in the OpenAPI document. */
  id: string;
  summary: string;
  access: Access;
  query?: z.ZodType<Query> & z.ZodObject;
  /** Any query passes, since other sites add theirs to the links that people open. */
  ignoresQuery?: boolean;
  body?: z.ZodType<Body> & { shape: z.ZodRawShape };
  /** The body may also be plain text or a form. */
  takesText?: boolean;
  /** The body is any bytes, which the handler reads from the request itself. */
  takesBytes?: boolean;
  /** The request headers that the handler reads, and what each means. */
  headers?: Record<string, string>;
  /** A null in the body clears its field, where elsewhere it means that the field is absent. */
  clearsOnNull?: boolean;
  /** A scoped token may come as `?token=`, since EventSource cannot set a header. */
  takesUrlToken?: boolean;
  /** The answer is shown once, so it cannot be replayed for an `Idempotency-Key`. */
  isSecret?: boolean;
  /** Of a pair of payloads, the second is sent only to a caller who asks for it. */
  responses: Record<number, Payload | [Payload, Payload]>;
  /** The route's refusals, besides those that follow from its access, path, query and body. */
  refusals?: ErrorCode[];
  handle(req: ApiRequest<ParamsOf<Path>, Query, Body>): Promise<Response> | Response;
}

export const route = <Path extends string, Query, Body>(
  method: Route['method'],
  path: Path,
  rest: Omit<Route<Path, Query, Body>, 'method' | 'path'>,
) => ({ method, path, ...rest }) as unknown as Route;

const LONG_PAYLOADS: unknown[] = ['events', 'text/event-stream', 'application/octet-stream'];

/** Whether a route's requests always stay open for long. Those of a route that takes `wait` do if they ask to. */
export const staysOpen = ({ takesBytes, responses }: Route): boolean =>
  !!takesBytes || LONG_PAYLOADS.includes(responses[200]);

export function json(value: unknown, status = 200, type = 'application/json'): Response | Promise<Response> {
  const respond = (body: string | Buffer<ArrayBuffer>) =>
    new Response(body, { status, headers: { 'content-type': type } });
  return largeJson(value)?.then((parts) => respond(Buffer.concat(parts))) ?? respond(JSON.stringify(value));
}

export const noContent = (): Response => new Response(null, { status: 204 });

const KEPT_SECONDS = 24 * 3600;

/** The same fields in another order are the same body. */
const canonical = (body: unknown): string =>
  JSON.stringify(body ?? {}, (_, value) =>
    isObject(value) ? Object.fromEntries(Object.entries(value).sort(([a], [b]) => (a < b ? -1 : 1))) : value,
  );

/** What is stored for an `Idempotency-Key`: only digests. Each owner has keys of its own. */
export const requestKey = (owner: string | null, path: string, key: string, body: unknown): RequestKey => ({
  key: digest(owner === null ? `${path}\n${key}` : JSON.stringify([owner, path, key])),
  // Salted with the key, which is not stored, so that the digest cannot confirm a guess at a steer's words.
  body: digest(`${key}\n${canonical(body)}`),
  expires_at: inSeconds(KEPT_SECONDS),
});
