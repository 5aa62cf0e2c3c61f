import { describeIssues, invalid } from '../../protocol/errors.ts';
import { OwnerId } from '../../protocol/labels.ts';
import { Owner, SetOwner } from '../../protocol/owners.ts';
import { json, noContent, route } from '../route.ts';

function ownerIn({ owner }: { owner: string }): string {
  const { error } = OwnerId.safeParse(owner);
  if (error) throw invalid(`owner: ${describeIssues(error)}.`);
  return owner;
}

export const ownerRoutes = [
  route('PUT', '/owners/:owner', {
    id: 'setOwner',
    summary: "Replace an owner's limits",
    access: 'operator',
    body: SetOwner,
    responses: { 200: Owner },
    async handle({ params, body, sessions: { owners } }) {
      await owners.set(ownerIn(params), body);
      return json(await owners.get(params.owner));
    },
  }),
  route('GET', '/owners/:owner', {
    id: 'getOwner',
    summary: "Get an owner's limits, usage and cost. Any name is an owner",
    access: 'operator',
    responses: { 200: Owner },
    handle: async ({ params, sessions }) => json(await sessions.owners.get(ownerIn(params))),
  }),
  route('DELETE', '/owners/:owner', {
    id: 'eraseOwner',
    summary: "Erase an owner's sessions, tokens, limits and usage",
    access: 'operator',
    responses: { 204: 'none' },
    handle: ({ params, sessions, tokens }) =>
      sessions.erasures.eraseOwner(ownerIn(params), () => tokens.endRevoked()).then(noContent),
  }),
];
