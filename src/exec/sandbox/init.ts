// The sandbox's first process. When it exits, or bubblewrap does, the kernel kills everything inside with SIGKILL. So
// this process sends SIGTERM first, once, whether the command has ended or is being stopped.
import { bashArgv, systemProgram } from '../programs.ts';

/** Tells a sandbox's process group to stop. SIGTERM would kill bubblewrap, which ignores this signal, as programs do. */
export const STOP_SIGNAL = 'SIGURG';

/**
 * The signal ends the `wait`, and -1 means every other process in the sandbox. bash would have a background command
 * ignore SIGINT and SIGQUIT. The loop waits for about a second at most.
 */
const INIT = `
trap '__stopped=1' ${STOP_SIGNAL}
{ trap - INT QUIT; exec "\${@:2}"; } <&0 &
exec 2>/dev/null
[[ $__stopped ]] || wait $!
__status=$?
kill -TERM -1
for _ in {1..50}; do kill -0 -1 || break; "$1" 0.02; done
exit $__status`;

/** The end of bubblewrap's command line, which runs a program under that process. */
export const underInit = (argv: string[]): string[] => [
  '--as-pid-1',
  '--',
  ...bashArgv(INIT, [systemProgram('sleep'), ...argv]),
];
