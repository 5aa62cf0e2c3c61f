import { withChoice } from '../../agent/choice.ts';
import type { Admitted, Command } from '../../agent/command.ts';
import { refuseIfTooMuchIsPersisted } from '../../agent/steer/limits.ts';
import { steerDefaultsOf } from '../../agent/views.ts';
import type { SettingsRow, SteerRow } from '../../db/schema.ts';
import type { CallFacts } from '../../plugins/host.ts';
import type { InputBlock } from '../../protocol/content.ts';
import { steerOptions } from '../../protocol/intents.ts';
import type { Steer } from '../../protocol/steers.ts';
import { isBlank, textBlocks } from '../../protocol/text.ts';
import type { Runtime } from '../runtime.ts';
import { admitBlocks, admitInput, admitSteerInput, refuseIfTooLong } from './input.ts';
import { checkApproval, checkNewModel } from './new-session.ts';

/** What the checks look up about a session. */
export interface Lookups {
  settings: SettingsRow;
  steer(steerId: string): Promise<Steer>;
  callFacts(callId: string): Promise<CallFacts>;
  /** Those that later turns will see, as far as is known. */
  persistedSteers(): Promise<SteerRow[]>;
}

const unlessBlank = (text: string | undefined) => (text === undefined || isBlank(text) ? undefined : text);

/** Makes the checks that take time, so that the session can then decide without waiting. */
export async function admitCommand(runtime: Runtime, session: Lookups, command: Command): Promise<Admitted> {
  const { settings } = session;
  const fitting = async (content: InputBlock[], additions: (string | undefined)[] = []) => {
    await refuseIfTooLong(runtime, settings, [...content, ...textBlocks(additions)]);
    return content;
  };
  const asSteer = async (content: InputBlock[], persist: boolean, replacedId?: string) => {
    const limits = await runtime.providerFor(settings).limits(settings.model);
    if (persist) {
      const others = (await session.persistedSteers()).filter(({ id }) => id !== replacedId);
      refuseIfTooMuchIsPersisted([content, ...others.map(({ content }) => content ?? [])], limits.window);
    }
    return { content, limits };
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
      const content = await fitting(await admitInput(command), [context, system]);
      return { ...command, content, context, ephemeral_system_prompt: system };
    }
    case 'steer': {
      const content = await fitting(await admitSteerInput(runtime, command));
      const { persist } = steerOptions(steerDefaultsOf(settings, runtime), command);
      return { ...command, ...(await asSteer(content, persist)) };
    }
    case 'edit_steer': {
      const hasWords = command.text !== undefined || command.content !== undefined;
      if (!hasWords && command.max_wait_ms !== undefined) return { ...command, content: [] };
      const content = await fitting(await admitSteerInput(runtime, command));
      const { id, persist } = await session.steer(command.steer_id);
      return { ...command, ...(await asSteer(content, persist, id)) };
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
