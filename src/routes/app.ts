import { randomUUID } from 'node:crypto';
import { STATUS_CODES } from 'node:http';
import { type Context, Hono, type HonoRequest, type MiddlewareHandler } from 'hono';
import { cors } from 'hono/cors';
import { routePath } from 'hono/route';
import type * as z from 'zod';
import { describeIssues, hasRetryAfter, invalid, Refusal, STATUS_OF } from '../protocol/errors.ts';
import type { Problem } from '../protocol/problem.ts';
import type { TurnQuery } from '../protocol/queries.ts';
import { parseTraceparent } from '../protocol/trace-context.ts';
import { callerOf } from '../traces/span-refs.ts';
import { authorise, authoriseBody, ownerOf } from './auth.ts';
import { type ApiRequest, json, noContent, type Route, requestKey, type Services, staysOpen } from './route.ts';
import { ROUTES } from './table.ts';
import { readBody } from './transport/body.ts';
import { type Connection, SHUT_DOWN } from './transport/connection.ts';
import { FILE_HEADERS } from './transport/file-transfer.ts';
import { asksForStream } from './transport/stream.ts';

type Env = { Bindings: Connection; Variables: { requestId: string } };

/** Every request takes one path: access, then validation, then its route. Every refusal leaves by `problem`. */
export function createApp(services: Services): Hono<Env> {
  const { settings, log, inFlight, places } = services;
  const app = new Hono<Env>();

  app.use((c, next) => {
    c.set('requestId', requestIdOf(c.req));
    c.env.setHeader('x-request-id', c.get('requestId'));
    c.env.setHeader('x-content-type-options', 'nosniff');
    return next();
  });
  if (log.isLevelEnabled('debug')) app.use(logRequests(log));
  if (settings.corsOrigins.length > 0) app.use(allowOrigins(settings.corsOrigins));
  app.options('*', noContent);
  for (const route of Object.values(ROUTES).flat())
    app.on(route.method, route.path, async (c) => {
      let freePlace: (() => void) | undefined;
      try {
        const req = await checkRequest(c, route, services);
        if (staysOpen(route) || asksToWait(route, req)) freePlace = places.take(req.bearer);
        return await route.handle(req);
      } finally {
        freePlace?.();
        inFlight.release(c.env);
      }
    });
  // The target is relative, because the app does not know the prefix under which it is served.
  app.get('/docs/', (c) => c.redirect('../docs'));
  app.notFound((c) => {
    const detail = `There is no route ${c.req.method} ${c.req.path.slice(0, 200)}. /docs lists them.`;
    return problem(c, new Refusal('not_found', detail));
  });
  app.onError((error, c) => {
    if (error instanceof Refusal) return problem(c, error);
    log.error({ request_id: c.get('requestId'), err: error }, 'a request failed');
    return problem(c, new Refusal('internal_error', 'The server failed. Its log says why.'));
  });
  return app;
}

function asksToWait(route: Route, { query, context }: ApiRequest): boolean {
  const asked = (query ?? {}) as Partial<TurnQuery>;
  return !!asked.wait || (!!route.query?.shape.stream && asksForStream(asked, context));
}

/** The route's pattern is logged and not the URL, which may contain a token. */
const logRequests =
  (log: Services['log']): MiddlewareHandler<Env> =>
  async (c, next) => {
    await next();
    const fields = { request_id: c.get('requestId'), method: c.req.method, route: routePath(c), status: c.res.status };
    log.debug(fields, 'request');
  };

const allowOrigins = (origins: string[]) =>
  cors({
    origin: (origin) => (origins.includes(origin) || origins.includes('*') ? origin : null),
    allowMethods: ['GET', 'POST', 'PUT', 'PATCH', 'DELETE'],
    allowHeaders: [
      'Authorization',
      'Cache-Control',
      'Content-Type',
      'Idempotency-Key',
      'Last-Event-ID',
      'X-Request-Id',
      'traceparent',
      'tracestate',
      ...FILE_HEADERS.asked,
    ],
    exposeHeaders: ['Idempotent-Replayed', 'Retry-After', 'X-Request-Id', ...FILE_HEADERS.answered],
    maxAge: 7200,
  });

async function checkRequest(c: Context<Env>, route: Route, services: Services): Promise<ApiRequest> {
  const connection = c.env;
  if (connection.isLate) throw new Refusal('unavailable', SHUT_DOWN);
  const params: Record<string, string> = c.req.param();

  const bearer = route.access === 'public' ? undefined : await authorise(services, route, c.req);
  if (!route.ignoresQuery) refuseStrayParameters(route, c.req.queries());
  const query = route.query && validate(route.query, c.req.query());
  const given = route.body && (await readBody(c, route, services));
  authoriseBody(bearer, route, given);
  const body = route.body && validate(route.body, given);
  // A body can take minutes to come, and its token may have been revoked meanwhile.
  if (body && typeof bearer === 'object') await authorise(services, route, c.req);
  const once: ApiRequest['once'] = async (act) => {
    const key = route.method === 'POST' ? c.req.header('idempotency-key') : undefined;
    const changed = await act(key ? requestKey(ownerOf(bearer), c.req.path, key, body) : undefined);
    // The session answers for the body from here on, and the request may go on to wait for a long time.
    services.inFlight.release(connection);
    if (changed.replayed) connection.setHeader('idempotent-replayed', 'true');
    return changed;
  };
  const send: ApiRequest['send'] = async (command) =>
    (await once((key) => services.sessions.node.send(String(params.id), command, key))).id;
  return {
    params,
    ...services,
    query,
    body,
    bearer,
    requestId: c.get('requestId'),
    caller: () => callerOf(c.req),
    connection,
    context: c,
    once,
    send,
  };
}

/** A misspelt or repeated filter would otherwise be passed over, and its list would show more than was asked for. */
function refuseStrayParameters({ query }: Route, given: Record<string, string[]>): void {
  for (const [name, values] of Object.entries(given)) {
    const [known, quoted] = [Object.keys(query?.shape ?? {}), JSON.stringify(name.slice(0, 200))];
    if (!known.includes(name.replace(/\..*/s, '.KEY'))) {
      const advice = known.length > 0 ? `It takes ${known.join(', ')}.` : 'It takes none.';
      throw invalid(`This route has no query parameter ${quoted}. ${advice}`);
    }
    if (values.length > 1) throw invalid(`Give the query parameter ${quoted} once.`);
  }
}

function validate<Value>(schema: z.ZodType<Value>, given: unknown): Value {
  const result = schema.safeParse(given);
  if (result.success) return result.data;
  throw invalid(describeIssues(result.error));
}

function problem(c: Context<Env>, { code, message, extras }: Refusal) {
  const status = STATUS_OF[code];
  if (hasRetryAfter(status)) c.env.setHeader('retry-after', '1');
  if (status === 401) c.env.setHeader('www-authenticate', 'Bearer');
  const title = STATUS_CODES[status] ?? '';
  const body: Problem = { type: 'about:blank', title, status, code, detail: message.toWellFormed(), ...extras };
  return json(body, status, 'application/problem+json');
}

/** The id is copied into a header and into logs, so it has no space, quote or control character. */
const SAFE_REQUEST_ID = /^[\w.:=+/@-]{1,128}$/;

/** An id that cannot be used is passed over and not refused, since a proxy may have added it. */
function requestIdOf(request: HonoRequest): string {
  const given = request.header('x-request-id');
  if (given && SAFE_REQUEST_ID.test(given)) return given;
  return parseTraceparent(request.header('traceparent'))?.traceId ?? randomUUID();
}
