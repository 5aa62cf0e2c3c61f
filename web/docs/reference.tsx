import { Brand, ThemeSwitch } from '../parts/brand.tsx';
import { CodeBlock } from '../parts/code-block.tsx';
import { Markdown } from '../parts/markdown.tsx';
import { serverUrl } from '../shell/address.ts';
import { curlOf, setUpOf } from './curl.ts';
import { nameOf, type Operation, operationsByTag, resolve, type Spec } from './openapi.ts';
import { Field, Fields, typeOf } from './schema.tsx';

const slug = (text: string) => text.toLowerCase().match(/\w+/g)?.join('-');
const anchorOf = ({ method, path }: Operation) => slug(`${method} ${path}`);

/** `createSession` becomes "Create session". */
const titleOf = ({ operationId: id }: Operation) =>
  id.charAt(0).toUpperCase() + id.slice(1).replace(/[A-Z]/g, (capital) => ` ${capital.toLowerCase()}`);

function Responses({ responses = {} }: Operation) {
  return (
    <dl class="fields responses">
      {Object.entries(responses).map(([status, { description, content, 'x-content-on-request': asked }]) => (
        <div key={status}>
          <dt>
            <code>{status}</code>
          </dt>
          <dd>
            <Markdown text={description ?? ''} />
            {Object.entries({ ...content, ...asked }).map(([mediaType, { schema = {}, 'x-item-schema': item }]) => (
              <div key={mediaType}>
                <code class="type">{typeOf(item ?? schema)}</code> <span class="muted">{mediaType}</span>
                <Fields schema={schema} />
              </div>
            ))}
          </dd>
        </div>
      ))}
    </dl>
  );
}

function Route({ spec, operation }: { spec: Spec; operation: Operation }) {
  const { method, path, summary, description, parameters = [], requestBody } = operation;
  const body = requestBody?.content?.['application/json']?.schema;
  return (
    <article id={anchorOf(operation)}>
      <h3>{titleOf(operation)}</h3>
      <a class="route" href={`#${anchorOf(operation)}`}>
        <b data-method={method}>{method}</b> {path}
      </a>
      <Markdown text={[summary, description].filter(Boolean).join('. ')} />
      <CodeBlock label="Example" text={curlOf(spec, operation, serverUrl())} />
      {parameters.length > 0 && <h4>Parameters</h4>}
      <dl class="fields">
        {parameters.map((parameter) => (
          <Field key={parameter.name} {...parameter} note={parameter.in} />
        ))}
      </dl>
      {body && <h4>Body</h4>}
      {requestBody?.description && <Markdown text={requestBody.description} />}
      {body && <Fields schema={resolve(spec, body)} />}
      <h4>Responses</h4>
      <Responses {...operation} />
    </article>
  );
}

const ON_EVERY_EVENT = ['type', 'session_id', 'turn_id', 'created_at'];

/** The names of the events' schemas. */
const eventsOf = (spec: Spec) => spec.components?.schemas?.Event?.oneOf?.map(({ $ref = '' }) => nameOf($ref)) ?? [];

function Events({ spec }: { spec: Spec }) {
  return (
    <section id="schema-Event">
      <h2>Event types</h2>
      <Markdown text="Every event has `type` and `session_id`, and `turn_id` if it belongs to a turn. All but the deltas have `created_at`. More types may come: ignore those that you do not know." />
      {eventsOf(spec).map((name) => {
        const event = resolve(spec, { $ref: name });
        const type = String(event.properties?.type?.const);
        return (
          <article key={type} id={`event-${type}`} class="event">
            <h3>
              <code>{type}</code>
            </h3>
            <code id={`schema-${name}`} class="type">
              {name}
            </code>
            {event.description && <Markdown text={event.description} />}
            <Fields schema={event} omit={ON_EVERY_EVENT} />
          </article>
        );
      })}
    </section>
  );
}

function Schemas({ spec }: { spec: Spec }) {
  const shownAbove = ['Event', ...eventsOf(spec)];
  const schemas = Object.entries(spec.components?.schemas ?? {}).filter(([name]) => !shownAbove.includes(name));
  return (
    <section id="schemas">
      <h2>Schemas</h2>
      {schemas
        .sort(([a], [b]) => a.localeCompare(b))
        .map(([name, schema]) => (
          <article key={name} id={`schema-${name}`}>
            <h3>{name}</h3>
            {schema.description && <Markdown text={schema.description} />}
            {!schema.properties && <code class="type">{typeOf(schema)}</code>}
            <Fields schema={schema} />
          </article>
        ))}
    </section>
  );
}

function Contents({ groups }: { groups: [string, Operation[]][] }) {
  const entry = (id: string | undefined, name: string | undefined, kind?: string) => (
    <li key={id} class={kind}>
      <a href={`#${id}`}>{name}</a>
    </li>
  );
  return (
    <nav class="sidebar" aria-label="Contents">
      <header>
        <Brand href="./" />
      </header>
      <ul>
        {groups.flatMap(([tag, operations]) => [
          entry(`tag-${slug(tag)}`, tag, 'group'),
          ...operations.map((operation) => entry(anchorOf(operation), titleOf(operation))),
        ])}
        {entry('schema-Event', 'Event types', 'group')}
        {entry('schemas', 'Schemas', 'group')}
      </ul>
      <footer>
        <a href="openapi.json">openapi.json</a>
        <ThemeSwitch />
      </footer>
    </nav>
  );
}

export function Reference({ spec }: { spec: Spec }) {
  const groups = operationsByTag(spec);
  return (
    <div class="reference">
      <Contents groups={groups} />
      <main>
        <h1>
          API reference <span class="muted">{spec.info.version}</span>
        </h1>
        <Markdown text={spec.info.description ?? ''} />
        <CodeBlock
          label="Run this first, on the server's machine: the examples need a token and a session"
          text={setUpOf(serverUrl())}
        />
        {groups.map(([tag, operations]) => (
          <section key={tag} id={`tag-${slug(tag)}`}>
            <h2>{tag}</h2>
            <Markdown text={spec.tags?.find(({ name }) => name === tag)?.description ?? ''} />
            {operations.map((operation) => (
              <Route key={anchorOf(operation)} spec={spec} operation={operation} />
            ))}
          </section>
        ))}
        <Events spec={spec} />
        <Schemas spec={spec} />
      </main>
    </div>
  );
}
