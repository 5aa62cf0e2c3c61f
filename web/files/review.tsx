import { type ComponentChildren, createContext } from 'preact';
import { useContext, useState } from 'preact/hooks';
import { Links } from '../parts/forms.tsx';
import type { SessionFeed } from '../session/feed.ts';
import { useAccess } from '../shell/access.ts';
import { Changes } from './changes.tsx';
import { type Point, Undo } from './undo.tsx';

type Opened = { dialog: 'changes'; point?: Point } | { dialog: 'undo'; point: Point };

const OpenContext = createContext<((opened: Opened) => void) | undefined>(undefined);

/** Opens Changes or Undo. It is undefined where there are no checkpoints, or the token may not read files. */
export const useReview = () => useContext(OpenContext);

/** Holds the dialogs for a whole page, so that one stays open whatever becomes of the row that opened it. */
export function Review({ feed, children }: { feed: SessionFeed; children: ComponentChildren }) {
  const { can } = useAccess();
  const [opened, open] = useState<Opened>();
  const isOffered = can('files') && feed.session?.checkpoints && !feed.session.parent;
  const { dialog, point } = opened ?? {};
  const close = () => open((now) => (now === opened ? undefined : now));
  const undo = point && (() => open({ dialog: 'undo', point }));
  return (
    <OpenContext.Provider value={isOffered ? open : undefined}>
      {children}
      {dialog === 'changes' && <Changes feed={feed} point={point} onUndo={undo} onClose={close} />}
      {dialog === 'undo' && point && <Undo feed={feed} point={point} onClose={close} />}
    </OpenContext.Provider>
  );
}

export function StepActions({ point }: { point: Point }) {
  const open = useReview();
  if (!open) return null;
  const actions = {
    Changes: () => open({ dialog: 'changes', point }),
    'Undo from here': () => open({ dialog: 'undo', point }),
  };
  return (
    <fieldset class="step" aria-label={`Step ${point.step}`}>
      <span>Step {point.step}</span>
      <Links actions={actions} />
    </fieldset>
  );
}
