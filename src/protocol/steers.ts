import * as z from 'zod';
import { InputBlock, inputFields } from './content.ts';
import { Label, Sender } from './labels.ts';
import { Step, TurnTarget } from './turns.ts';

export const Intent = z
  .enum(['instruction', 'note', 'constraint', 'correction', 'stop', 'redirect'])
  .meta({ id: 'Intent' });
export type Intent = z.infer<typeof Intent>;

export const MaxWait = z.int().min(0);

const max_wait_ms = MaxWait.optional().describe(
  "The longest that it waits for running calls, which then become jobs. By default the session's " +
    '`steer_max_wait_ms`, or else no limit for a `note` or a `stop`, and 0 for the others',
);

export const SendSteer = z
  .strictObject({
    ...inputFields,
    intent: Intent.optional().describe(
      "By default, the session's `steer_intent`. `instruction` cuts off the reply, skips calls that have not " +
        'started, and leaves the model to decide. `correction` does the same, and says that the approach was wrong. ' +
        '`redirect` also kills running calls. `stop` is a correction that gets one last reply. `constraint` is a ' +
        'lasting rule, which skips calls and lets the reply finish. `note` disturbs nothing',
    ),
    ...TurnTarget.shape,
    client_id: Label.optional().describe('Your own label, which the steer and its events carry'),
    sender_id: Sender,
    persist: z
      .boolean()
      .optional()
      .describe(
        'Store the words, and show them to the model in later turns too. By default true for a `constraint`, and ' +
          "otherwise the session's `persist_steers`",
      ),
    max_wait_ms,
    relay: z.boolean().optional().describe("Whether it goes to the session's children too, as it does by default"),
    undo_from_step: Step.optional().describe(
      'With a `redirect`: the files go back to before this step of the active turn, and then the model reads the steer. It needs the scope `files` too',
    ),
  })
  .meta({ id: 'SendSteer' });
export type SendSteer = z.infer<typeof SendSteer>;

export const EditSteer = z.strictObject({ ...inputFields, max_wait_ms }).meta({ id: 'EditSteer' });
export type EditSteer = z.infer<typeof EditSteer>;

const Status = z
  .enum(['pending', 'sending', 'delivered', 'promoted', 'dropped', 'retracted'])
  .meta({ id: 'SteerStatus' });

export const Relay = z.object({ session_id: z.string(), status: Status }).meta({ id: 'Relay' });
export type Relay = z.infer<typeof Relay>;

export const Steer = z
  .object({
    id: z.string(),
    session_id: z.string(),
    turn_id: z.string().nullable().describe('The turn that was active. Null if none was'),
    client_id: z.string().nullable(),
    sender_id: z.string().nullable(),
    intent: Intent,
    persist: z.boolean(),
    max_wait_ms: MaxWait.nullable().describe('The wait in force. Null if it waits for calls however long they take'),
    status: Status.describe(
      'Only a `pending` steer can be changed. `sending` means in a request. The other four are final',
    ),
    text: z.string().nullable().describe("Null once an unpersisted steer's turn has ended"),
    content: z.array(InputBlock).nullable(),
    via: z
      .enum(['marker', 'message', 'answer'])
      .nullable()
      .describe("How it was delivered. An `answer` is a question's result"),
    step: z.int().nullable().describe('The number of the reply that it reached, from 1'),
    after_message_id: z
      .string()
      .nullable()
      .describe('Its place in the history, once it is delivered, unless as an answer'),
    message_id: z.string().nullable().describe('With `via: message`, the user message that it became'),
    reason: z
      .enum(['interrupted', 'server_restart', 'shutdown', 'turn_ended', 'token_budget'])
      .nullable()
      .describe('Why it was dropped. One that was delivered has a reason if a restart lost it before its turn ended'),
    promoted_turn_id: z
      .string()
      .nullable()
      .describe('The turn whose prompt it became. Steers promoted together share one'),
    relays: z.array(Relay).describe('What became of it in each child, oldest first. A later child adds to the list'),
    relay_of: z.string().nullable().describe("In a child, the id of the root's steer that it relays"),
    rewind_id: z.string().nullable().describe('The rewind that its `undo_from_step` made'),
    created_at: z.iso.datetime(),
    settled_at: z.iso.datetime().nullable(),
  })
  .meta({ id: 'Steer' });
export type Steer = z.infer<typeof Steer>;
