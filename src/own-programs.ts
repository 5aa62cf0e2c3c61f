import { createRequire } from 'node:module';
import { fileURLToPath } from 'node:url';
import { packaged } from './package.ts';

/** The programs that a server starts. Each is bundled under its name. */
export const PROGRAMS = {
  launcher: 'src/exec/launcher/main.ts',
  network: 'src/exec/network/main.ts',
  pdf: 'src/content/pdf/main.ts',
  checkpoints: 'src/checkpoints/worker/main.ts',
};

/** The arguments with which Node runs one of them: from its source if the server runs from source. */
export const nodeArguments = (name: keyof typeof PROGRAMS): string[] =>
  import.meta.url.endsWith('.ts')
    ? ['--import', createRequire(import.meta.url).resolve('tsx'), fileURLToPath(packaged(PROGRAMS[name]))]
    : [fileURLToPath(packaged(`dist/${name}.js`))];
