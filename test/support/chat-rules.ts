// Why a Chat Completions server would answer 400. `FakeChat` applies these to every request.

export const FIELDS = {
  request: [
    ...['model', 'messages', 'stream', 'stream_options', 'max_tokens', 'max_completion_tokens'],
    ...['reasoning_effort', 'tools', 'tool_choice'],
  ],
  function: ['name', 'description', 'parameters'],
  system: ['role', 'content'],
  user: ['role', 'content'],
  assistant: ['role', 'content', 'tool_calls', 'reasoning_content', 'reasoning'],
  call: ['id', 'type', 'function'],
  tool: ['role', 'content', 'tool_call_id'],
  text: ['type', 'text'],
  image_url: ['type', 'image_url'],
};

export const IMAGE_URL = /^data:image\/(jpeg|png|gif|webp);base64,[\w+/=]+$/;

export function* strays(kind: string, value, fields = FIELDS) {
  for (const key of Object.keys(value)) if (!fields[kind]?.includes(key)) yield `${kind} has no field ${key}`;
}

const hasBareArray = (schema): boolean =>
  schema instanceof Object &&
  (([schema.type].flat().includes('array') && !schema.items) || Object.values(schema).some(hasBareArray));

/** The rules for tools, which both of OpenAI's APIs have. */
export function* functionFaults(tools, fields = FIELDS) {
  if (tools.length > 128) yield 'there are over 128 tools';
  if (new Set(tools.map(({ name }) => name)).size < tools.length) yield 'two tools have one name';
  for (const tool of tools) {
    yield* strays('function', tool, fields);
    if (!/^[\w-]{1,64}$/.test(tool.name)) yield `${tool.name} is not a legal function`;
    if (tool.parameters.type !== 'object' || !tool.parameters.properties) yield `${tool.name} has no properties`;
    if (hasBareArray(tool.parameters)) yield `${tool.name} has an array with no items`;
  }
}

function* settingFaults(body) {
  yield* strays('request', body);
  if (body.stream !== true) yield 'the fake only streams';
  if ('max_tokens' in body && 'max_completion_tokens' in body) yield 'give only one limit on the output';
  if (body.tools?.length === 0) yield 'tools is an empty list';
  if (body.tool_choice && !body.tools) yield 'tool_choice needs tools';
  if (body.tools?.some(({ type }) => type !== 'function')) yield 'a tool is not a function';
  yield* functionFaults(body.tools?.map((tool) => tool.function) ?? []);
}

function* contentFaults({ role, content, tool_calls }) {
  if (!content?.length && !tool_calls) yield `a message of the ${role} is empty`;
  if (!Array.isArray(content)) return;
  for (const part of content) {
    yield* strays(part.type, part);
    if (part.type !== 'image_url') continue;
    if (role !== 'user') yield `a message of the ${role} has an image`;
    if (!IMAGE_URL.test(part.image_url.url)) yield 'an image is no data URL';
  }
}

function* messageFaults(messages, signs: string[]) {
  const fields = { ...FIELDS, assistant: [...FIELDS.assistant, ...signs], call: [...FIELDS.call, ...signs] };
  const unanswered = new Set();
  for (const [i, message] of messages.entries()) {
    const { role, tool_calls, tool_call_id } = message;
    yield* strays(role, message, fields);
    yield* contentFaults(message);
    if ((role === 'system') !== (i === 0)) yield 'there must be one system message, and it must be the first';
    if (role !== 'tool' && role === messages[i - 1]?.role) yield `two messages of the ${role} are in a row`;
    if (role === 'tool' && !unanswered.delete(tool_call_id)) yield `messages[${i}] answers no open call`;
    if (role !== 'tool' && unanswered.size > 0) yield `messages[${i}] comes before a call's result`;
    if (tool_calls?.length === 0) yield 'tool_calls is an empty list';
    for (const { id, function: call, ...rest } of tool_calls ?? []) {
      yield* strays('call', rest, fields);
      if (!/^[\w-]{1,64}$/.test(call.name)) yield `${call.name} is not a legal name`;
      if (!id || unanswered.has(id)) yield 'a call has no id of its own';
      if (typeof call.arguments !== 'string' || !call.arguments.startsWith('{')) yield 'arguments must be JSON text';
      unanswered.add(id);
    }
  }
  if (unanswered.size > 0 || messages.at(-1).role === 'assistant') yield 'there is nothing to answer';
}

/** The first rule that a body breaks, if any. `signs` names the server's own fields of a reply or a call. */
export const chatFault = (body, signs: string[]): string | undefined =>
  [...settingFaults(body), ...messageFaults(body.messages, signs)][0];
