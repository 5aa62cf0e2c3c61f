// What plugins commonly do: add context to a turn, check each call, and watch the events.
const seen = new Map();

export default {
  name: 'house',
  history: false,
  hooks: {
    pre_llm_call: () => 'Releases are frozen this week.',
    pre_tool_call: ({ input }) => (/npm publish/.test(input.command) ? { block: 'Releases are frozen.' } : undefined),
    on_event: ({ event }) => void seen.set(event.type, (seen.get(event.type) ?? 0) + 1),
  },
};
