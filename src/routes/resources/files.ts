import { hasCode, invalid, Refusal } from '../../protocol/errors.ts';
import { FileEntry, FilesQuery } from '../../protocol/files.ts';
import { pageOf } from '../../protocol/queries.ts';
import { guardWrites, reserveFor } from '../../workspace/disk-space.ts';
import { openFile, removeFile, writeFile } from '../../workspace/file.ts';
import type { Workdir } from '../../workspace/folder.ts';
import { overlapsOwnFolder } from '../../workspace/layout.ts';
import { entryOf, listFiles } from '../../workspace/list.ts';
import { refuseIfGuarded } from '../../workspace/repository.ts';
import { workdirOf } from '../../workspace/workspace.ts';
import { authorise, permit } from '../auth.ts';
import { type ApiRequest, json, noContent, type Route, route } from '../route.ts';
import { download, etagOf, receive, refuseIfTooLarge } from '../transport/file-transfer.ts';

/** The path takes the rest of the URL. A dot would not match a line end, which a name may hold. */
const FILE = '/sessions/:id/files/:file_path{[\\s\\S]+}';

const putFile: Route = route('PUT', FILE, {
  id: 'putFile',
  summary: 'Write a file, whole or not at all, and make its folders',
  access: 'files',
  takesBytes: true,
  responses: { 200: FileEntry, 201: FileEntry },
  refusals: ['invalid_request', 'file_conflict', 'too_large'],
  async handle(req) {
    const { context } = req;
    const path = pathOf(req);
    refuseHeaders(req, 'If-Match', 'If-None-Match', 'Content-Range');
    if ((context.req.header('content-encoding') ?? 'identity') !== 'identity') refuseHeaders(req, 'Content-Encoding');
    refuseIfTooLarge(Number(context.req.header('content-length')), req.settings.maxFileBytes);
    const workdir = await findWorkdirToChange(req, req.params.id, path);
    const reserve = reserveFor(workdir.path, req.settings);
    guardWrites(reserve)(Number(context.req.header('content-length') ?? 0));
    const { stats, replaced } = await writeFile(workdir, path, {
      fill: (handle) => receive(req, handle, guardWrites(reserve)),
      // A body can take an hour to come. Its token may have been revoked meanwhile, or its session deleted.
      confirm: () => authorise(req, putFile, context.req).then(() => findWorkdirToChange(req, req.params.id, path)),
      around: (rename) => req.sessions.changes.asUpload(req.params.id, path, rename),
    });
    req.connection.setHeader('etag', etagOf(stats));
    return json(entryOf(path, stats), replaced ? 200 : 201);
  },
});

export const fileRoutes = [
  route('GET', '/sessions/:id/files', {
    id: 'listFiles',
    summary: "List the workdir's files, by path",
    access: 'files',
    query: FilesQuery,
    responses: { 200: pageOf(FileEntry) },
    refusals: ['file_conflict'],
    handle: async (req) =>
      json(await listFiles(await findWorkdir(req, req.params.id), req.query, req.context.req.raw.signal)),
  }),
  route('GET', FILE, {
    id: 'getFile',
    summary: 'Download a file, or a range of it',
    access: 'files',
    headers: {
      Range: 'One range of bytes, such as `bytes=0-1023`',
      'If-Range': 'An `ETag`. If the file has another now, it is sent whole',
      'If-None-Match': 'An `ETag`. If the file still has it, the answer is a 304',
    },
    responses: { 200: 'application/octet-stream', 206: 'application/octet-stream', 304: 'none' },
    refusals: ['invalid_request', 'file_conflict', 'range_not_satisfiable'],
    handle: async (req) => download(req, await openFile(await findWorkdir(req, req.params.id), pathOf(req))),
  }),
  putFile,
  route('DELETE', FILE, {
    id: 'deleteFile',
    summary: 'Delete a file, a link or an empty folder',
    access: 'files',
    responses: { 204: 'none' },
    refusals: ['invalid_request', 'file_conflict'],
    async handle(req) {
      refuseHeaders(req, 'If-Match', 'If-None-Match');
      const path = pathOf(req);
      const workdir = await findWorkdirToChange(req, req.params.id, path);
      await req.sessions.changes.asUpload(req.params.id, path, () => removeFile(workdir, path));
      return noContent();
    },
  }),
];

/** Writes a file that came inside another request, unless its path has one already. */
export async function addFile(req: ApiRequest<never>, id: string, path: string, bytes: Buffer): Promise<void> {
  await permit(req.sessions, req.bearer, 'files', id);
  refuseIfTooLarge(bytes.length, req.settings.maxFileBytes);
  const workdir = await findWorkdirToChange(req, id, path);
  const existing = await openFile(workdir, path).catch((error) => {
    if (!hasCode(error, 'not_found')) throw error;
  });
  if (existing) return existing.handle.close();
  guardWrites(reserveFor(workdir.path, req.settings))(bytes.length);
  await writeFile(workdir, path, {
    fill: (handle) => handle.writeFile(bytes),
    confirm: () => findWorkdirToChange(req, id, path),
    around: (rename) => req.sessions.changes.asUpload(id, path, rename),
  });
}

/** Reads the workdir from the store and not from the session's node, since every node sees the same folders. */
async function findWorkdir({ sessions, settings }: ApiRequest<never>, id: string): Promise<Workdir> {
  const { workdir: path } = await sessions.read.session(id);
  const isManaged = path === workdirOf({ id, workdir: null }, settings);
  // The workdir was checked when the session was made, but the server may have been started on other folders since.
  if (!isManaged && overlapsOwnFolder(path, settings))
    throw new Refusal('file_conflict', "The workdir is inside or around the server's data folder or its workspaces.");
  return { path, isManaged };
}

async function findWorkdirToChange(req: ApiRequest<never>, id: string, path: string): Promise<Workdir> {
  const workdir = await findWorkdir(req, id);
  refuseIfGuarded(workdir.path, path, req.settings);
  return workdir;
}

/** The router leaves an escape that it cannot decode as it is, which would name another file than was meant. */
function pathOf({ params, context }: ApiRequest<'file_path'>): string {
  try {
    decodeURIComponent(new URL(context.req.url).pathname);
    return params.file_path;
  } catch {
    throw invalid('The path is not percent-encoded UTF-8. Encode each name, and write a "%" as %25.');
  }
}

/** To ignore one of these headers would destroy or garble a file that the caller meant to keep. */
function refuseHeaders({ context }: Pick<ApiRequest, 'context'>, ...names: string[]): void {
  const name = names.find((each) => context.req.header(each) !== undefined);
  if (name) throw invalid(`${name} is not supported here. A file is written or deleted whole, on no condition.`);
}
