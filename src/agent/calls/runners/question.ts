// The model's `ask_user` tool. Its result is what a person posts for it, or types as a plain steer.

import * as z from 'zod';
import type { MessageRow } from '../../../db/schema.ts';
import { callsIn } from '../../../db/views.ts';
import { isBlank } from '../../../protocol/text.ts';
import type { Call, SessionState, TurnState } from '../../state.ts';
import { waitForAnswer } from '../answers.ts';
import { finishCall } from '../results.ts';
import { type CoreTool, coreDefinition, coreToolName, inputOrError } from './core.ts';

const words = (max: number) =>
  z
    .string()
    .max(max)
    .refine((text) => !isBlank(text), 'it is blank');

const Question = z.object({
  question: words(10_000),
  options: z.array(words(500)).max(20).optional().describe('Answers to offer. The user may write another'),
  multiple: z.boolean().optional().describe('Whether several options may be chosen'),
});

const definition = coreDefinition(
  'ask_user',
  Question,
  "Asks the user one question, and waits. Unlike other results, its answer is the user's own words. Ask only what " +
    'you cannot find out, and where a wrong guess would be costly.',
);

/** It has no `inputSchema`, since clients show the input as the model wrote it, and so that has to fit unconverted. */
export const questionTool: CoreTool = { definition, runner: { runsOn: 'person', start, endWait } };

/** The ids of the calls of this tool in some messages. */
export function questionsIn(session: SessionState, messages: MessageRow[]): Set<string> {
  const name = coreToolName(session, questionTool);
  const calls = session.settings.questions ? messages.flatMap(callsIn) : [];
  return new Set(calls.filter((call) => call.name === name).map(({ id }) => id));
}

function start(session: SessionState, turn: TurnState, call: Call): void {
  if (inputOrError(session, turn, call, Question)) waitForAnswer(session, turn, call, 'running');
}

function endWait(session: SessionState, turn: TurnState, call: Call): void {
  const silence = `The user did not answer within ${session.settings.wait_timeout_seconds} seconds.`;
  finishCall(session, turn, call, 'denied', `${silence} Assume no answer: do nothing that depends on one.`);
}
