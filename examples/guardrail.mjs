// Blocks a few calls that are seldom meant, and tells the model why.
//
//   MIDTURN_PLUGINS=./examples/guardrail.mjs npm start
//
// Patterns catch slips. They do not stop a model that rewords its command: that takes the sandbox or an approval.
// Nor do they see into a search of a whole folder, which may print lines of a .env file.

/** .env, .env.local or .env* as a file's name, in a path or a command. Not .env.example, .env/bin or process.env. */
const ENV_FILE = /(^|[\s/'"`=<>|;&:,@*({])\.env(?!(\.[\w-]+)*\.(example|sample|template)(?![\w.-]))(?![\w/-])/;

const RULES = [
  {
    tools: ['bash'],
    field: 'command',
    pattern: /\bgit\s[^;&|\n]{0,200}\bpush\b[^;&|\n]{0,200}\s(--force(?!-)|-[a-z]*f[a-z]*\b|\+\w)/,
    why: 'a force push can destroy the work of others. Use --force-with-lease, or ask the user.',
  },
  {
    tools: ['bash'],
    field: 'command',
    pattern: /\b(curl|wget)\s[^;|\n]{0,500}\|\s*(sudo\s+)?(ba|z)?sh\b/,
    why: 'do not pipe a download into a shell. Save it, and read it first.',
  },
  ...Object.entries({ bash: 'command', read: 'file_path', write: 'file_path', edit: 'file_path', grep: 'path' }).map(
    ([tool, field]) => ({ tools: [tool], field, pattern: ENV_FILE, why: '.env files hold secrets. Use .env.example.' }),
  ),
];

export default {
  name: 'guardrail',
  hooks: {
    pre_tool_call({ name, input }) {
      const broken = RULES.find(({ tools, field, pattern }) => tools.includes(name) && pattern.test(input[field]));
      return broken && { block: broken.why };
    },
  },
};
