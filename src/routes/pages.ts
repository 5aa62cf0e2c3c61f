import fs from 'node:fs/promises';
import path from 'node:path';
import { getMimeType } from 'hono/utils/mime';
import { packaged } from '../package.ts';
import { notFound } from '../protocol/errors.ts';
import { route } from './route.ts';

const BUILT = packaged('dist/web/');

const POLICY = [
  "default-src 'none'",
  "script-src 'self'",
  "style-src 'self'",
  "img-src 'self' data:",
  "connect-src 'self'",
  "font-src 'self'",
  "base-uri 'none'",
  "form-action 'none'",
  "frame-ancestors 'none'",
].join('; ');

async function serve(file: string, caching = 'no-cache'): Promise<Response> {
  const bytes = await fs.readFile(new URL(file, BUILT)).catch(() => notFound('built file', path.basename(file)));
  const type = getMimeType(file) ?? 'application/octet-stream';
  const headers = {
    'content-type': type,
    'cache-control': caching,
    'content-security-policy': POLICY,
    'referrer-policy': 'no-referrer',
  };
  return new Response(bytes, { headers });
}

const page = (at: string, id: string, summary: string, file: string) =>
  route({
    method: 'GET',
    path: at,
    id,
    summary,
    access: 'public',
    responses: { 200: 'text/html' },
    handle: () => serve(file),
  });

export const pageRoutes = [
  page('/', 'getDashboard', 'The dashboard', 'index.html'),
  page('/docs', 'getDocs', 'This API, as a page', 'docs.html'),
  route({
    method: 'GET',
    path: '/assets/:file',
    id: 'getAsset',
    summary: "The pages' scripts, styles and fonts",
    access: 'public',
    responses: { 200: 'text/plain' },
    handle({ params: { file } }) {
      if (!/^\w[\w.-]*$/.test(file)) notFound('built file', file);
      // Their names are hashes of their content.
      return serve(`assets/${file}`, 'public, max-age=31536000, immutable');
    },
  }),
];
