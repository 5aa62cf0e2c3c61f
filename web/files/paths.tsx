import type { NotCovered } from '../../src/client/client.ts';
import { escapeInvisible } from '../parts/format.ts';

const MOST_SHOWN = 200;

const WHY_NOT_COVERED: Record<NotCovered['reason'], string> = {
  ignored: 'ignored',
  too_large: 'too large',
  too_many_files: 'too many files',
  store_full: 'no room for a copy',
  unreadable: 'unreadable',
  special_file: 'not a regular file',
  not_recorded: 'checkpoints were off, failed or have expired',
};

/** A line break in a name must not pass for a second name. */
export const pathText = (path: string): string => escapeInvisible(path).replaceAll('\n', '\\n');

export function Paths({ heading, paths }: { heading: string; paths: string[] }) {
  if (!paths.length) return null;
  return (
    <section aria-label={heading}>
      <h3>
        {heading} ({paths.length.toLocaleString('en')})
      </h3>
      <ul class="paths">
        {paths.slice(0, MOST_SHOWN).map((path) => (
          <li key={path}>{pathText(path)}</li>
        ))}
        {paths.length > MOST_SHOWN && (
          <li class="muted">and {(paths.length - MOST_SHOWN).toLocaleString('en')} more</li>
        )}
      </ul>
    </section>
  );
}

export function NotCoveredPaths({ list }: { list: NotCovered[] }) {
  const paths = list.map(
    ({ path, reason }) => `${path === '.' ? 'The whole folder' : path}: ${WHY_NOT_COVERED[reason] ?? reason}`,
  );
  return <Paths heading="Not recorded, so left as they are" paths={paths} />;
}
