import { createRequire } from 'node:module';

/** A path inside the package. This file lies one folder deep, in `src` and in `dist` alike. */
export const packaged = (file: string): URL => new URL(`../${file}`, import.meta.url);

export const version = (): string => createRequire(import.meta.url)('../package.json').version;
