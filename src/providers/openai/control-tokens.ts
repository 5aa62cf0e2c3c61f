/** How chat templates spell the tokens that end a message and begin another. No list of them can be complete. */
const CONTROL_TOKENS = [
  /<[|｜][\w▁./-]{1,40}[|｜]?>/,
  /<\w{1,40}\|>/,
  /<\/?(s|bos|eos|start_of_turn|end_of_turn|tool_response)>/,
  /\[\/?(INST|SYSTEM_PROMPT|AVAILABLE_TOOLS|TOOL_CALLS|TOOL_RESULTS)\]/,
];

const ANY = new RegExp(CONTROL_TOKENS.map(({ source }) => source).join('|'), 'g');

/** Some local servers read these in a message's text as the tokens themselves, so a web page could open a user's turn. */
export const withoutControlTokens = (text: string): string =>
  text.replace(ANY, (token) => `${token.slice(0, 1)} ${token.slice(1)}`);
