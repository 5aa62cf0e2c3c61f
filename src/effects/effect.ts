import type { Checkpoints, Writer } from '../checkpoints/checkpoints.ts';
import type { RewindRequest, RewindResult, Target } from '../checkpoints/messages.ts';
import type { Settings } from '../config.ts';
import type { HistoryState, JobRow, MessageRow, RewindRow, SteerRow } from '../db/schema.ts';
import type { Store } from '../db/store.ts';
import type { Logger } from '../log.ts';
import type {
  CallCheck,
  CallFacts,
  Failure,
  Gathered,
  Objection,
  Plugins,
  PromptFacts,
  TurnFacts,
} from '../plugins/hooks.ts';
import type { Window } from '../prompt/window.ts';
import type { InputBlock } from '../protocol/content.ts';
import type { ModelChoice } from '../protocol/sessions.ts';
import type { ToolDefinition } from '../protocol/tools.ts';
import type { OutputSchema } from '../protocol/turns.ts';
import type { ModelEvent, ModelLimits, ModelRequest, Provider } from '../providers/provider.ts';
import type { Secrets } from '../tools/secret-mask.ts';
import type { Place, Tool, ToolContext } from '../tools/tool.ts';
import type { Toolbox } from '../tools/toolbox.ts';
import type { Workdir } from '../workspace/folder.ts';
import type { Folders } from '../workspace/layout.ts';
import type { ProjectNotes } from '../workspace/project-notes.ts';
import type { Shown } from './throttle.ts';

export interface LoadedHistory {
  window: Window;
  /** The steers that have been delivered or promoted. */
  persistedSteers: SteerRow[];
}

/** Work that takes time. It is given plain values, and tells its session of the result by reports. */
export type Effect =
  | {
      type: 'load_history';
      tenant: string;
      session_id: string;
      choice: ModelChoice;
      history: HistoryState;
      hasJobs: boolean;
      /** The session is a child or has had one, so other sessions' calls have ids that it must not use. */
      hasFamily: boolean;
      cached: Partial<LoadedHistory>;
      /** Set if the project's notes are to be read too. */
      project: { workdir: Workdir; folders: Folders } | undefined;
      /** Set if the turn's first checkpoint is to be begun, which nothing waits for. */
      capture: { target: Target; turn: string } | undefined;
    }
  | { type: 'load_prompt'; tenant: string; session_id: string; turn_id: string; bytes: number }
  | { type: 'gather_context'; facts: TurnFacts; summarised: number; recent: MessageRow[] }
  | { type: 'ask_model'; request: ModelRequest; ids: { session_id: string; turn_id: string } }
  | { type: 'check_turn'; facts: PromptFacts }
  | { type: 'check_owner'; owner: string }
  | { type: 'check_output'; tenant: string; schema: OutputSchema; reply: string }
  | { type: 'check_call'; facts: CallFacts; definition: ToolDefinition | undefined }
  | ({ type: 'run_tool'; facts: CallFacts; tool: Tool; input: Record<string, unknown> } & Workplace)
  | { type: 'load_job'; session_id: string; call_id: string; id: string }
  | { type: 'rewind'; id: string; target: Target; request: RewindRequest }
  | { type: 'timer'; ms: number; report: Report };

/** `isManaged` means that the server made the workdir. A call with a `writer` runs between two checkpoints. */
type Workplace = {
  place: Required<Place>;
  env: ToolContext['env'];
  secrets: Secrets;
  isManaged: boolean;
  writer: Writer | undefined;
};

/** What effects use of their server. */
export interface Services {
  readonly settings: Settings;
  readonly store: Store;
  readonly plugins: Plugins;
  readonly checkpoints: Checkpoints;
  readonly toolbox: Toolbox;
  readonly log: Logger;
  readonly budget: {
    whenThereIsRoom<Result>(
      wanted: { tenant: string; bytes: number },
      signal: AbortSignal,
      load: () => Promise<Result>,
    ): Promise<Result>;
  };
  readonly traces: EffectTracer;
  providerFor(choice: ModelChoice): Provider;
}

export interface EffectTracer {
  /** Performs an effect inside its span, if it has one, so that the spans which its work starts belong to that. */
  around(effect: Effect, context: EffectContext, perform: (context: EffectContext) => Promise<Report>): Promise<Report>;
}

export interface EffectContext {
  services: Services;
  signal: AbortSignal;
  /** Sends a report before the last. */
  report(report: Report): void;
  /** Resolves once the session's changes so far are stored. */
  committed(): Promise<void>;
}

/** `misfit` says how the input breaks its schema. */
export type CheckedCall = CallCheck & { misfit?: string | undefined };

export type ToolResult = { content: InputBlock[]; isError: boolean };

export type Report =
  | ({ type: 'history_loaded'; limits: ModelLimits; notes: ProjectNotes | undefined } & LoadedHistory)
  | { type: 'prompt_loaded'; content: InputBlock[]; output_schema: OutputSchema | null }
  | ({ type: 'context_gathered' } & Gathered)
  | { type: 'model_event'; event: ModelEvent }
  | { type: 'model_done'; limits: ModelLimits }
  | { type: 'backed_off' }
  | { type: 'steer_due' }
  | ({ type: 'turn_checked' } & Objection)
  | { type: 'owner_checked'; isSpent: boolean }
  | { type: 'output_checked'; fault: string | undefined }
  | ({ type: 'call_checked'; call_id: string } & CheckedCall)
  | { type: 'hook_failed'; call_id: string; failure: Failure }
  /** All of a call's output, and what viewers are to see of it. */
  | { type: 'tool_output'; call_id: string; text: string }
  | ({ type: 'output_shown'; call_id: string } & Shown)
  | ({ type: 'tool_done'; call_id: string } & ToolResult)
  | { type: 'job_loaded'; call_id: string; row: JobRow | undefined }
  | { type: 'deadline_passed'; call_id: string }
  | { type: 'checkpoint_failed'; call_id: string; error: string }
  | { type: 'rewound'; result: RewindResult; error: RewindRow['error'] }
  /** The effect itself threw, which is a bug or a damaged database. */
  | { type: 'effect_failed'; message: string };

export function deadlineTimer({ call_id, deadline }: Pick<JobRow, 'call_id' | 'deadline'>): Effect | null {
  if (!deadline) return null;
  const ms = Math.max(0, Date.parse(deadline) - Date.now());
  return { type: 'timer', ms, report: { type: 'deadline_passed', call_id } };
}
