import { describe, expect, test } from 'vitest';
import { start } from '../support/harness.ts';
import { resultsOf, textOf } from '../support/prompt.ts';
import { bash } from '../support/tools.ts';
import { folder, hasBubblewrap, setVariables } from '../tools/fixtures/host.ts';

const COMMIT =
  "git commit -q --allow-empty -m one && git commit -q --allow-empty --amend && git log --format='%an %ae %s'";

describe.for(['off', 'required'])('git with the sandbox %s', (sandbox) => {
  const it = test.skipIf(sandbox === 'required' && !hasBubblewrap);

  async function run(command, home = {}, sandboxPaths = []) {
    setVariables({ HOME: folder(home), XDG_CONFIG_HOME: '' });
    const app = await start({ sandbox, sandboxPaths });
    app.model.script({ tools: [bash(`git init -qb main && ${command}`)] });
    await (await app.session()).run();
    return textOf(resultsOf(app.model.last)[0].content);
  }

  it('commits and amends with no settings', async () => {
    expect(await run(COMMIT)).toBe('Midturn midturn@localhost one\n');
  });

  it("commits under the OS user's name", async () => {
    const home = { '.gitconfig': '[user]\nname = "Zoë \\"Z\\" #1"\nemail = z@example.test\n' };
    expect(await run(COMMIT, home)).toBe('Zoë "Z" #1 z@example.test one\n');
  });

  it("follows the agent's global and repository settings", async () => {
    const settings =
      "git config --global user.name A; git config user.email a@b.test; git config core.editor 'echo two >'";
    expect(await run(`${settings}; ${COMMIT}`)).toBe('A a@b.test two\n');
  });

  it('starts no maintenance', async () => {
    expect(await run('GIT_TRACE=1 git commit -q --allow-empty -m one')).toMatch(/^[^\n]*git commit[^\n]*\n$/);
  });

  it('follows the real system config', async () => {
    const system = `${folder({ system: '[user]\nname = System\n' })}/system`;
    setVariables({ GIT_CONFIG_SYSTEM: system });
    expect(await run('git config user.name', {}, [system])).toBe('System\n');
  });
});
