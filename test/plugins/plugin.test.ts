import { expect, it, vi } from 'vitest';
import { defineTool } from '../../src/plugins/plugin.ts';

const input_schema = {
  $schema: 'http://json-schema.org/draft-07/schema#',
  type: 'object',
  properties: {
    city: { type: 'string', format: 'town', 'x-hint': 'any' },
    unit: { enum: ['C', 'F'], default: 'C' },
    days: { type: 'array', items: { type: 'integer' } },
  },
  required: ['city'],
  additionalProperties: false,
};

it('a tool gets its own copy of the input, with the defaults filled in', async () => {
  const tool = defineTool({
    name: 'weather',
    input_schema,
    run: ({ city, unit }, { workdir }) => city + unit + workdir,
  });
  const input = { city: 'Oslo' };
  expect(await tool.run(input, { workdir: '/w' })).toBe('OsloC/w');
  expect(input).toEqual({ city: 'Oslo' });
});

it.each([
  [{}, "must have required property 'city'"],
  [{ city: 1 }, 'input/city must be string'],
  [{ city: 'Oslo', unit: 'K' }, '["C","F"]'],
  [{ city: 'Oslo', days: [1, 1.5] }, 'input/days/1 must be integer'],
  [{ city: 'Oslo', town: 'Oslo' }, '"town"'],
])('the input %j never reaches run, and the model is told why', async (input, why) => {
  const run = vi.fn();
  const result = await defineTool({ name: 'weather', input_schema, run }).run(input, {});
  expect(result).toEqual({ is_error: true, content: expect.stringContaining(why) });
  expect(run).not.toHaveBeenCalled();
});
