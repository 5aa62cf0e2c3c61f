import { useState } from 'preact/hooks';
import type { CallState } from '../../src/client/client.ts';
import { isBlank } from '../../src/protocol/text.ts';
import { useAction } from '../parts/action.ts';
import { Alert, Checkbox, submitting, toggled } from '../parts/forms.tsx';
import { useAccess } from '../shell/access.ts';

export const questionOf = ({ name, input }: CallState): string | undefined =>
  name === 'ask_user' && typeof input.question === 'string' ? input.question : undefined;

/** The options of a call of `ask_user`. One press answers, unless several may be chosen. */
export function Answer({ sessionId, call: { call_id, input } }: { sessionId: string; call: CallState }) {
  const { client, can } = useAccess();
  const action = useAction();
  const [chosen, setChosen] = useState<string[]>([]);
  const [own, setOwn] = useState('');
  const options = Array.isArray(input.options) ? [...new Set(input.options.map(String))] : [];
  // A plain steer answers too, which is all that some tokens may send.
  const answer = (text: string) =>
    action.run(() =>
      can('approve') ? client.sendResult(sessionId, call_id, { text }) : client.steer(sessionId, { text }),
    );
  if (!can('approve') && !can('steer'))
    return options.map((option) => (
      <p key={option} class="reason">
        {option}
      </p>
    ));
  const whole = [...options.filter((option) => chosen.includes(option)), own]
    .filter((part) => !isBlank(part))
    .join('\n');
  return (
    <form class="actions answer" aria-busy={action.busy} onSubmit={submitting(() => whole && answer(whole))}>
      {options.map((option) =>
        input.multiple ? (
          <Checkbox
            key={option}
            label={option}
            checked={chosen.includes(option)}
            onChange={() => setChosen(toggled(option))}
          />
        ) : (
          <button key={option} type="button" class="option" onClick={() => answer(option)}>
            {option}
          </button>
        ),
      )}
      <input
        aria-label="Your answer"
        placeholder={options.length ? 'Or in your own words' : 'Your answer'}
        value={own}
        onInput={(event) => setOwn(event.currentTarget.value)}
      />
      <button type="submit" class="primary" disabled={!whole}>
        Answer
      </button>
      <Alert text={action.error} />
    </form>
  );
}
