// bubblewrap says that it was refused, and seldom by what. The kernel's settings tell the usual causes apart.
import { readHead } from '../../workspace/best-effort.ts';

/** Each setting, the value with which it stops the sandbox, and the cure. */
const KERNEL_SETTINGS = [
  {
    name: 'kernel.apparmor_restrict_unprivileged_userns',
    value: '1',
    advice:
      'AppArmor restricts unprivileged user namespaces, as it does from Ubuntu 23.10 on. Give bwrap an AppArmor ' +
      'profile with the rule "userns,", or run `sysctl kernel.apparmor_restrict_unprivileged_userns=0` as root.',
  },
  {
    name: 'kernel.unprivileged_userns_clone',
    value: '0',
    advice: 'Unprivileged user namespaces are turned off. Run `sysctl kernel.unprivileged_userns_clone=1` as root.',
  },
  {
    name: 'user.max_user_namespaces',
    value: '0',
    advice: 'No user namespace is allowed. Run `sysctl user.max_user_namespaces=15000` as root.',
  },
];

const CONFINED =
  'It has to make user namespaces and mount /proc. In a container, relax the seccomp, AppArmor and system path rules, ' +
  "as Midturn's compose.yaml does. Under systemd, remove RestrictNamespaces.";

const readKernelSetting = (name: string): string => readHead(`/proc/sys/${name.replace('.', '/')}`).trim();

/** The cause and the cure, for a bubblewrap that was run and failed with this `complaint`. */
export function explainRefusal(complaint: string, read = readKernelSetting): string {
  const advice = KERNEL_SETTINGS.find(({ name, value }) => read(name) === value)?.advice ?? CONFINED;
  return `bubblewrap failed (${complaint}). ${advice}`;
}

/** The cause and the cure, for a bubblewrap that was not run. `untrusted` is one on PATH that a command could have put there. */
export function explainAbsence(untrusted: string | undefined, record: string): string {
  if (process.platform !== 'linux') return 'The sandbox needs Linux. Run Midturn in a Linux virtual machine.';
  if (!untrusted) return 'There is no bwrap on PATH. Install bubblewrap, as with `apt install bubblewrap`.';
  return `${untrusted} is in a folder that has been a workdir. Check it, and delete that folder's line from ${record}.`;
}
