import { callRoutes } from './calls.ts';
import { chatRoutes } from './chat.ts';
import { eventRoutes } from './events.ts';
import { fileRoutes } from './files.ts';
import { jobRoutes } from './jobs.ts';
import { operationRoutes } from './operations.ts';
import { pageRoutes } from './pages.ts';
import type { Route } from './route.ts';
import { sessionRoutes } from './sessions.ts';
import { steerRoutes } from './steers.ts';
import { tokenRoutes } from './tokens.ts';
import { turnRoutes } from './turns.ts';

/** Every route there is, under its heading in the API's documentation. */
export const ROUTES: Record<string, Route[]> = {
  Sessions: sessionRoutes,
  Turns: turnRoutes,
  Steers: steerRoutes,
  'Tool calls': callRoutes,
  Jobs: jobRoutes,
  Files: fileRoutes,
  Events: eventRoutes,
  Chat: chatRoutes,
  Tokens: tokenRoutes,
  Operations: operationRoutes(() => ROUTES),
  Pages: pageRoutes,
};
