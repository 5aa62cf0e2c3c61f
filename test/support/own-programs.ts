// Takes the place of `src/own-programs.ts`. Compiling a program at each start would take longer than most tests do.
import path from 'node:path';

export const nodeArguments = (name) => [path.join(path.dirname(process.env.TEST_CLI), `${name}.js`)];
