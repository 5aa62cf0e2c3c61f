import type { ServerState } from '../agent/state.ts';
import type { SessionRows } from '../db/schema.ts';
import { networkSettingsOf, steerDefaultsOf, view } from '../db/views.ts';
import type { Services } from '../effects/effect.ts';
import type { Plugins } from '../plugins/hooks.ts';
import { Session } from '../protocol/sessions.ts';
import { totalOf } from '../protocol/usage.ts';
import { costOf } from '../providers/prices.ts';
import type { Traces } from '../traces/traces.ts';
import type { Webhooks } from '../webhooks/webhooks.ts';
import { workdirOf } from '../workspace/workspace.ts';
import type { MemoryBudget } from './budget.ts';
import type { Hub } from './events/hub.ts';
import type { Membership } from './membership.ts';

/** What all the sessions of a server share. */
export interface Runtime extends ServerState, Services {
  readonly settings: ServerState['settings'];
  readonly budget: MemoryBudget;
  readonly hub: Hub;
  readonly plugins: Plugins;
  readonly traces: Traces;
  readonly webhooks: Webhooks | undefined;
  /** Undefined on SQLite, where every session is this server's. */
  readonly cluster?: Membership | undefined;
  isShuttingDown: boolean;
}

export function sessionView({ settings, counters }: SessionRows, server: Runtime): Session {
  const { status, active_turn_id, usage, cost, history, updated_at, last_event, node } = counters;
  const [workdir, { sandboxed }] = [workdirOf(settings, server.settings), server.toolbox];
  const last_event_id = String(last_event);
  return view(Session, settings, {
    status,
    active_turn_id,
    usage,
    cost: totalOf(usage) > 0 ? cost : costOf(server.prices, settings.model, usage),
    plan: history.plan ?? [],
    retention_days: settings.retention_days ?? server.settings.retentionDays ?? null,
    updated_at,
    workdir,
    sandboxed,
    shares_workdir: settings.forked_from !== null && settings.workdir !== null,
    last_event_id,
    node,
    ...steerDefaultsOf(settings, server.settings),
    ...networkSettingsOf(settings, server.settings),
  });
}
