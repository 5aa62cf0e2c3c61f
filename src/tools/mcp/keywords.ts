// Repairs the keywords of one schema, in place. What cannot be repaired is dropped: the server checks its own input.
import { isObject } from '../../protocol/text.ts';
import { draftFault, HOLDS, listOf, type Schema, tableOf } from '../schema.ts';

const TYPES = Object.entries({
  string: /^(str|string|text|date|datetime|uuid)$/i,
  integer: /^(integer|u?int\d*|long)$/i,
  number: /^(number|float\d*|double|decimal)$/i,
  boolean: /^bool(ean)?$/i,
  array: /^(array|list|tuple)$/i,
  object: /^(object|dict|map)$/i,
  null: /^(null|none)$/i,
});

/** References are made plain pointers from the root, so nothing needs a name, and none may change their base. */
const IDENTIFIERS = ['$schema', '$id', 'id', '$anchor'];

/** The inner schemas must have been repaired already, or a fault in one would cost the keyword that holds it. */
export function repairKeywords(schema: Schema): void {
  for (const keyword of IDENTIFIERS) delete schema[keyword];
  upgradeDraft(schema);
  repairSubschemas(schema);
  repairType(schema);
  repairPatterns(schema);
  if (Array.isArray(schema.required)) schema.required = [...new Set(schema.required.filter(isString))];
  if (listOf(schema.enum).length === 0) delete schema.enum;
  if (!draftFault(schema)) return;
  for (const [keyword, value] of Object.entries(schema)) if (draftFault({ [keyword]: value })) delete schema[keyword];
}

const isString = (value: unknown) => typeof value === 'string';

/** Draft 3 says `required: true` on the property. Repairing the property replaces that, so outer schemas come first. */
export function liftRequired(schema: Schema): void {
  const marked = Object.entries(tableOf(schema.properties)).filter(([, inner]) => tableOf(inner).required === true);
  if (marked.length > 0) schema.required = [...listOf(schema.required), ...marked.map(([name]) => name)];
}

/** Goes by the form of each keyword, because `$schema` is often missing or wrong, and drafts are mixed. */
function upgradeDraft(schema: Schema): void {
  for (const [flag, bound] of Object.entries({ exclusiveMinimum: 'minimum', exclusiveMaximum: 'maximum' })) {
    if (schema[flag] !== true || !(bound in schema)) continue;
    schema[flag] = schema[bound];
    delete schema[bound];
  }
  if (Array.isArray(schema.items)) {
    schema.prefixItems = schema.items;
    if ('additionalItems' in schema) schema.items = schema.additionalItems;
    else delete schema.items;
  }
  for (const [name, needs] of Object.entries(tableOf(schema.dependencies))) {
    const keyword = Array.isArray(needs) ? 'dependentRequired' : 'dependentSchemas';
    schema[keyword] = Object.assign(tableOf(schema[keyword]), { [name]: needs });
  }
  delete schema.additionalItems;
  delete schema.dependencies;
}

function repairSubschemas(schema: Schema): void {
  for (const [keyword, value] of Object.entries(schema)) {
    const holds = HOLDS.get(keyword);
    if (holds === 'one' && isString(value)) schema[keyword] = asSchema(value);
    else if (holds === 'list' && Array.isArray(value)) schema[keyword] = value.map(asSchema);
    else if (holds === 'table' && isObject(value)) {
      schema[keyword] = Object.fromEntries(Object.entries(value).map(([name, inner]) => [name, asSchema(inner)]));
    }
  }
}

/** Some servers put a bare type name where a schema belongs. */
function asSchema(value: unknown): Schema | boolean {
  if (isObject(value) || typeof value === 'boolean') return value;
  const type = isString(value) && typeNamed(value);
  return type ? { type } : {};
}

const typeNamed = (name: unknown): string | undefined =>
  name === null ? 'null' : TYPES.find(([, spellings]) => isString(name) && spellings.test(name))?.[0];

function repairType(schema: Schema): void {
  // `nullable` is OpenAPI's.
  const { type, nullable } = schema;
  delete schema.nullable;
  const types = new Set([type ?? 'any'].flat().map(typeNamed));
  if (nullable === true) types.add('null');
  if (types.has(undefined)) delete schema.type;
  else schema.type = types.size > 1 || Array.isArray(type) ? [...types] : [...types][0];
  const values = listOf(schema.enum);
  if (nullable === true && values.length > 0 && !values.includes(null)) values.push(null);
}

/** A pattern in another language's dialect still tells the model what to write, so it moves to the description. */
function repairPatterns(schema: Schema): void {
  const { pattern, description, patternProperties } = schema;
  if (isString(pattern) && !isPattern(pattern)) {
    schema.description = [description, `Must match the pattern ${pattern}`].filter(isString).join('\n');
    delete schema.pattern;
  }
  if (Object.keys(tableOf(patternProperties)).every(isPattern)) return;
  // Without `patternProperties`, the other two would forbid the names that the patterns allowed.
  for (const keyword of ['patternProperties', 'additionalProperties', 'unevaluatedProperties']) delete schema[keyword];
}

function isPattern(source: string): boolean {
  try {
    return Boolean(new RegExp(source, 'u'));
  } catch {
    return false;
  }
}
