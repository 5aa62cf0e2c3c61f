import type { IncomingMessage, ServerResponse } from 'node:http';
import type * as z from 'zod';
import type { Records } from '../agent/records.ts';
import type { Runtime } from '../agent/runtime.ts';
import type { Sessions } from '../agent/sessions.ts';
import type { Bearer, Tokens } from '../auth/access-tokens.ts';
import type { Metrics } from '../metrics.ts';
import type { ErrorCode } from '../protocol/errors.ts';
import type { Scope } from '../protocol/tokens.ts';
import type { Act } from './idempotency.ts';

/** What routes work with. */
export interface Services {
  runtime: Runtime;
  sessions: Sessions;
  records: Records;
  tokens: Tokens;
  metrics: Metrics;
}

/**
 * Who may call a route, besides the operator. A scope is one that a token must have for the session in the path;
 * `overview` takes the server-wide read token, and `any` every valid token.
 */
export type Access = 'public' | 'any' | 'overview' | Scope | 'operator';

type ParamsOf<Path> = Path extends `${string}:${infer Name}/${infer Rest}`
  ? Name | ParamsOf<Rest>
  : Path extends `${string}:${infer Name}`
    ? Name
    : never;

/** A request that has been authorised and validated. */
export interface Call<Params extends string = string, Query = unknown, Body = unknown> extends Services {
  params: Record<Params, string>;
  query: Query;
  body: Body;
  /** Undefined on a public route. */
  bearer: Bearer | undefined;
  incoming: IncomingMessage;
  outgoing: ServerResponse;
  /** Makes a change, once for each `Idempotency-Key`, and waits for its commit. Gives the id of what it changed. */
  once(act: Act): Promise<string>;
}

/** What a status carries: JSON of a schema, events, nothing, or text of a media type. */
export type Payload = z.ZodType | 'events' | 'none' | 'text/plain' | 'text/html';

/** One description serves the router, the access check, validation and the OpenAPI document. */
export interface Route<Path extends string = string, Query = unknown, Body = unknown> {
  method: 'GET' | 'POST' | 'PATCH' | 'DELETE';
  path: Path;
  /** Its name in the OpenAPI document. */
  id: string;
  summary: string;
  access: Access;
  query?: z.ZodType<Query> & z.ZodObject;
  body?: z.ZodType<Body> & { shape: z.ZodRawShape };
  /** The body may also be plain text or a form. */
  takesText?: boolean;
  /** A null in the body clears its field, where elsewhere it means that the field is absent. */
  clearsOnNull?: boolean;
  /** A scoped token may come as `?token=`, since EventSource cannot set a header. */
  takesUrlToken?: boolean;
  /** The answer is shown once, so it cannot be replayed for an `Idempotency-Key`. */
  isSecret?: boolean;
  responses: Record<number, Payload | Payload[]>;
  /** Its refusals, besides those that follow from its access, path, query and body. */
  refusals?: ErrorCode[];
  handle(call: Call<ParamsOf<Path>, Query, Body>): Promise<Response> | Response;
}

export const route = <Path extends string, Query, Body>(definition: Route<Path, Query, Body>): Route =>
  definition as unknown as Route;

export const json = (value: unknown, status = 200, type = 'application/json'): Response =>
  new Response(JSON.stringify(value), { status, headers: { 'content-type': type } });

export const noContent = (): Response => new Response(null, { status: 204 });
