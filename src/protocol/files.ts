import * as z from 'zod';
import { BAD_CURSOR, flag, ListQuery } from './queries.ts';

export const FileEntry = z
  .object({
    path: z.string().describe('From the workdir, with `/` between names'),
    type: z.enum(['file', 'directory', 'link']),
    size: z.int().describe('In bytes. It is 0 for a directory or a link'),
    modified_at: z.iso.datetime(),
  })
  .meta({ id: 'FileEntry' });
export type FileEntry = z.infer<typeof FileEntry>;

export const FilesQuery = ListQuery.extend({
  cursor: z.base64url(BAD_CURSOR).optional(),
  path: z.string().optional().describe('The folder to list. By default, the workdir'),
  recursive: flag.describe('List the folders inside it too'),
  since: z.iso
    .datetime({ offset: true, error: 'use a time such as 2030-01-31T12:00:00Z, and write a "+" as %2B' })
    .optional()
    .describe(
      'Only files and links that changed at this time or later, even if only in name or mode. Deletions do not ' +
        'show, nor do the files of a folder that was moved whole',
    ),
});
export type FilesQuery = z.infer<typeof FilesQuery>;
