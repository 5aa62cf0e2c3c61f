import * as z from 'zod';
import { version } from '../../package.ts';
import { Health } from '../../protocol/health.ts';
import { json, type Route, route } from '../route.ts';

/** Made when it is first asked for. */
let openApi: Promise<object> | undefined;

/** `routes` returns the table that these are part of. */
export const operationRoutes = (routes: () => Record<string, Route[]>): Route[] => [
  route('GET', '/health', {
    id: 'getHealth',
    summary: 'Say whether the server takes work',
    access: 'public',
    responses: { 200: Health },
    handle({ sessions }) {
      sessions.refuseIfUnhealthy();
      return json({ status: 'ok', version: version(), node: sessions.nodeId });
    },
  }),
  route('GET', '/metrics', {
    id: 'getMetrics',
    summary: "Give metrics in Prometheus's text format",
    access: 'server',
    responses: { 200: 'text/plain' },
    handle: async ({ metrics }) =>
      new Response(await metrics.text(), { headers: { 'content-type': 'text/plain; version=0.0.4; charset=utf-8' } }),
  }),
  route('GET', '/openapi.json', {
    id: 'getOpenApi',
    summary: 'Describe this API',
    access: 'public',
    responses: { 200: z.looseObject({ openapi: z.string() }) },
    async handle(): Promise<Response> {
      openApi ??= import('../openapi.ts').then(({ describeApi }) => describeApi(routes()));
      return json(await openApi);
    },
  }),
];
