import { messageOf } from '../../protocol/text.ts';
import { checkingInput } from '../input.ts';
import type { Tool } from '../tool.ts';

/** Makes a file or search tool check its input, and open each error with its own name. */
export function defineTool<Input>(tool: Tool<Input>): Tool {
  const run: Tool<Input>['run'] = async (input, context) => {
    try {
      return await tool.run(input, context);
    } catch (error) {
      throw new Error(`${tool.name}: ${messageOf(error)}`);
    }
  };
  return checkingInput({ ...tool, run }, { nullIsAbsent: true });
}
