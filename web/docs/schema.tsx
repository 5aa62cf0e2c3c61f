import type { ComponentChildren } from 'preact';
import { Markdown } from '../parts/markdown.tsx';
import { nameOf, type Schema, variantsOf } from './openapi.ts';

const either = (types: ComponentChildren[]) => types.flatMap((type, n) => (n ? [' | ', type] : [type]));

/** A type in one line, with a link for each schema that has a name. */
export function typeOf(schema: Schema = {}): ComponentChildren {
  if (schema.$ref) return <a href={`#schema-${nameOf(schema.$ref)}`}>{nameOf(schema.$ref)}</a>;
  if ('const' in schema) return JSON.stringify(schema.const);
  if (schema.enum) return either(schema.enum.map((value) => JSON.stringify(value)));
  if (schema.items) return ['array of ', typeOf(schema.items)];
  const variants = variantsOf(schema);
  if (variants) return either(variants.map(typeOf));
  return either([schema.type ?? 'any'].flat().map((type) => (type === 'string' && schema.format) || type));
}

function limitsOf({ default: fallback, minimum, maximum, maxLength }: Schema): string {
  return [
    fallback !== undefined && `default ${JSON.stringify(fallback)}`,
    minimum !== undefined && `at least ${minimum}`,
    maximum !== undefined && `at most ${maximum}`,
    maxLength && `at most ${maxLength} characters`,
  ]
    .filter(Boolean)
    .join(', ');
}

export function Field(props: { name: string; note?: string; schema?: Schema; description?: string }) {
  const { name, note, schema = {}, description = schema.description } = props;
  return (
    <div>
      <dt>
        <code>{name}</code> {note && <span class="muted">{note}</span>}
      </dt>
      <dd>
        <code class="type">{typeOf(schema)}</code>{' '}
        <span class="muted">{limitsOf({ ...schema.anyOf?.[0], ...schema })}</span>
        {description && <Markdown text={description} />}
        <Fields schema={schema} />
      </dd>
    </div>
  );
}

/** The fields of an object, or of the unnamed objects inside an array or a union. */
export function Fields({ schema, omit = [] }: { schema: Schema; omit?: string[] }): ComponentChildren {
  if (schema.items) return <Fields schema={schema.items} />;
  const fields = Object.entries(schema.properties ?? {}).filter(([name]) => !omit.includes(name));
  if (!fields.length) return variantsOf(schema)?.map((variant, n) => <Fields key={n} schema={variant} />);
  return (
    <dl class="fields">
      {fields.map(([name, field]) => (
        <Field key={name} name={name} note={schema.required?.includes(name) ? undefined : 'optional'} schema={field} />
      ))}
    </dl>
  );
}
