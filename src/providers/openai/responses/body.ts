// A request in the form of the Responses API, and what to change when that is refused.
import type OpenAI from 'openai';
import type { Block, InputBlock, ToolResultBlock } from '../../../protocol/content.ts';
import type { Effort } from '../../../protocol/sessions.ts';
import { inputBlocks, textOf } from '../../../protocol/text.ts';
import { effortFor, effortsAfter, messagesFor } from '../../models.ts';
import type { ModelRequest } from '../../provider.ts';
import { signedIn } from '../../reply/signed.ts';
import { refusesEffort } from '../../wording.ts';
import { dataUrlOf, resultText, withoutControlTokens } from '../content.ts';
import type { Model } from '../models.ts';
import { callOf, functionOf } from '../tools.ts';

export type ResponsesBody = OpenAI.Responses.ResponseCreateParamsStreaming & { reasoning?: { effort?: Effort } };
type Item = OpenAI.Responses.ResponseInputItem;

/** OpenAI refuses a smaller limit. */
const LEAST_OUTPUT = 16;

export function responsesBody(request: ModelRequest, model: Model, maxTokens: number): ResponsesBody {
  const effort = effortFor(request, model);
  // A strict tool's optional fields would become required.
  const tools = request.tools.map((tool) => ({ type: 'function', ...functionOf(tool), strict: false }) as const);
  const items = messagesFor(request, model, /^[\w-]{1,64}$/).flatMap(({ role, content }) =>
    role === 'user' ? fromUser(content) : fromAssistant(content, model),
  );
  const reasoning = { ...(effort && { effort }), ...(model.summaries && { summary: 'auto' as const }) };
  return {
    model: request.model,
    max_output_tokens: Math.max(maxTokens, LEAST_OUTPUT),
    stream: true,
    store: false,
    ...(model.encrypts && { include: ['reasoning.encrypted_content'] }),
    ...((effort || model.summaries) && { reasoning }),
    // Removing the tools would break the cache.
    ...(tools.length > 0 && { tools, ...(request.forbidTools && { tool_choice: 'none' }) }),
    // Some models read `instructions` after the input, where they could not be cached.
    input: [{ role: 'developer', content: textOf(request.system, '\n\n') }, ...items],
  };
}

/** An item has its id only together with its reasoning, since the API refuses either without the other. */
function fromAssistant(content: readonly Block[], { phases }: Model): Item[] {
  const phase = content.some(({ type }) => type === 'tool_use') ? 'commentary' : 'final_answer';
  const signed = content.map(signedIn);
  // The reasoning is lost if it led to a call that was not kept.
  const hasReasoning = signed.some((each) => each?.reasoning?.length);
  return content.flatMap((block, i): object[] => {
    const { reasoning = [], item: given } = signed[i - 1] ?? {};
    const item = given && { ...given, id: hasReasoning ? given.id : undefined };
    if (block.type === 'tool_use')
      return [
        ...reasoning,
        { ...item, type: 'function_call', call_id: block.id, ...callOf(block), status: 'completed' },
      ];
    if (block.type !== 'text') return [];
    const parts = [{ type: 'output_text', text: withoutControlTokens(block.text), annotations: [] }];
    const own = item ?? (phases ? { phase } : {});
    return [...reasoning, { ...own, type: 'message', role: 'assistant', content: parts, status: 'completed' }];
  }) as Item[];
}

function fromUser(content: readonly Block[]): Item[] {
  const results = content.filter((block) => block.type === 'tool_result').map(fromResult);
  const said = inputBlocks(content);
  if (said.length === 0) return results;
  // Servers join parts with nothing between them, so text alone is sent as one.
  const hasImages = said.some(({ type }) => type === 'image');
  return [
    ...results,
    { role: 'user', content: hasImages ? said.map(partOf) : withoutControlTokens(textOf(said, '\n\n')) },
  ];
}

function fromResult(result: ToolResultBlock): Item {
  const { tool_use_id: call_id, content } = result;
  const isText = result.is_error || content.every(({ type }) => type === 'text');
  const output = isText ? resultText(result, [textOf(content, '\n\n')]) : content.map(partOf);
  return { type: 'function_call_output', call_id, output };
}

const partOf = (block: InputBlock) =>
  block.type === 'text'
    ? ({ type: 'input_text', text: withoutControlTokens(block.text) } as const)
    : ({ type: 'input_image', image_url: dataUrlOf(block), detail: 'auto' } as const);

/** Each change is made once, and never undone, so the retries come to an end. */
export function refusedResponsesOption(model: Model, body: ResponsesBody, message: string): Partial<Model> | undefined {
  const effort = body.reasoning?.effort;
  const refusesAll = /(parameter|field|argument)\W+reasoning\b(?![.\w])|support (thinking|reasoning)/i.test(message);
  if (model.encrypts && /encrypted.content is not supported|\(include\)|\Winclude(\[0\])?['"`]/i.test(message))
    return { encrypts: false };
  if (effort && (refusesAll || refusesEffort(message))) return { efforts: effortsAfter(model, effort, message) };
  if (model.summaries && (refusesAll || refusesEffort(message) || /reasoning.summar/i.test(message)))
    return { summaries: false };
  return model.phases && /[.'"`]phase\b/.test(message) ? { phases: false } : undefined;
}
