import type { ModelChoice, UpdateSession } from '../protocol/sessions.ts';

/** Applies the changes of provider, model and effort that a request has. Null brings back the server's default. */
export function withChoice<Session extends ModelChoice>(
  session: Session,
  { provider, model, effort }: Pick<UpdateSession, keyof ModelChoice>,
  defaults: Omit<ModelChoice, 'effort'>,
): Session {
  return {
    ...session,
    ...(provider !== undefined && { provider: provider ?? defaults.provider }),
    ...(model !== undefined && { model: model ?? defaults.model }),
    ...(effort !== undefined && { effort }),
  };
}
