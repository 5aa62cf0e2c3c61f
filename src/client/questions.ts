// Questions for front ends that have only text: options are shown with numbers, and a number stands for its option.
import { type CallState, callsIn } from './calls.ts';
import type { Transcript } from './client.ts';

export interface Question {
  question: string;
  options: string[];
  multiple: boolean;
}

export const waitingQuestion = (transcript: Transcript): CallState | undefined => callsIn(transcript, 'answer')[0];

/** The server has checked the input of a call that waits for an answer. */
export function questionOf({ input }: CallState): Question {
  const { question = '', options, multiple } = input as Partial<Question>;
  return { question, options: options ?? [], multiple: multiple ?? false };
}

export const numberedOptions = ({ options }: Question): string[] =>
  options.map((option, index) => `${index + 1}. ${option}`);

export function howToAnswer({ options, multiple }: Question): string {
  if (options.length === 0) return 'Type your answer';
  return `Type ${multiple ? 'one or more numbers' : 'a number'}, or your own answer`;
}

/** The options that the typed numbers stand for, one a line. Anything else, such as an option's own words, stays. */
export function answerOf({ options, multiple }: Question, typed: string): string {
  const isNumbers = (multiple ? /^\d[\d\s,]*$/ : /^\d+$/).test(typed.trim());
  if (!isNumbers || options.includes(typed.trim())) return typed;
  const chosen = [...new Set(typed.match(/\d+/g))].map((number) => options[Number(number) - 1]);
  return chosen.includes(undefined) ? typed : chosen.join('\n');
}
