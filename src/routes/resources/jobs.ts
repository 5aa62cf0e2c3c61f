import { Job, JobWithOutput } from '../../protocol/jobs.ts';
import { ListQuery, pageOf } from '../../protocol/queries.ts';
import { json, route } from '../route.ts';

export const jobRoutes = [
  route('GET', '/sessions/:id/jobs', {
    id: 'listJobs',
    summary: 'List jobs, running and ended',
    access: 'read',
    query: ListQuery,
    responses: { 200: pageOf(Job) },
    handle: async ({ params, query, sessions }) => json(await sessions.read.jobs(params.id, query)),
  }),
  route('GET', '/sessions/:id/jobs/:job_id', {
    id: 'getJob',
    summary: 'Get a job, with its output so far',
    access: 'read',
    responses: { 200: JobWithOutput },
    handle: async ({ params, sessions }) => json(await sessions.node.job(params.id, params.job_id)),
  }),
  route('DELETE', '/sessions/:id/jobs/:job_id', {
    id: 'killJob',
    summary: 'Kill a running job',
    access: 'steer',
    responses: { 200: JobWithOutput },
    refusals: ['job_not_running'],
    async handle({ params, sessions, send }) {
      return json(await sessions.node.job(params.id, await send({ type: 'kill_job', job_id: params.job_id })));
    },
  }),
];
