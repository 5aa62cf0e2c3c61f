// What a worker does for each request.
import { storeOf } from '../layout.ts';
import type { Requests, Target, WorkerSettings } from '../messages.ts';
import { rewind, rewindCopy, storedResult } from './rewind.ts';
import { Store } from './store.ts';
import type { Workdirs } from './workdirs.ts';

type Handlers = {
  [Name in keyof Requests]: (...args: Parameters<Requests[Name]>) => Promise<ReturnType<Requests[Name]>>;
};

/** The code that makes diffs, which the worker that captures never loads. */
type Reader = typeof import('./changes.ts');

export function handlersFor(workdirs: Workdirs, settings: WorkerSettings): Handlers {
  async function read<Result>(target: Target, act: (store: Store, reader: Reader) => Promise<Result>) {
    const reader = await import('./changes.ts');
    const store = new Store(storeOf(settings.root, target), { ...settings, isReader: true });
    return act(store, reader).finally(() => store.close());
  }

  return {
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
}
