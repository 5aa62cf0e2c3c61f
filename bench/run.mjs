// npm run bench [-- SCENARIO...]. It prints a Markdown table, and exits with 1 if a figure is over its target.
import os from 'node:os';
import { startModel } from './model.mjs';
import { Server } from './server.mjs';

const SCENARIOS = [
  'relay',
  'features',
  'tasks',
  'tools',
  'builtin',
  'history',
  'sessions',
  'files',
  'checkpoints',
  'dashboard',
  'waiting',
  'load',
  'endurance',
  'nodes',
  'neighbour',
];

const chosen = process.argv.length > 2 ? process.argv.slice(2) : SCENARIOS;
const unknown = chosen.find((name) => !SCENARIOS.includes(name));
if (unknown) throw new Error(`There is no scenario "${unknown}". Choose from: ${SCENARIOS.join(', ')}.`);

const amount = (value, unit = '') => `${Number(value.toPrecision(3))} ${unit}`.trim();

/** With a `base`, the target is for the ratio to it. */
function print({ name, unit, value, base, of, most }) {
  const judged = base === undefined ? value : value / base;
  const isOver = most !== undefined && !(judged <= most);
  if (isOver) process.exitCode = 1;
  const comparison = base === undefined ? ['', ''] : [`${amount(base, unit)} (${of})`, judged.toFixed(2)];
  const target =
    most === undefined ? '' : `≤ ${most}${base === undefined && unit ? ` ${unit}` : ''}${isOver ? ' MISSED' : ''}`;
  console.log(`| ${[name, amount(value, unit), ...comparison, target].join(' | ')} |`);
}

console.log(
  `Node ${process.version}, ${os.availableParallelism()} cores of ${os.cpus()[0]?.model}; the model is a local stand-in.\n`,
);
console.log('| Figure | Midturn | Beside | Ratio | Target |\n|---|---|---|---|---|');
for (const name of chosen) {
  const model = await startModel();
  const servers = [];
  const make = (program, settings) => servers[servers.push(new Server(program, model, settings)) - 1];
  try {
    const { default: scenario } = await import(`./scenarios/${name}.mjs`);
    for await (const row of scenario({ make })) print(row);
  } finally {
    for (const server of servers) await server.remove();
    model.close();
  }
}
