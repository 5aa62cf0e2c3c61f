import type { ErrorObject, ValidateFunction } from 'ajv';
import { withoutNulls } from '../protocol/json.ts';
import { messageOf } from '../protocol/text.ts';
import type { ToolDefinition } from '../protocol/tools.ts';
import type { Tool } from './tool.ts';

/** Unknown keywords and formats are hints for the model, and no fault. With no precision, 19.99 is no multiple of 0.01. */
export const AJV_OPTIONS = {
  strict: false,
  meta: false,
  validateSchema: false,
  validateFormats: false,
  allErrors: true,
  multipleOfPrecision: 6,
};

export const MAX_FAULTS = 5;

/** A model's input is only a guess at the schema. A wrong one gets an error result that says what to change. */
export function checkingInput<Input>(tool: Tool<Input>, { nullIsAbsent = false } = {}): Tool {
  let compiled: Promise<ValidateFunction<Input>> | undefined;
  return {
    ...tool,
    async run(given, context) {
      compiled ??= compileSchema<Input>(tool);
      const fits = await compiled;
      // The call may have been killed meanwhile. A plugin's own tests may call it with no signal.
      if (context.signal?.aborted) return { content: '[interrupted]', is_error: true };
      // Defaults are filled in, and `run` may change what it is given, while the original is history.
      const input = structuredClone(nullIsAbsent ? withoutNulls(given) : given);
      if (fits(input)) return tool.run(input, context);
      return { content: describeMisfit(tool.name, fits.errors ?? []), is_error: true };
    },
  };
}

export function listFaults(root: string, errors: ErrorObject[]): string {
  const faults = errors.slice(0, MAX_FAULTS).map(({ instancePath, message, params }) => {
    const detail = params.additionalProperty ?? params.allowedValues;
    return `${root}${instancePath} ${message}${detail === undefined ? '' : `: ${JSON.stringify(detail)}`}`;
  });
  return faults.join('; ');
}

export const describeMisfit = (toolName: string, errors: ErrorObject[]): string =>
  `The input does not fit the schema of ${toolName}: ${listFaults('input', errors)}.`;

export const loadAjv = () => import('ajv/dist/2020.js');

export async function compileSchema<Input>({ name, input_schema }: ToolDefinition): Promise<ValidateFunction<Input>> {
  const { Ajv2020 } = await loadAjv();
  try {
    return new Ajv2020({ ...AJV_OPTIONS, useDefaults: true }).compile<Input>(input_schema);
  } catch (cause) {
    throw new Error(`the input_schema of ${name} is not JSON Schema 2020-12: ${messageOf(cause)}`, { cause });
  }
}
