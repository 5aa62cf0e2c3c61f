// A large prompt waits for its turn on the disk, and not in memory.
import { allBytes, sizeOfAll } from '../content/size.ts';
import type { TurnRow } from './schema.ts';

/** A prompt of up to this size costs about what the rest of its turn does, and is not worth a read. */
export const SMALL_PROMPT_BYTES = 4096;

export const promptBytes = ({ input, output_schema }: TurnRow): number =>
  input?.bytes_on_disk ??
  allBytes(sizeOfAll([input?.content ?? []])) + (output_schema ? JSON.stringify(output_schema).length : 0);

/** The store must have the prompt. Any schema counts as large, since in memory it can take twenty times its length. */
export function withoutLargePrompt(row: TurnRow): TurnRow {
  const bytes_on_disk = promptBytes(row);
  return row.input && row.prompt === null && (bytes_on_disk > SMALL_PROMPT_BYTES || row.output_schema)
    ? { ...row, output_schema: null, input: { ...row.input, content: [], bytes_on_disk } }
    : row;
}
