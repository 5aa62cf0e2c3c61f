// The Chromium that the browser tests and the dashboard's benchmark run.
import fs from 'node:fs';
import path from 'node:path';
import { chromium } from 'playwright-core';

const QUIET = [
  '--disable-gpu',
  '--disable-quic',
  '--no-first-run',
  '--disable-background-networking',
  '--disable-component-update',
  '--disable-sync',
];

export function launchChromium(...flags) {
  const names = ['chromium', 'chromium-browser', 'google-chrome'];
  const places = (process.env.PATH ?? '').split(path.delimiter).flatMap((dir) => names.map((n) => path.join(dir, n)));
  const executablePath = process.env.CHROMIUM || places.find((place) => fs.existsSync(place));
  if (!executablePath) throw new Error('Chromium is not on PATH. Install it, or set CHROMIUM to its path.');
  return chromium.launch({ executablePath, args: [...QUIET, ...flags] });
}
