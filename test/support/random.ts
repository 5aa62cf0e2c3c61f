/** Whole numbers below a bound, the same ones for the same seed. */
export function seeded(seed: number) {
  let state = seed;
  return (bound: number) => {
    state = (state * 48_271) % 2_147_483_647;
    return state % bound;
  };
}
