// Holds real answers and events against the OpenAPI document, and notes what has been seen.
import { Ajv2020 } from 'ajv/dist/2020.js';
import { expect } from 'vitest';

const TIME = /^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?Z$/;

/** The document leaves objects open, so that they can grow. Here a field that it does not name is a fault. */
const closed = (document) =>
  JSON.parse(JSON.stringify(document), (_, node) =>
    [node?.type].flat().includes('object') && node.properties ? { additionalProperties: false, ...node } : node,
  );

/** What a response may be, whether or not the caller has to ask for it. */
export const contentOf = (response) => ({ ...response?.content, ...response?.['x-content-on-request'] });

export class Contract {
  readonly document;
  readonly operations;
  /** `operationId status media-type` of each answer, and the type of each event. */
  readonly seen = new Set<string>();
  readonly #ajv = new Ajv2020({ strictTypes: false, formats: { 'date-time': TIME }, keywords: ['discriminator'] });

  constructor(document) {
    this.document = closed(document);
    this.operations = Object.entries(this.document.paths).flatMap(([path, methods]) =>
      Object.entries(methods).map(([method, operation]) => ({ ...operation, path, method: method.toUpperCase() })),
    );
    for (const [name, schema] of Object.entries(this.document.components.schemas)) {
      this.#ajv.addSchema(this.#local(schema), name);
    }
  }

  /** What is wrong with a value, or ''. */
  faultsOf(schema, value): string {
    const local = this.#local(schema);
    const validate = local.$ref ? this.#ajv.getSchema(local.$ref) : this.#ajv.compile(local);
    return validate(value) ? '' : this.#ajv.errorsText(validate.errors);
  }

  operationAt(method: string, url: string) {
    const matches = ({ path }) => new RegExp(`^${path.replace(/{\w+}/g, '[^/?]+')}(\\?|$)`).test(url);
    return this.operations.find((operation) => operation.method === method && matches(operation));
  }

  async checkAnswer(method: string, url: string, response: Response): Promise<void> {
    const { operationId, responses } = this.operationAt(method, url);
    const type = response.headers.get('content-type')?.split(';')[0];
    const what = [operationId, response.status, type].join(' ').trim();
    const promised = responses[response.status];
    expect(type ? contentOf(promised)[type] : promised, `${what} is undocumented`).toBeDefined();
    this.seen.add(what);
    for (const name of ['Idempotent-Replayed', 'Retry-After', 'X-Request-Id']) {
      if (response.headers.has(name)) expect(promised.headers, what).toHaveProperty(name);
    }
    if (!/[/+]json/.test(type)) return;
    const body = await response.clone().json();
    expect(this.faultsOf(promised.content[type].schema, body), what).toBe('');
    if (response.ok) return;
    expect(promised.description, what).toContain(`\`${body.code}\``);
    this.seen.add(body.code);
  }

  checkEvent({ $id, $event, ...event }): void {
    expect(this.faultsOf({ $ref: 'Event' }, event), JSON.stringify(event)).toBe('');
    this.seen.add(event.type);
  }

  /** Ajv knows each component by its bare name. */
  #local(schema) {
    return JSON.parse(JSON.stringify(schema).replaceAll('#/components/schemas/', ''));
  }
}
