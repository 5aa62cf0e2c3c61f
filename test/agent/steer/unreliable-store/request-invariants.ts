// What must be true of what the model is sent, above all about jobs. Each check gets what those of invariants.ts get.
import assert from 'node:assert/strict';
import { textOf } from '../../../support/prompt.ts';
import { assertGrows } from '../property/invariants.ts';
import { outputsIn } from './words.ts';

const FENCED = /<background source="server".*?<\/background>/gs;
const ENDED = /The job (\S+) has ended, with the status "(\w+)"/g;

const endsIn = (text: string) => [...text.matchAll(ENDED)].map(([, id, status]) => ({ id, status }));
const fencedIn = (content): string => (textOf(content).match(FENCED) ?? []).join('\n');
export const noticesIn = (content) => endsIn(fencedIn(content));
/** Stored messages have no notice, so there these words are the job tool's. */
export const toolReportsIn = (messages) => messages.flatMap(({ content }) => endsIn(textOf(content)));
const isAbout = (job) => (end) => end.id === job.id;

export const contentOf = (request) => request.messages.flatMap(({ content }) => content);
export const isSummary = (request) => request.raw.includes('<transcript>');

/**
 * The stored replies, each with its request and the messages before it. Other requests were cut short or undone, so
 * what was new in them is rightly new again in the next.
 */
function stepsOf({ play, messages }) {
  return messages.flatMap((reply, i) => {
    if (reply.role !== 'assistant') return [];
    const number = Number(/^Reply (\d+)/.exec(textOf(reply.content))[1]);
    return [{ request: play.requests.find((each) => each.number === number), before: messages.slice(0, i) }];
  });
}

const wasTold = (job, requests, messages) =>
  [...requests.flatMap((request) => noticesIn(contentOf(request))), ...toolReportsIn(messages)].some(isAbout(job));

export const REQUEST_INVARIANTS = {
  'within a turn each request extends the one before, but for compaction'({ play }) {
    for (const [i, later] of play.requests.entries()) {
      const earlier = play.requests[i - 1];
      if (earlier?.start === later.start && !isSummary(earlier) && !isSummary(later)) assertGrows(earlier, later);
    }
  },

  'a job has at most one notice, with its true status, and none after the job tool has told of its end'(played) {
    const steps = stepsOf(played);
    for (const job of played.jobs) {
      const { id, status } = job;
      for (const { request } of steps) assert.ok(noticesIn(contentOf(request)).filter(isAbout(job)).length <= 1);
      const [first, ...others] = steps.filter(({ request }) => noticesIn(request.last).some(isAbout(job)));
      if (!first) continue;
      assert.equal(others.length, 0, `${id} is news twice`);
      assert.deepEqual(noticesIn(first.request.last).find(isAbout(job)), { id, status });
      assert.ok(!toolReportsIn(first.before).some(isAbout(job)), `The job tool had told of ${id}`);
    }
  },

  "the model is told of a job's end by the next step"(played) {
    const { play, receipts, replay } = played;
    const steps = stepsOf(played);
    for (const { request, before } of steps) {
      // A steer's message is stored when the answer begins. Any other was stored before the request was made.
      const last = before.findLast(
        ({ id }) => !receipts.some(({ via, message_id }) => via === 'message' && message_id === id),
      );
      const past = replay.slice(
        0,
        replay.findIndex(({ message }) => message?.id === last.id),
      );
      const sent = play.requests.filter((each) => each.order <= request.order && each.answered);
      for (const { job } of past.filter(({ type }) => type === 'job.ended'))
        assert.ok(wasTold(job, sent, before), `Request ${request.number} says nothing of ${job.id}`);
    }
  },

  'a turn is not answered until the model has been told of the end of each call that it moved'(played) {
    const { play, jobs, turns, messages } = played;
    for (const job of jobs.filter(({ detached }) => !detached)) {
      if (turns.find(({ id }) => id === job.turn_id).reason !== 'answered') continue;
      const requests = play.requests.filter(({ turnId, answered }) => turnId === job.turn_id && answered);
      const own = messages.filter(({ turn_id }) => turn_id === job.turn_id);
      assert.ok(wasTold(job, requests, own), `${job.id} was untold`);
    }
  },

  "a tool's output is only inside tool results, and no notice has its output or its input"({ play }) {
    for (const request of play.requests) {
      const content = contentOf(request);
      const outside = JSON.stringify([request.system, content.filter(({ type }) => type !== 'tool_result')]);
      assert.deepEqual(outputsIn(outside.replace(/\[tool (result|error)\].*?\[end of result\]/g, '')), []);
      assert.doesNotMatch(fencedIn(content), /output-\d|toolu_/);
    }
  },

  'no notice is among the stored messages'({ messages }) {
    for (const { content } of messages) {
      assert.equal(fencedIn(content), '');
      assert.deepEqual(endsIn(textOf(content.filter(({ type }) => type !== 'tool_result'))), []);
    }
  },
};
