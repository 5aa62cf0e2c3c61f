/** The parts of OpenAPI 3.1 that the page shows. */
export interface Schema {
  $ref?: string;
  type?: string | string[];
  format?: string;
  description?: string;
  const?: unknown;
  enum?: unknown[];
  default?: unknown;
  minimum?: number;
  maximum?: number;
  maxLength?: number;
  items?: Schema;
  properties?: Record<string, Schema>;
  required?: string[];
  oneOf?: Schema[];
  anyOf?: Schema[];
  allOf?: Schema[];
}

export type Content = Record<string, { schema?: Schema; 'x-item-schema'?: Schema; example?: unknown }>;

export interface Operation {
  method: string;
  path: string;
  operationId: string;
  summary?: string;
  description?: string;
  tags?: string[];
  security?: object[];
  parameters?: { name: string; in: string; required?: boolean; description?: string; schema?: Schema }[];
  requestBody?: { description?: string; content?: Content };
  responses?: Record<string, { description?: string; content?: Content; 'x-content-on-request'?: Content }>;
}

export interface Spec {
  info: { title: string; version: string; description?: string };
  tags?: { name: string; description?: string }[];
  security?: object[];
  paths: Record<string, Record<string, Omit<Operation, 'method' | 'path'>>>;
  components?: { schemas?: Record<string, Schema> };
}

export const nameOf = (ref: string): string => ref.slice(ref.lastIndexOf('/') + 1);

export const resolve = (spec: Spec, schema: Schema = {}): Schema =>
  schema.$ref ? (spec.components?.schemas?.[nameOf(schema.$ref)] ?? {}) : schema;

export const variantsOf = (schema: Schema): Schema[] | undefined => schema.oneOf ?? schema.anyOf ?? schema.allOf;

export function operationsByTag(spec: Spec): [string, Operation[]][] {
  const groups = new Map<string, Operation[]>(spec.tags?.map(({ name }) => [name, []]));
  for (const [path, methods] of Object.entries(spec.paths)) {
    for (const [method, operation] of Object.entries(methods)) {
      const tag = operation.tags?.[0] ?? 'Other';
      groups.set(tag, [...(groups.get(tag) ?? []), { ...operation, method: method.toUpperCase(), path }]);
    }
  }
  return [...groups].filter(([, operations]) => operations.length);
}
