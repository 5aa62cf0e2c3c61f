import type { SettingsRow, SteerRow } from '../../db/schema.ts';
import type { CallFacts } from '../../plugins/host.ts';
import type { InputBlock } from '../../protocol/content.ts';
import type { Steer } from '../../protocol/steers.ts';
import { isBlank, textBlock } from '../../protocol/text.ts';
import { withChoice } from '../choice.ts';
import type { Admitted, Command } from '../command.ts';
import { usablePart } from '../prompt/context.ts';
import type { Runtime } from '../runtime.ts';
import { refuseIfTooMuchIsPersisted } from '../steer/limits.ts';
import { admitBlocks, admitInput, admitSteerInput, refuseIfTooLong } from './input.ts';
import { checkApproval, checkNewModel } from './new-session.ts';

/** What the checks look up about a session. */
export interface Lookups {
  settings: SettingsRow;
  steer(steerId: string): Promise<Steer>;
  callFacts(callId: string): Promise<CallFacts>;
  activeSteers(): Iterable<SteerRow>;
}

const unlessBlank = (text: string | undefined) => (text === undefined || isBlank(text) ? undefined : text);

/** Makes the checks that take time, so that the session can then decide without waiting. */
export async function admitCommand(runtime: Runtime, session: Lookups, command: Command): Promise<Admitted> {
  const { settings } = session;
  const fitting = async (content: InputBlock[], system = '') => {
    await refuseIfTooLong(runtime, settings, [...content, textBlock(system)]);
    return content;
  };
  switch (command.type) {
    case 'update':
      checkApproval(settings, command.approval ?? []);
      await checkNewModel(runtime, settings, withChoice(settings, command, runtime.settings));
      return command;
    case 'inject':
      return { ...command, content: await fitting(await admitInput(command)) };
    case 'start_turn': {
      const [context, system] = [unlessBlank(command.context), unlessBlank(command.ephemeral_system_prompt)];
      const content = await fitting(await admitInput(command), system);
      return { ...command, content, context: context && usablePart(context), ephemeral_system_prompt: system };
    }
    case 'steer': {
      const content = await fitting(await admitSteerInput(runtime, command));
      if (command.persist ?? settings.persist_steers) await checkPersistedSize(runtime, session, content);
      return { ...command, content };
    }
    case 'edit_steer': {
      const hasWords = command.text !== undefined || command.content !== undefined;
      if (!hasWords && command.max_wait_ms !== undefined) return { ...command, content: [] };
      const content = await fitting(await admitSteerInput(runtime, command));
      if ((await session.steer(command.steer_id)).persist)
        await checkPersistedSize(runtime, session, content, command.steer_id);
      return { ...command, content };
    }
    case 'forget_steer':
      return { ...command, steer: await session.steer(command.steer_id) };
    case 'post_result':
      return { ...command, ...(await admitResult(runtime, session, command)) };
    default:
      return command;
  }
}

/** A result for any call but a client's is refused later, and no plugin is shown it. */
async function admitResult({ plugins }: Runtime, session: Lookups, result: Command & { type: 'post_result' }) {
  const content = await admitBlocks(result);
  const facts = plugins.has('post_tool_call') && (await session.callFacts(result.call_id));
  const isClients = facts && session.settings.client_tools.some(({ name }) => name === facts.name);
  const filter = isClients && plugins.outputFilter(facts);
  return filter ? filter({ content, is_error: result.is_error ?? false, partial: false }) : { content };
}

async function checkPersistedSize(runtime: Runtime, session: Lookups, content: InputBlock[], replacedId?: string) {
  const { id, model } = session.settings;
  const { window } = await runtime.providerFor(session.settings).limits(model);
  const stored = await runtime.store.read.persistedSteers(id);
  const others = new Map([...stored, ...session.activeSteers()].map((row) => [row.id, row.content]));
  others.delete(replacedId ?? '');
  const kept = [...others.values()].filter((words) => words !== null);
  refuseIfTooMuchIsPersisted([...kept, content], window);
}
