/** The z-score of a 95% interval. */
const Z = 1.96;

export interface Interval {
  value: number;
  low: number;
  high: number;
}

export interface Rate extends Interval {
  count: number;
  of: number;
}

/** The share that is true, with Wilson's interval, which stays sound for few trials and at 0% or 100%. */
export function rateOf(trials: boolean[]): Rate | null {
  const [count, of] = [trials.filter(Boolean).length, trials.length];
  if (of === 0) return null;
  const centre = (count + Z ** 2 / 2) / (of + Z ** 2);
  const half = (Z * Math.sqrt((count * (of - count)) / of + Z ** 2 / 4)) / (of + Z ** 2);
  return { count, of, value: count / of, low: Math.max(centre - half, 0), high: Math.min(centre + half, 1) };
}

/** `a` less `b`, with Newcombe's interval. */
export function differenceOf(a: Rate, b: Rate): Interval {
  const value = a.value - b.value;
  const below = Math.hypot(a.value - a.low, b.high - b.value);
  const above = Math.hypot(a.high - a.value, b.value - b.low);
  return { value, low: value - below, high: value + above };
}

export interface Spread {
  mean: number;
  min: number;
  max: number;
}

export function spreadOf(values: number[]): Spread | null {
  if (values.length === 0) return null;
  const mean = values.reduce((sum, value) => sum + value) / values.length;
  return { mean, min: Math.min(...values), max: Math.max(...values) };
}
