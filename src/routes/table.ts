import { chatRoutes } from './ai-sdk/routes.ts';
import { callRoutes } from './resources/calls.ts';
import { changeRoutes } from './resources/changes.ts';
import { eventRoutes } from './resources/events.ts';
import { fileRoutes } from './resources/files.ts';
import { jobRoutes } from './resources/jobs.ts';
import { operationRoutes } from './resources/operations.ts';
import { ownerRoutes } from './resources/owners.ts';
import { pageRoutes } from './resources/pages.ts';
import { previewRoutes } from './resources/previews.ts';
import { sessionRoutes } from './resources/sessions.ts';
import { steerRoutes } from './resources/steers.ts';
import { tokenRoutes } from './resources/tokens.ts';
import { turnRoutes } from './resources/turns.ts';
import type { Route } from './route.ts';

/** Every route there is, under its heading in the API's documentation. */
export const ROUTES: Record<string, Route[]> = {
  Sessions: sessionRoutes,
  Turns: turnRoutes,
  Steers: steerRoutes,
  'Tool calls': callRoutes,
  Jobs: jobRoutes,
  Files: fileRoutes,
  Changes: changeRoutes,
  Previews: previewRoutes,
  Events: eventRoutes,
  Chat: chatRoutes,
  Tokens: tokenRoutes,
  Owners: ownerRoutes,
  Operations: operationRoutes(() => ROUTES),
  Pages: pageRoutes,
};
