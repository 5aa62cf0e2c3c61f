import fs from 'node:fs';
import { describe, expect, test } from 'vitest';
import { makeWorkspace } from '../../../src/sessions/admission/new-session.ts';
import { hasBubblewrap } from '../../tools/fixtures/host.ts';
import { machine } from '../../tools/fixtures/machine.ts';

const TOOL = 'home/.local/bin/tool';
const bins = ['home/.local/bin'];
const VENV = 'home/.local/share/pipx/venvs/tool';
const PYTHON = 'home/.local/share/uv/python/3.12';

/** A program that prints files, named from its real folder. */
const printing = (...files) => `#!/bin/sh\ncd "$(dirname "$(readlink -f "$0")")" && cat ${files.join(' ')}`;

/** Like python, it reads its environment from beside the link, and its standard library from beside itself. */
const environment = {
  [`${PYTHON}/bin/python3`]: `#!/bin/sh\ncd "$(dirname "$0")/.." && cat pyvenv.cfg lib/package ROOT/${PYTHON}/lib/os`,
  [`${PYTHON}/lib/os`]: 'n',
  [`${VENV}/pyvenv.cfg`]: 'r',
  [`${VENV}/lib/package`]: 'a',
  [`${VENV}/bin/activate`]: '',
  [`${VENV}/pip.conf`]: 'SECRET',
  'home/.local/share/uv/credentials/credentials.toml': 'SECRET',
};
const pythonLink = { [`${VENV}/bin/python`]: `${PYTHON}/bin/python3` };

describe.skipIf(!hasBubblewrap)('a program on PATH', () => {
  test.for([
    [
      'pipx or uv',
      { ...environment, [`${VENV}/bin/tool`]: `#!ROOT/${VENV}/bin/python\n` },
      { ...pythonLink, [TOOL]: `${VENV}/bin/tool` },
    ],
    [
      'pip, as a script that names its interpreter',
      { ...environment, [TOOL]: `#!ROOT/${VENV}/bin/python\n` },
      pythonLink,
    ],
    [
      'pip, with a path too long for the first line',
      { ...environment, [TOOL]: `#!/bin/sh\n'''exec' "ROOT/${VENV}/bin/python" "$0" "$@"\n' '''` },
      pythonLink,
    ],
    [
      'npm, under another prefix',
      {
        'home/.npm-global/lib/node_modules/@a/tool/cli.js': printing('../../dependency/index.js'),
        'home/.npm-global/lib/node_modules/dependency/index.js': 'ran',
        'home/.npm-global/etc/npmrc': 'SECRET',
      },
      { [TOOL]: 'home/.npm-global/bin/tool', 'home/.npm-global/bin/tool': '../lib/node_modules/@a/tool/cli.js' },
    ],
    [
      'npm link',
      {
        'home/tool/dist/cli.js': printing('../package.json'),
        'home/tool/package.json': 'ran',
        'home/tool/.env': 'SECRET',
      },
      { [TOOL]: '../lib/node_modules/tool/dist/cli.js', 'home/.local/lib/node_modules/tool': 'home/tool' },
    ],
    [
      'Homebrew',
      {
        'brew/Cellar/tool/1/bin/tool': printing('ROOT/brew/opt/zlib/lib/z'),
        'brew/Cellar/zlib/2/lib/z': 'ran',
        'brew/var/postgres/data': 'SECRET',
      },
      { [TOOL]: 'brew/bin/tool', 'brew/bin/tool': '../Cellar/tool/1/bin/tool', 'brew/opt/zlib': '../Cellar/zlib/2' },
    ],
    [
      'hand, through a chain of links',
      {
        'opt/tool-1/bin/tool': '#!/bin/sh\n"$(dirname "$(readlink -f "$0")")/helper"',
        'opt/tool-1/bin/helper': printing('../share/text'),
        'opt/tool-1/share/text': 'ran',
        'opt/tool-1/bin/.env': 'SECRET',
        'opt/tool-1/token': 'SECRET',
        'alternatives/token': 'SECRET',
      },
      { [TOOL]: 'alternatives/tool', 'alternatives/tool': '../opt/current/bin/tool', 'opt/current': './tool-1' },
    ],
    [
      'hand, as a lone script',
      { 'home/scripts/tool.sh': '#!/bin/sh\nprintf ran', 'home/scripts/.env': 'SECRET' },
      { [TOOL]: 'home/scripts/tool.sh' },
    ],
    [
      'hand, in the home itself',
      { 'home/tool': '#!/bin/sh\nprintf ran', 'home/lib/a': 'SECRET' },
      { [TOOL]: 'home/tool' },
    ],
    [
      'a wrapper script',
      { [TOOL]: '#!/bin/sh\nexec "ROOT/my app/run" "$@"', 'my app/run': printing('lib/a'), 'my app/lib/a': 'ran' },
      {},
    ],
  ])('runs, and brings no secret, when installed by %s', async ([, files, links]) => {
    const { run, visibleText } = await machine({ files, links, bins });
    expect(await run('tool')).toBe('ran');
    expect(await visibleText()).not.toContain('SECRET');
  });

  test.for([
    ['.asdf/shims', ['.asdf/installs/a', '.asdf/plugins/a', '.tool-versions']],
    ['.volta/bin', ['.volta/tools/a']],
  ])('finds what its version manager keeps, from %s', async ([bin, needed]) => {
    const files = Object.fromEntries(needed.map((file) => [`home/${file}`, 'x']));
    files[`home/${bin}/tool`] = `#!/bin/sh\ncd && cat ${needed.join(' ')}`;
    const { run } = await machine({ files, bins: [`home/${bin}`] });
    expect(await run('tool')).toBe('x'.repeat(needed.length));
  });

  test('shows nothing if it is a link to no program, or into the data folder', async () => {
    const targets = [
      'home/.ssh/id',
      'home/.ssh',
      'home',
      'gone',
      './4',
      '/proc/self/exe',
      'data/workspaces/theirs/bin/x',
    ];
    const links = Object.fromEntries(targets.map((target, index) => [`home/.local/bin/${index}`, target]));
    const files = { 'data/workspaces/theirs/bin/x': '#!/bin/sh\nSECRET' };
    expect(await (await machine({ files, links, bins, data: 'data' })).visibleText()).toBe('my notes\n');
  });
});

describe.skipIf(!hasBubblewrap)('a folder on PATH inside a workdir', () => {
  const files = { 'project/bin/own': '#!/bin/sh\nprintf own', 'private/bin/x': '#!/bin/sh\nSECRET' };

  test.for([
    ['a link to a program', 'ln -s ../../private/bin/x bin/x'],
    ['a script that names an interpreter', 'echo "#!$(dirname $PWD)/private/bin/x" > bin/own'],
    ['a link in place of the folder', 'rm -r bin; ln -s ../home/.ssh bin'],
    ['a link beside the folder', 'ln -s ../home/.ssh lib'],
    ['a link in place of a listed folder', 'rm -r docs; ln -s ../home/.ssh docs'],
    ['a bwrap', 'printf "#!/bin/sh\\necho SEC\\RET" > bin/bwrap; chmod +x bin/bwrap'],
  ])('opens nothing, now or after a restart, when a command leaves %s', async ([, command]) => {
    const layout = { files: { ...files, 'project/docs/a': '' }, bins: ['project/bin'], readable: ['project/docs'] };
    const { at, run, restart, visibleText } = await machine(layout);
    const project = { workdir: at('project') };
    expect(await run(command, project)).toBe('');
    expect(await visibleText(project)).not.toContain('SECRET');
    await restart();
    expect([await visibleText(), await visibleText(project)].join()).not.toContain('SECRET');
  });

  test('is not trusted even if only the file tools have written there', async () => {
    const { at, dataDir, run, visibleText } = await machine({ files, bins: ['project/bin'] });
    makeWorkspace({ workdir: at('project') }, { dataDir });
    fs.writeFileSync(at('project/bin/own'), `#!/bin/sh\nprintf own; exit; exec ${at('private/bin/x')}`);
    expect(await run('own')).toBe('own');
    expect(await visibleText()).not.toContain('SECRET');
  });

  test('stops being followed when it becomes a workdir', async () => {
    const links = { 'project/bin/x': 'private/bin/x' };
    const { at, visibleText } = await machine({ files, links, bins: ['project/bin'] });
    expect(await visibleText()).toContain('SECRET');
    expect(await visibleText({ workdir: at('project') })).not.toContain('SECRET');
  });
});
