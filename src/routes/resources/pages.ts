import { hash } from 'node:crypto';
import { fileURLToPath } from 'node:url';
import { serveStatic } from '@hono/node-server/serve-static';
import { packaged } from '../../package.ts';
import { notFound } from '../../protocol/errors.ts';
import { type ApiRequest, route } from '../route.ts';

/**
 * The dashboard's URLs are relative, so under the prefix `/agent` its page must be at `/agent/`. A proxy strips the
 * prefix and passes both on as `/`, so only the browser can tell them apart. The build puts this script in the page
 * itself, since no other file can be found before it has run.
 */
export const ADD_SLASH =
  "if (!location.pathname.endsWith('/')) location.replace(location.href.replace(/(?=[?#]|$)/, '/'))";

const BUILT = packaged('dist/web/');

const POLICY = [
  "default-src 'none'",
  `script-src 'self' 'sha256-${hash('sha256', ADD_SLASH, 'base64')}'`,
  "style-src 'self'",
  "img-src 'self' data:",
  "connect-src 'self'",
  "font-src 'self'",
  "base-uri 'none'",
  "form-action 'none'",
  "frame-ancestors 'none'",
].join('; ');

async function serve({ context }: ApiRequest<never>, file: string, caching = 'no-cache'): Promise<Response> {
  const served = await serveStatic({ path: fileURLToPath(new URL(file, BUILT)) })(context, async () => undefined);
  if (!served) notFound('built file', file);
  served.headers.set('cache-control', caching);
  served.headers.set('content-security-policy', POLICY);
  served.headers.set('referrer-policy', 'no-referrer');
  return served;
}

const page = (at: string, id: string, summary: string, file: string) =>
  route('GET', at, {
    id,
    summary,
    access: 'public',
    ignoresQuery: true,
    responses: { 200: 'text/html' },
    handle: (req) => serve(req, file),
  });

export const pageRoutes = [
  page('/', 'getDashboard', 'The dashboard', 'index.html'),
  page('/docs', 'getDocs', 'This API, as a page', 'docs.html'),
  route('GET', '/assets/:file', {
    id: 'getAsset',
    summary: "The pages' scripts, styles and fonts",
    access: 'public',
    responses: { 200: 'text/plain' },
    handle(req) {
      const { file } = req.params;
      if (!/^\w[\w.-]*$/.test(file)) notFound('built file', file);
      // An asset's name is a hash of its content.
      return serve(req, `assets/${file}`, 'public, max-age=31536000, immutable');
    },
  }),
];
