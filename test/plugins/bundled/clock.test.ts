import { afterEach, expect, it, vi } from 'vitest';
import { clock } from '../../../src/plugins/bundled/clock.ts';

afterEach(() => void vi.useRealTimers());

function toldIn(time_zone: unknown) {
  vi.setSystemTime('2027-03-01T23:30:05Z');
  return clock.hooks.pre_llm_call({ metadata: { time_zone } });
}

it("tells the day and the time in the session's zone, and in UTC", () => {
  expect(toldIn('Asia/Tokyo')).toMatch(/Tuesday,? 2 March 2027.*08:30 \(Asia\/Tokyo\).*2027-03-01T23:30:05Z/);
});

it.each([undefined, 'Mars/Olympus', 9])("names the server's zone when the session's is %j", (zone) => {
  expect(toldIn(zone)).toContain(`(${new Intl.DateTimeFormat().resolvedOptions().timeZone})`);
});
