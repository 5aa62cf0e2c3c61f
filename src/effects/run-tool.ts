import fs from 'node:fs/promises';
import { frozenCopy } from '../plugins/frozen.ts';
import type { OutputFilter } from '../plugins/hooks.ts';
import { messageOf, textBlock, textOf } from '../protocol/text.ts';
import { admitOutput } from '../tools/output.ts';
import { maskSecrets, SecretMask } from '../tools/secret-mask.ts';
import type { ToolContext } from '../tools/tool.ts';
import type { Effect, EffectContext, Report } from './effect.ts';
import { LineBuffer } from './line-buffer.ts';
import { OutputThrottle } from './throttle.ts';

type RunTool = Effect & { type: 'run_tool' };
type RunOptions = Pick<ToolContext, 'signal' | 'output' | 'isFiltered' | 'secrets'>;

/** Runs a tool. Its session is told nothing that has not passed the plugins, so nothing else can be. */
export async function runTool(effect: RunTool, context: EffectContext): Promise<Report> {
  const { call_id } = effect.facts;
  const throttle = new OutputThrottle((shown) => context.report({ type: 'output_shown', call_id, ...shown }));
  const result = await runFiltered(effect, context, (text) => {
    context.report({ type: 'tool_output', call_id, text });
    throttle.add(text);
  });
  throttle.flush();
  return { type: 'tool_done', call_id, ...result };
}

async function runFiltered(effect: RunTool, context: EffectContext, show: (text: string) => void) {
  const { services, signal, report } = context;
  const { call_id } = effect.facts;
  const filter = services.plugins.outputFilter(effect.facts, signal);
  // A call whose start was not committed could be taken, after a crash, for one that never ran.
  await context.committed();
  if (!filter) return runMasked(effect, context, { signal, output: (text) => show(String(text)) });

  const pass: OutputFilter = async (output) => {
    const passed = await filter(output);
    if (passed.failure) report({ type: 'hook_failed', call_id, failure: passed.failure });
    return passed;
  };
  const live = new LineBuffer(async (lines) => {
    const { content, failure } = await pass({ content: [textBlock(lines)], is_error: false, partial: true });
    // A plugin that has missed some lines may no longer know that it is in the middle of a secret.
    if (failure) live.discard();
    const text = failure ? `${textOf(content)}\n` : textOf(content);
    if (text) show(text);
  });
  const { content, isError } = await runMasked(effect, context, {
    signal,
    isFiltered: true,
    output: (text) => live.add(String(text)),
  });
  await live.end();
  const passed = await pass({ content, is_error: isError, partial: false });
  return { content: passed.content, isError };
}

/** Any tool can come upon a secret, as `read` does in the log of an earlier command. */
async function runMasked(effect: RunTool, context: EffectContext, options: RunOptions) {
  const { secrets } = effect;
  if (secrets.length === 0) return run(effect, context, options);
  const live = new SecretMask(secrets, options.output);
  const { content, isError } = await run(effect, context, { ...options, secrets, output: (text) => live.write(text) });
  // A call that was killed may have been half way through printing a secret.
  if (!options.signal.aborted) live.end();
  const masked = content.map((block) => (block.type === 'text' ? textBlock(maskSecrets(secrets, block.text)) : block));
  return { content: masked, isError };
}

async function run(effect: RunTool, { services, report }: EffectContext, more: RunOptions) {
  const { facts, tool, input, place, env, isManaged, writer } = effect;
  const { name: _name, input: _input, ...origin } = facts;
  const call = async () => {
    more.signal.throwIfAborted();
    // The input is part of a stored message, so the tool gets a copy.
    return tool.run(structuredClone(input), { ...frozenCopy(origin), ...place, env, ...more });
  };
  const onFailure = (error: string) => report({ type: 'checkpoint_failed', call_id: facts.call_id, error });
  try {
    // A restored backup has sessions and no workspaces.
    if (isManaged) await fs.mkdir(place.workdir, { recursive: true });
    const returned = await (writer ? services.checkpoints.around(writer, more.signal, call, onFailure) : call());
    return await admitOutput(returned, { workdir: place.workdir, signal: more.signal });
  } catch (error) {
    return { content: [textBlock(messageOf(error))], isError: true };
  }
}
