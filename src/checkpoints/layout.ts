import path from 'node:path';
import { digest } from '../ids.ts';
import type { Target } from './messages.ts';

/** A workdir's store. One that the server made is named for its session, so that the data folder can move. */
export const storeOf = (root: string, { session, workdir, isManaged }: Target): string =>
  path.join(root, `store-${isManaged ? session : digest(workdir)}`);

/** A link to the session's store, by which that is found once the session's row is gone. */
export const linkOf = (root: string, session: string): string => path.join(root, session);
