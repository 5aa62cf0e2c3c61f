import * as z from 'zod';

export type JsonSchema = z.core.JSONSchema.JSONSchema;

const PLACE = '#/components/schemas/';

/** Makes JSON Schemas of zod's, and collects those that have an `id`, which the others refer to. */
export class Components {
  readonly schemas: Record<string, JsonSchema> = {};
  readonly #converted = new Map<z.ZodType, JsonSchema>();

  /** As an input, an object is open unless it refuses unknown fields, so answers can grow. */
  schemaOf(schema: z.ZodType, io: 'input' | 'output' = 'input'): JsonSchema {
    const known = this.#converted.get(schema);
    if (known) return known;
    // In a list, a schema with an id becomes a reference like any other.
    const list = JSON.stringify(z.toJSONSchema(z.array(schema), { io, override: touchUp }));
    const { items, $defs = {} } = JSON.parse(list.replaceAll('"#/$defs/', `"${PLACE}`));
    for (const [id, named] of Object.entries<JsonSchema>($defs)) this.schemas[id] ??= named;
    this.#converted.set(schema, items);
    return items;
  }

  /** The schema that a reference names, or else the one that is given. */
  resolve(schema: JsonSchema): JsonSchema {
    return this.schemas[schema.$ref?.slice(PLACE.length) ?? ''] ?? schema;
  }
}

function touchUp({ zodSchema, jsonSchema }: { zodSchema: z.core.$ZodType; jsonSchema: JsonSchema }): void {
  // zod spells out what `date-time` and `integer` mean, and generators would copy that into every field.
  if (jsonSchema.format === 'date-time') delete jsonSchema.pattern;
  if (jsonSchema.minimum === Number.MIN_SAFE_INTEGER) delete jsonSchema.minimum;
  if (jsonSchema.maximum === Number.MAX_SAFE_INTEGER) delete jsonSchema.maximum;
  // openapi-python-client throws at a `const` that does not match, in place of trying the next variant.
  jsonSchema.anyOf &&= jsonSchema.anyOf.map(({ const: only, ...rest }) =>
    only === undefined ? rest : { ...rest, enum: [only] },
  );
  if (zodSchema instanceof z.ZodDiscriminatedUnion && jsonSchema.oneOf)
    jsonSchema.discriminator = discriminatorOf(zodSchema);
}

function discriminatorOf({ def }: z.ZodDiscriminatedUnion) {
  const mapping = def.options.flatMap((variant) => {
    const values = [...(variant._zod.propValues?.[def.discriminator] ?? [])];
    const id = z.globalRegistry.get(variant)?.id;
    if (!id)
      throw new Error(`The variant "${String(values[0])}" needs .meta({ id }), for generators to name its class.`);
    return values.map((value) => [value, PLACE + id]);
  });
  return { propertyName: def.discriminator, mapping: Object.fromEntries(mapping) };
}
