// A checkpoint worker. It uses the file system synchronously, which is several times faster than through promises.
import { Refusal } from '../../protocol/errors.ts';
import { messageOf } from '../../protocol/text.ts';
import type { Answer, Request, WorkerSettings } from '../messages.ts';
import { handlersFor } from './handlers.ts';
import { Workdirs } from './workdirs.ts';

const settings: WorkerSettings = JSON.parse(process.argv[2] ?? '');
const workdirs = new Workdirs(settings);
const handlers = handlersFor(workdirs, settings);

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
