// A checkpoint worker. It uses the file system synchronously, which is several times faster than through promises.
import { Refusal } from '../../protocol/errors.ts';
import { messageOf } from '../../protocol/text.ts';
import { storeOf } from '../layout.ts';
import type { Answer, Request, Requests, Target, WorkerSettings } from '../messages.ts';
import { rewind, rewindCopy, storedResult } from './rewind.ts';
import { Store } from './store.ts';
import { Workdirs } from './workdirs.ts';

const settings: WorkerSettings = JSON.parse(process.argv[2] ?? '');
const workdirs = new Workdirs(settings);

async function read<Result>(
  target: Target,
  act: (store: Store, code: typeof import('./changes.ts')) => Promise<Result>,
) {
  const code = await import('./changes.ts');
  const store = new Store(storeOf(settings.root, target), { ...settings, isReader: true });
  return act(store, code).finally(() => store.close());
}

type Handlers = {
  [Name in keyof Requests]: (...args: Parameters<Requests[Name]>) => Promise<ReturnType<Requests[Name]>>;
};

const handlers: Handlers = {
  prepare: (target, turn) => workdirs.join(target, (tracker) => tracker.prepare(target.session, turn)),
  begin: (target, ...call) => workdirs.join(target, (tracker) => tracker.begin(target.session, ...call)),
  end: (target, ...call) => workdirs.use(target, (tracker) => tracker.end(target.session, ...call)),
  update: (target, isOwnNode) =>
    workdirs.use(target, (tracker) => tracker.update({ own: isOwnNode ? target.session : undefined })),
  beginUpload: (target, path) => workdirs.use(target, (tracker) => tracker.beginUpload(path)),
  endUpload: (target, path) => workdirs.use(target, (tracker) => tracker.endUpload(path)),
  rewind: (target, request, id) => workdirs.join(target, (tracker) => rewind(tracker, target, request, id)),
  rewindCopy: (target, scope, copy) => workdirs.use(target, ({ store }) => rewindCopy(store, target, scope, copy)),
  result: (target, id) => workdirs.use(target, async ({ store }) => storedResult(store, target.session, id)),
  forget: ({ session }) => workdirs.forget(session),
  changes: (target, scope, page) =>
    read(target, (store, { listChanges }) => listChanges(store, target.session, scope, page)),
  diff: (target, scope, path) => read(target, (store, { diff }) => diff(store, target.session, scope, path)),
};

process.on('message', async ({ id, name, args }: Request) => {
  const answer: Answer = { id };
  try {
    answer.value = await Reflect.apply(handlers[name], undefined, args);
  } catch (error) {
    answer.error = { code: error instanceof Refusal ? error.code : undefined, message: messageOf(error) };
  }
  process.send?.(answer, undefined, {}, () => undefined);
});

// The next server's worker finishes whatever this one leaves.
process.on('disconnect', () => {
  workdirs.closeAll();
  process.exit();
});
