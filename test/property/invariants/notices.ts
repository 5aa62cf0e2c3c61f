// What must be true of how the model is told that a job has ended.
import assert from 'node:assert/strict';
import { textOf } from '../../support/prompt.ts';
import { outputsIn } from '../words.ts';

const FENCED = /<background source="server".*?<\/background>/gs;
const ENDED = /The job (\S+) has ended, with the status "(\w+)"/g;

/** A tool's result in the JSON of a summary's request. A long transcript goes in pieces, which may be cut inside one. */
const TRANSCRIBED_RESULT = /(<transcript>|\[tool (result|error)\]).*?(?=\\n(\[|<\/transcript>))/g;

const endsIn = (text: string) => [...text.matchAll(ENDED)].map(([, id, status]) => ({ id, status }));
const fencedIn = (content): string => (textOf(content).match(FENCED) ?? []).join('\n');
export const noticesIn = (content) => endsIn(fencedIn(content));
/** Stored messages have no notice, so there these words are the job tool's. */
export const toolReportsIn = (messages) => messages.flatMap(({ content }) => endsIn(textOf(content)));
const isAbout = (job) => (end) => end.id === job.id;

const contentOf = (request) => request.messages.flatMap(({ content }) => content);

/**
 * The model call of each stored reply, with the messages before the reply. Other calls were cut short or undone, so
 * what was new in them is rightly new again in the next.
 */
function storedStepsOf({ ledger, messages }) {
  return messages.flatMap((reply, i) => {
    if (reply.role !== 'assistant') return [];
    const number = Number(/^Reply (\d+)/.exec(textOf(reply.content))[1]);
    const { request } = ledger.modelCalls.find((each) => each.number === number);
    return [{ number, request, before: messages.slice(0, i) }];
  });
}

function wasTold(job, modelCalls, messages): boolean {
  const notices = modelCalls.flatMap(({ request }) => (request.answered ? noticesIn(contentOf(request)) : []));
  return [...notices, ...toolReportsIn(messages)].some(isAbout(job));
}

export const NOTICE_INVARIANTS = {
  'a job has at most one notice, with its true status, and none after the job tool has told of its end'(played) {
    const steps = storedStepsOf(played);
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
    const { ledger, receipts, replay } = played;
    const steps = storedStepsOf(played);
    for (const { number, before } of steps) {
      // A steer's message is stored when the answer begins. Any other was stored before the request was made.
      const last = before.findLast(
        ({ id }) => !receipts.some(({ via, message_id }) => via === 'message' && message_id === id),
      );
      const past = replay.slice(
        0,
        replay.findIndex(({ message }) => message?.id === last.id),
      );
      const sent = ledger.received.filter((each) => each.number <= number);
      for (const { job } of past.filter(({ type }) => type === 'job.ended'))
        assert.ok(wasTold(job, sent, before), `Model call ${number} says nothing of ${job.id}`);
    }
  },

  'a turn is not answered until the model has been told of the end of each call that it moved'(played) {
    const { ledger, jobs, turns, messages } = played;
    for (const job of jobs.filter(({ detached }) => !detached)) {
      if (turns.find(({ id }) => id === job.turn_id).reason !== 'answered') continue;
      const sent = ledger.received.filter(({ turnId }) => turnId === job.turn_id);
      const own = messages.filter(({ turn_id }) => turn_id === job.turn_id);
      assert.ok(wasTold(job, sent, own), `${job.id} was untold`);
    }
  },

  "a tool's output is only inside tool results, and no notice has its output or its input"({ ledger }) {
    for (const { request } of ledger.received) {
      const content = contentOf(request);
      const outside = JSON.stringify([request.system, content.filter(({ type }) => type !== 'tool_result')]);
      assert.deepEqual(outputsIn(outside.replace(TRANSCRIBED_RESULT, '')), []);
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
