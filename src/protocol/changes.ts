import * as z from 'zod';
import { BAD_CURSOR, ListQuery, pageOf } from './queries.ts';
import { Step } from './turns.ts';

const path = z.string().describe('From the workdir, with `/` between names');

export const FileChange = z
  .object({
    path,
    change: z.enum(['added', 'modified', 'deleted']).describe('A move is a deletion and an addition'),
    additions: z.int().nullable().describe('Lines added. Null if the file is not UTF-8 text'),
    deletions: z.int().nullable(),
    uncertain: z
      .boolean()
      .describe("It may be someone else's, as when only a detached job ran, or another session's call ran too"),
  })
  .meta({ id: 'FileChange' });
export type FileChange = z.infer<typeof FileChange>;

export const NotCovered = z
  .object({
    path: path.describe('A file, or a folder with all that is in it. `.` is the workdir'),
    reason: z
      .enum(['ignored', 'too_large', 'too_many_files', 'store_full', 'unreadable', 'special_file', 'not_recorded'])
      .describe(
        '`not_recorded` means that checkpoints were off or failed for some of that time, or have given way to newer ones',
      ),
  })
  .meta({ id: 'NotCovered' });
export type NotCovered = z.infer<typeof NotCovered>;

const not_covered = z.array(NotCovered).describe('What checkpoints could not keep. At most 1,000 are listed');

const scope = {
  turn_id: z.string().optional().describe("By default, all of the session's turns"),
  step: z.coerce.number().pipe(Step).optional().describe('One step of that turn, from 1'),
};

export const ChangesQuery = z.object({
  ...scope,
  limit: ListQuery.shape.limit.default(1000).describe('The most items'),
  cursor: z.base64url(BAD_CURSOR).optional(),
});
export type ChangesQuery = z.infer<typeof ChangesQuery>;

export const ChangePage = pageOf(FileChange).extend({ not_covered });
export type ChangePage = z.infer<typeof ChangePage>;

export const DiffQuery = z.object({ ...scope, path: z.string().optional().describe('One file or folder') });
export type DiffQuery = z.infer<typeof DiffQuery>;

export const StartRewind = z
  .strictObject({
    turn_id: z.string().describe('Files go back to before this turn'),
    step: Step.optional().describe('To before this step of it. By default, the first'),
    paths: z
      .array(z.string())
      .min(1)
      .optional()
      .describe('Only these files and folders. They go back even if their change is uncertain'),
    dry_run: z.boolean().optional().describe('Change nothing, and say what would happen. This works during a turn too'),
  })
  .meta({ id: 'StartRewind' });
export type StartRewind = z.infer<typeof StartRewind>;

export const Rewind = z
  .object({
    id: z.string().nullable().describe('Null for a dry run'),
    restored: z.array(path),
    conflicts: z.array(path).describe('Left as they are, because someone else may have changed them'),
    not_covered,
  })
  .meta({ id: 'Rewind' });
export type Rewind = z.infer<typeof Rewind>;

export const ListedRewind = z
  .object({ id: z.string(), status: z.enum(['running', 'ended', 'failed']) })
  .meta({ id: 'ListedRewind' });
export type ListedRewind = z.infer<typeof ListedRewind>;
