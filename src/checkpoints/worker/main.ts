// A checkpoint worker. It uses the file system synchronously, which is several times faster than through promises.
import { HEAVY_BYTES } from '../../event-loop.ts';
import { Refusal } from '../../protocol/errors.ts';
import { messageOf } from '../../protocol/text.ts';
import type { Answer, Piece, Request, WorkerSettings } from '../messages.ts';
import { handlersFor } from './handlers.ts';
import { Workdirs } from './workdirs.ts';

const settings: WorkerSettings = JSON.parse(process.argv[2] ?? '');
const serverPid = Number(process.argv[3]);
const workdirs = new Workdirs(settings);
const handlers = handlersFor(workdirs, settings);

const send = (message: Answer | Piece) => new Promise((sent) => process.send?.(message, undefined, {}, sent));

async function sendPieces(id: number, whole: Uint8Array): Promise<void> {
  for (let at = 0; at < whole.length; at += HEAVY_BYTES)
    await send({ id, bytes: whole.subarray(at, at + HEAVY_BYTES), at, total: whole.length });
}

process.on('message', async ({ id, name, args }: Request) => {
  // A server can be killed while this worker starts. Its data folder may be another's by now, or gone.
  if (process.ppid !== serverPid) exit();
  const answer: Answer = { id };
  try {
    const value = await Reflect.apply(handlers[name], undefined, args);
    if (value instanceof Uint8Array && value.length > HEAVY_BYTES) await sendPieces(id, value);
    else answer.value = value;
  } catch (error) {
    answer.error = { code: error instanceof Refusal ? error.code : undefined, message: messageOf(error) };
  }
  await send(answer);
});

/** The next server's worker finishes whatever this one leaves. */
function exit(): never {
  workdirs.closeAll();
  process.exit();
}

process.on('disconnect', exit);
