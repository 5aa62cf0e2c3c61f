// Why the Messages API would answer 400. `FakeModel` applies these to every request; tests need not import them.
import { Ajv2020 } from 'ajv/dist/2020.js';
import { blocksOf, digest, isThinking, mergeRoles } from './prompt.ts';

const REQUEST_FIELDS = [
  ...['model', 'max_tokens', 'messages', 'system', 'tools', 'tool_choice', 'stream', 'thinking', 'output_config'],
  ...['cache_control', 'metadata', 'stop_sequences', 'service_tier', 'diagnostics', 'context_management'],
];
const TOOL_FIELDS = ['name', 'description', 'input_schema', 'strict', 'eager_input_streaming'];
const BLOCK_FIELDS = {
  text: ['text', 'citations'],
  image: ['source', 'transformations'],
  thinking: ['thinking', 'signature'],
  redacted_thinking: ['data'],
  tool_use: ['id', 'name', 'input', 'caller'],
  tool_result: ['tool_use_id', 'content', 'is_error'],
};
const TOOL_NAME = /^[a-zA-Z0-9_-]{1,128}$/;
const MAX_IMAGE_BASE64 = 10 * 2 ** 20;

const isObject = (value) => typeof value === 'object' && value !== null && !Array.isArray(value);
const hasRepeats = (items) => new Set(items).size < items.length;
const ofType = (blocks, type: string) => blocks.filter((block) => block.type === type);

function isWellFormed(value): boolean {
  if (typeof value === 'string') return value.isWellFormed();
  return typeof value !== 'object' || value === null || Object.entries(value).flat().every(isWellFormed);
}

function* unknownFields(value, known: string[], where: string) {
  for (const key of Object.keys(value)) if (!known.includes(key)) yield `${where}${key}: unknown field`;
}

function* settingFaults(body, limits) {
  yield* unknownFields(body, REQUEST_FIELDS, '');
  if (!body.model || !body.messages?.length) yield 'model and messages are required';
  if (!(body.max_tokens >= 1 && body.max_tokens <= limits.max_tokens))
    yield `max_tokens: use 1 to ${limits.max_tokens}`;
  if (!isWellFormed(body)) yield 'the body holds a lone surrogate';
  if (body.thinking) yield* unknownFields(body.thinking, ['type', 'display'], 'thinking.');
  if (body.thinking && (body.thinking.type !== 'adaptive' || /-4-5\b/.test(body.model))) {
    yield `thinking: ${body.model} does not take ${body.thinking.type}`;
  }
  if (body.output_config?.effort && /haiku-4-5/.test(body.model))
    yield 'This model does not support the effort parameter.';
  if (body.tool_choice && !['auto', 'none'].includes(body.tool_choice.type)) yield 'tool_choice cannot be forced';
}

const ajv = new Ajv2020();

function* propertyNames(schema) {
  if (typeof schema !== 'object' || schema === null) return;
  for (const [key, inner] of Object.entries(schema)) {
    if (['default', 'const', 'enum', 'examples'].includes(key)) continue;
    if (key === 'properties' && isObject(inner)) yield* Object.keys(inner);
    for (const each of key === 'properties' ? Object.values(inner ?? {}) : [inner]) yield* propertyNames(each);
  }
}

function* toolFaults(tools) {
  if (hasRepeats(tools.map(({ name }) => name))) yield 'tools: a name is repeated';
  for (const tool of tools) {
    const { name, input_schema: schema } = tool;
    yield* unknownFields(tool, [...TOOL_FIELDS, 'type', 'cache_control'], `tools.${name}.`);
    if (typeof name !== 'string' || !TOOL_NAME.test(name)) yield `tools: ${name} is not a legal name`;
    if (schema?.type !== 'object' || ['oneOf', 'anyOf', 'allOf'].some((key) => key in schema)) {
      yield `tools.${name}: the schema's root must be a plain object`;
    }
    if (!ajv.validate('https://json-schema.org/draft/2020-12/schema', schema))
      yield `tools.${name}: not JSON Schema 2020-12`;
    for (const key of propertyNames(schema))
      if (!/^[\w.-]{1,64}$/.test(key)) yield `tools.${name}: illegal property ${key}`;
  }
}

function* blockFaults(block) {
  if (!BLOCK_FIELDS[block.type]) yield `${block.type}: unknown block type`;
  yield* unknownFields(block, ['type', 'cache_control', ...BLOCK_FIELDS[block.type]], `${block.type}.`);
  if (block.type === 'text' && !block.text?.trim()) yield 'a text block is blank';
  if (isThinking(block) && block.cache_control) yield 'thinking cannot have cache_control';
  if (block.type === 'tool_use' && !isObject(block.input)) yield 'tool_use.input must be an object';
  if (block.type === 'tool_use' && block.name.length > 200) yield 'tool_use.name has over 200 characters';
  if (block.type !== 'tool_result') return;
  const inner = block.content ? blocksOf(block.content) : [];
  if (block.is_error && !inner.length) yield 'an is_error result is empty';
  for (const each of inner) {
    if (each.type !== 'text' && (block.is_error || each.type !== 'image')) yield `this result cannot hold ${each.type}`;
    if (each.cache_control) yield "a result's content cannot have cache_control";
    yield* blockFaults(each);
  }
}

function* messageFaults(given, afterPause: boolean) {
  for (const [i, { role, content, ...rest }] of given.entries()) {
    yield* unknownFields(rest, [], `messages.${i}.`);
    if (role !== 'user' && role !== 'assistant') yield `messages.${i}: unknown role ${role}`;
    if (!content?.length) yield `messages.${i} is empty`;
  }
  const messages = mergeRoles(given);
  if (messages.at(-1).role === 'assistant' && !afterPause) yield "the last message is the assistant's";
  const callsOf = (message) => ofType(message?.content ?? [], 'tool_use').map(({ id }) => id);
  if (hasRepeats(messages.flatMap(callsOf))) yield 'a tool_use id is repeated';
  for (const [i, { role, content }] of messages.entries()) {
    const misplaced = content.find((block) =>
      role === 'user' ? isThinking(block) || block.type === 'tool_use' : ['tool_result', 'image'].includes(block.type),
    );
    if (misplaced) yield `messages.${i}: the ${role} cannot send ${misplaced.type}`;
    if (isThinking(content.at(-1))) yield `messages.${i} ends in thinking`;
    const calls = callsOf(messages[i - 1]);
    const answered = content.slice(0, calls.length).map((block) => block.tool_use_id);
    if (!calls.every((id) => answered.includes(id))) yield `messages.${i} must open with a result for each tool_use`;
    if (ofType(content, 'tool_result').length > calls.length) yield `messages.${i} has a result with no call`;
  }
  if (callsOf(messages.at(-1)).length) yield 'the last tool_use has no result';
}

/** A signature names everything before it but thinking, and the thinking block before it. */
function readSignatures(parts): { fault?: string; next: string } {
  let before = '';
  let previous: string | undefined;
  for (const { block, identity } of parts) {
    if (!isThinking(block)) {
      before = digest(before + identity);
      continue;
    }
    const signature = String(block.signature ?? block.data);
    // Stands for a server that signs nothing.
    if (signature === '') continue;
    const [tag, signedBefore, signedPrevious] = signature.split('.');
    const invalid = 'Invalid `signature` in `thinking` block.';
    if (tag !== 'sig') return { fault: invalid, next: '' };
    if (signedBefore !== before || (previous && signedPrevious !== previous)) {
      return { fault: `${invalid} The block is bound to a different conversation.`, next: '' };
    }
    previous = digest(signature);
  }
  return { next: `sig.${before}.${previous ?? 'first'}` };
}

/** The signature of a thinking block that opens the reply to these parts. */
export const signatureFor = (parts) => readSignatures(parts).next;

function* faults(request, limits, afterPause: boolean) {
  const { body } = request;
  yield* settingFaults(body, limits);
  yield* toolFaults(body.tools ?? []);
  const marks = [body, ...request.parts.map(({ block }) => block)].filter((each) => each.cache_control);
  if (marks.length > 4) yield `${marks.length} cache_control marks, where 4 is the most`;
  for (const { role, block } of request.parts) if (role !== 'tools') yield* blockFaults(block);
  yield* messageFaults(body.messages, afterPause);
  yield readSignatures(request.parts).fault;
}

export const imagesOf = (blocks) =>
  blocks.flatMap((block) => {
    if (block.type === 'tool_result') return imagesOf(blocksOf(block.content));
    return block.type === 'image' ? [block] : [];
  });

async function imageFault(images): Promise<string | undefined> {
  if (!images.length) return undefined;
  const { default: sharp } = await import('sharp');
  const maxSide = images.length > 20 ? 2000 : 8000;
  for (const { source } of images) {
    if (!/^image\/(jpeg|png|gif|webp)$/.test(source?.media_type)) return `${source?.media_type} is not supported`;
    if (source.data.length > MAX_IMAGE_BASE64) return 'an image is over 10 MB in base64';
    if (!source.data || source.data.length % 4 || /[^A-Za-z0-9+/=]/.test(source.data)) return 'an image is not base64';
    const found = await sharp(Buffer.from(source.data, 'base64'), { limitInputPixels: false })
      .metadata()
      .catch(() => undefined);
    if (`image/${found?.format}` !== source.media_type) return `an image's bytes are not ${source.media_type}`;
    if (Math.max(found.width, found.height) > maxSide) return `an image is over ${maxSide} px`;
  }
  return undefined;
}

/** The first rule that a request breaks, if any. */
export async function firstFault(request, limits, afterPause: boolean): Promise<string | undefined> {
  return faults(request, limits, afterPause).next().value ?? imageFault(imagesOf(request.parts.map((p) => p.block)));
}
