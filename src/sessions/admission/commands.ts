import type { Admitted, Command } from '../../agent/inputs/command-types.ts';
import { withChoice } from '../../agent/inputs/commands.ts';
import { refuseIfTooMuchIsPersisted } from '../../agent/steers/limits.ts';
import { admitImage } from '../../content/images.ts';
import { admitDocument, MAX_DOCUMENTS } from '../../content/pdf/document.ts';
import { tokensIn } from '../../content/size.ts';
import type { SettingsRow, SteerRow } from '../../db/schema.ts';
import { steerDefaultsOf } from '../../db/views.ts';
import { tenantOf } from '../../ids.ts';
import type { CallFacts } from '../../plugins/hooks.ts';
import type { Input, InputBlock, SentBlock } from '../../protocol/content.ts';
import { Refusal } from '../../protocol/errors.ts';
import { steerOptions } from '../../protocol/intents.ts';
import { MAX_SCHEMA_BYTES } from '../../protocol/output.ts';
import type { ModelChoice } from '../../protocol/sessions.ts';
import type { Steer } from '../../protocol/steers.ts';
import { isBlank, textBlock, textBlocks, textOf } from '../../protocol/text.ts';
import type { OutputSchema } from '../../protocol/turns.ts';
import { outputSchemaFault } from '../../tools/untrusted-schemas.ts';
import { workdirOf } from '../../workspace/workspace.ts';
import type { Runtime } from '../runtime.ts';
import { checkAllowedHosts, checkApproval, checkNewModel } from './new-session.ts';

/** What the checks look up about a session. */
interface Lookups {
  settings: SettingsRow;
  steer(steerId: string): Promise<Steer>;
  callFacts(callId: string): Promise<CallFacts>;
  /** The steers that later turns will see, as far as is known. */
  persistedSteers(): Promise<SteerRow[]>;
}

const unlessBlank = (text: string | undefined) => (text === undefined || isBlank(text) ? undefined : text);

/** Makes the checks that take time, so that the session can then decide without waiting. */
export async function admitCommand(runtime: Runtime, session: Lookups, command: Command): Promise<Admitted> {
  const { settings } = session;
  const fitting = async (sent: SentBlock[], additions: (string | undefined)[] = []) => {
    const content = await admitBlocks(runtime, settings, sent);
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
      if (command.allowed_hosts) checkAllowedHosts(runtime, settings);
      await checkNewModel(runtime, settings, withChoice(settings, command, runtime.settings));
      return command;
    case 'inject':
      return { ...command, content: await fitting(promptBlocks(command)) };
    case 'start_turn': {
      const [context, system] = [unlessBlank(command.context), unlessBlank(command.ephemeral_system_prompt)];
      const schema = command.output_schema && (await admitSchema(settings, command.output_schema));
      const content = await fitting(promptBlocks(command), [context, system, schema]);
      return { ...command, content, context, ephemeral_system_prompt: system };
    }
    case 'steer': {
      const content = await fitting(steerBlocks(command, runtime.settings.maxSteerCharacters));
      const { persist } = steerOptions(steerDefaultsOf(settings, runtime.settings), command);
      return { ...command, ...(await asSteer(content, persist)) };
    }
    case 'edit_steer': {
      const hasWords = command.text !== undefined || command.content !== undefined;
      if (!hasWords && command.max_wait_ms !== undefined) return { ...command, content: [] };
      const content = await fitting(steerBlocks(command, runtime.settings.maxSteerCharacters));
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

/** Returns the schema as the model will read it. */
async function admitSchema({ owner, id }: SettingsRow, schema: OutputSchema): Promise<string> {
  const text = JSON.stringify(schema);
  if (Buffer.byteLength(text) > MAX_SCHEMA_BYTES)
    throw new Refusal('too_large', `output_schema: it has more than ${MAX_SCHEMA_BYTES} bytes. Shorten it.`);
  const fault = await outputSchemaFault(tenantOf(owner, id), schema);
  if (fault) throw new Refusal('invalid_request', `output_schema: ${fault}.`);
  return text;
}

/** A result for any call but a client's is refused later, and no plugin is shown it. */
async function admitResult(runtime: Runtime, session: Lookups, result: Command & { type: 'post_result' }) {
  const { plugins } = runtime;
  const content = await admitBlocks(runtime, session.settings, blocksOf(result));
  const facts = plugins.has('post_tool_call') && (await session.callFacts(result.call_id));
  const isClients = facts && session.settings.client_tools.some(({ name }) => name === facts.name);
  const filter = isClients && plugins.outputFilter(facts);
  return filter ? filter({ content, is_error: result.is_error ?? false, partial: false }) : { content };
}

// One block that the model API refuses would break every later request of its session, so input is checked here,
// on admission, and nothing else may put a caller's blocks in a history.

/** On some models, the model API takes no more images than this in one request. */
const MAX_BLOCKS = { image: 100, document: MAX_DOCUMENTS };

/** The blocks of an input that are not blank, which may be none. */
function blocksOf({ text, content }: Input): SentBlock[] {
  if (text !== undefined && content !== undefined)
    throw new Refusal('invalid_request', 'Give text or content, not both.');
  const blocks = content ?? [textBlock(text ?? '')];
  for (const [kind, max] of Object.entries(MAX_BLOCKS)) {
    if (blocks.filter(({ type }) => type === kind).length > max)
      throw new Refusal('too_large', `The content has more than ${max} ${kind}s. Send fewer.`);
  }
  return blocks.filter((block) => block.type !== 'text' || !isBlank(block.text));
}

function promptBlocks(input: Input): SentBlock[] {
  const blocks = blocksOf(input);
  if (blocks.length > 0) return blocks;
  throw new Refusal('invalid_request', 'The input is blank. Give text, or content with text, an image or a document.');
}

/** The limit on characters is for typed words, so it applies before a document becomes text. */
function steerBlocks(input: Input, maxCharacters: number): SentBlock[] {
  const blocks = promptBlocks(input).map((block) => (block.type === 'text' ? textBlock(block.text.trim()) : block));
  const { length } = textOf(blocks.filter((block) => block.type === 'text'));
  if (length <= maxCharacters) return blocks;
  const size = `The steer has ${length} characters, and the limit is ${maxCharacters}`;
  throw new Refusal('too_large', `${size}. Shorten it, or send it as a turn.`);
}

async function admitBlocks(runtime: Runtime, settings: SettingsRow, sent: SentBlock[]): Promise<InputBlock[]> {
  const blocks: InputBlock[] = [];
  for (const block of sent) {
    if (block.type === 'text') blocks.push(block);
    else if (block.type === 'image') blocks.push(await admitImage(block, 'caller'));
    else blocks.push(await admitDocument(block, { workdir: workdirOf(settings, runtime.settings), isInput: true }));
  }
  return blocks;
}

async function refuseIfTooLong(runtime: Runtime, choice: ModelChoice, content: InputBlock[]): Promise<void> {
  const limit = runtime.settings.maxPromptTokens ?? (await runtime.providerFor(choice).limits(choice.model)).window;
  const tokens = tokensIn(content);
  if (tokens <= limit) return;
  const size = `The prompt, with any documents and context, is about ${tokens} tokens, and the limit is ${limit}`;
  throw new Refusal('too_large', `${size}. Shorten it, or put it in a file for the agent to read.`);
}
