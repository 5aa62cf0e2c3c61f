import { type Operation, resolve, type Schema, type Spec } from './openapi.ts';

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
  return Object.fromEntries(needed.map(([name, field]) => [name, sample(spec, field)]));
}

/** A command to paste. The ids in the path, and the token, are shell variables. */
export function curlOf(spec: Spec, operation: Operation, serverUrl: string): string {
  const { method, path, requestBody, responses, security = spec.security } = operation;
  const route = path.replace(
    /\{(\w+)\}/g,
    (_, name: string) => `$${name === 'id' ? 'SESSION_ID' : name.toUpperCase()}`,
  );
  const json = requestBody?.content?.['application/json'];
  const streams = method === 'GET' && responses?.['200']?.content?.['text/event-stream'];
  return [
    `curl ${streams ? '-N ' : ''}${method === 'GET' ? '' : `-X ${method} `}"${serverUrl}${route.slice(1)}"`,
    security?.length && '-H "Authorization: Bearer $TOKEN"',
    json && `-d '${JSON.stringify(json.example ?? sample(spec, json.schema)).replaceAll("'", "'\\''")}'`,
  ]
    .filter(Boolean)
    .join(' \\\n  ');
}
