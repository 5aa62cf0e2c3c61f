import { randomInt } from 'node:crypto';

export const USUAL_SEED = 1;
export const RUNS = Number(process.env.PROPERTY_RUNS || 40);
export const SEEDS = (process.env.PROPERTY_SEED || String(USUAL_SEED))
  .split(',')
  .map((seed) => (seed === 'fresh' ? randomInt(2, 2 ** 31) : Number(seed)));
