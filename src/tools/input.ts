// What bash and the file tools check before they act.
import type * as z from 'zod';
import { withoutNulls } from '../protocol/json.ts';
import { isStillReal } from './visible.ts';

/** A workdir is stored as a real path. Another session that can write around it could swap it for a symlink. */
export function checkWorkdir(workdir: string): void {
  if (!isStillReal(workdir)) throw new Error(`The workdir ${workdir} has been removed, or replaced by a symlink.`);
}

/** Checks a call's input, which a model may get wrong, and throws an error that tells it which field to mend. */
export function parseInput<Input>(schema: z.ZodType<Input>, input: Record<string, unknown>): Input {
  const result = schema.safeParse(withoutNulls(input));
  if (result.success) return result.data;
  throw new Error(result.error.issues.map(({ path, message }) => `Bad ${path.join('.')}: ${message}`).join('\n'));
}
