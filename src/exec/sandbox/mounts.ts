/** One step in building the sandbox's file system, with the options of bubblewrap that take it. */
export interface Mount {
  at: string;
  options: string[];
  /** Made read-only once the mounts inside it are in place. */
  sealed?: boolean;
}

/** Mounts for one command. Call `close` when it has ended. */
export interface OpenMounts {
  mounts: Mount[];
  close?(): void;
}

export const bind = (at: string): Mount => ({ at, options: ['--bind', at, at] });
export const readOnly = (at: string, source = at): Mount => ({ at, options: ['--ro-bind', source, at] });
export const tmpfs = (at: string): Mount => ({ at, options: ['--tmpfs', at] });
export const symlink = ([at, target]: [string, string]): Mount => ({ at, options: ['--symlink', target, at] });

/** Hides what is at a path. */
export const cover = (at: string, isFolder: boolean): Mount =>
  isFolder ? { ...tmpfs(at), sealed: true } : readOnly(at, '/dev/null');

export const isWritableTmpfs = ({ options, sealed }: Mount): boolean => options[0] === '--tmpfs' && !sealed;

/** A deeper mount covers a shallower one, and at one depth the later wins. */
export const optionsOf = (mounts: Mount[], tmpfsBytes?: number): string[] => [
  ...mounts
    .toSorted((a, b) => a.at.length - b.at.length)
    .flatMap((mount) => [
      ...(tmpfsBytes && isWritableTmpfs(mount) ? ['--size', `${tmpfsBytes}`] : []),
      ...mount.options,
    ]),
  ...['/', ...mounts.filter(({ sealed }) => sealed).map(({ at }) => at)].flatMap((at) => ['--remount-ro', at]),
];
