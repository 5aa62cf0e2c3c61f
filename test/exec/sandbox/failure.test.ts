import { expect, test } from 'vitest';
import { explainAbsence, explainRefusal } from '../../../src/exec/sandbox/failure.ts';

test.for([
  [{ 'kernel.apparmor_restrict_unprivileged_userns': '1' }, /AppArmor.*Ubuntu.*profile/],
  [{ 'kernel.apparmor_restrict_unprivileged_userns': '0', 'kernel.unprivileged_userns_clone': '0' }, /clone=1/],
  [{ 'user.max_user_namespaces': '0' }, /max_user_namespaces=15000/],
  [{ 'user.max_user_namespaces': '9000' }, /In a container/],
])('with the kernel settings %j, a refusal is explained by %s', ([settings, advice]) => {
  const explanation = explainRefusal('bwrap: setting up uid map: Permission denied', (name) => settings[name]);
  expect(explanation).toContain('setting up uid map');
  expect(explanation).toMatch(advice);
});

test.skipIf(process.platform !== 'linux')('a bubblewrap that is not trusted is named, with the record to mend', () => {
  expect(explainAbsence('/usr/bin/bwrap', '/data/workdirs')).toMatch(/\/usr\/bin\/bwrap .*workdir.*\/data\/workdirs/);
});
