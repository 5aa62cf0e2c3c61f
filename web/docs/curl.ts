import { type Operation, resolve, type Schema, type Spec } from './openapi.ts';

const TURN_ID = '$TURN_ID';

/** The least that a schema accepts. Input is `text` or `content`, so neither is required, but one is needed. */
function sample(spec: Spec, given: Schema | undefined): unknown {
  const schema = resolve(spec, given);
  if (schema.enum || schema.const) return schema.const ?? schema.enum?.[0];
  if (schema.type === 'array') return [sample(spec, schema.items)];
  if (schema.type === 'boolean') return true;
  if (schema.type === 'integer' || schema.type === 'number') return schema.minimum ?? 1;
  if (schema.type !== 'object') return 'Hello';
  const fields = Object.entries(schema.properties ?? {});
  const needed = fields.filter(([name]) => name === 'text' || schema.required?.includes(name));
  return Object.fromEntries(needed.map(([name, field]) => [name, name === 'turn_id' ? TURN_ID : sample(spec, field)]));
}

const AUTH = '-H "Authorization: Bearer $TOKEN"';

/** `PATH` is the shell's own, so no variable is named after a parameter that is not an id. */
const withVariables = (path: string) =>
  path.slice(1).replace(/\{(\w+)\}/g, (_, name: string) => {
    if (name === 'id') return '$SESSION_ID';
    if (name === 'chat') return 'my-chat';
    return name.endsWith('_id') ? `$${name.toUpperCase()}` : 'hello.txt';
  });

/** Sets a variable to the id of what a POST makes. An id is always the first field. */
const make = (name: string, url: string) => `${name}=$(curl -s -X POST "${url}" \\\n  ${AUTH} | cut -d'"' -f4)`;

const findNewest = (name: string, url: string) =>
  `${name}=$(curl -s "${url}?order=desc&limit=1" \\\n  ${AUTH} | cut -d'"' -f6)`;

/** What every example needs. In a checkout, `midturn` is not on `PATH`. The port leads it to the server's data folder. */
export function setUpOf(serverUrl: string): string {
  const { port } = new URL(serverUrl);
  const token = `$(command -v midturn || echo node dist/cli.js) token${port && ` --port ${port}`}`;
  return `TOKEN=$(${token})\n${make('SESSION_ID', `${serverUrl}sessions`)}`;
}

/** Sets the variable of an id other than the session's. */
function lookUpOf(path: string, serverUrl: string): string {
  const [, list, name] = /^(.*)\/\{(\w+_id)\}/.exec(path) ?? [];
  if (!list || !name) return '';
  // Outside the examples' own session, the newest item may be one that somebody depends on.
  const set = list.includes('{id}') ? findNewest : make;
  return `${set(name.toUpperCase(), serverUrl + withVariables(list))}\n`;
}

/** Commands to paste, after those of `setUpOf`. */
export function curlOf(spec: Spec, operation: Operation, serverUrl: string): string {
  const { method, path, requestBody, responses, security = spec.security } = operation;
  const json = requestBody?.content?.['application/json'];
  const body = json ? JSON.stringify(json.example ?? sample(spec, json.schema)) : requestBody && 'Hello';
  const streams = method === 'GET' && responses?.['200']?.content?.['text/event-stream'];
  const parts = [
    `curl ${streams ? '-N ' : ''}${method === 'GET' ? '' : `-X ${method} `}"${serverUrl}${withVariables(path)}"`,
    security?.length && AUTH,
    body && `-d '${body.replaceAll("'", "'\\''").replace(TURN_ID, () => `'${TURN_ID}'`)}'`,
  ];
  const withIds = body?.includes(TURN_ID) ? '/sessions/{id}/turns/{turn_id}' : path;
  return lookUpOf(withIds, serverUrl) + parts.filter(Boolean).join(' \\\n  ');
}
