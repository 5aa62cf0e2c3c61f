import type { Session } from '../../src/client/client.ts';

const STATUSES = { pending: 'To do', in_progress: 'In progress', completed: 'Done' };

export function Plan({ steps }: { steps: Session['plan'] }) {
  if (!steps.length) return null;
  const done = steps.filter(({ status }) => status === 'completed').length;
  const current = steps.find(({ status }) => status === 'in_progress');
  return (
    <details class="plan">
      <summary>
        <b>
          Plan: {done} of {steps.length} done
        </b>{' '}
        {current?.text}
      </summary>
      <ol>
        {steps.map(({ text, status }, n) => (
          <li key={n} data-status={status}>
            <span role="img" aria-label={STATUSES[status]} />
            {text}
          </li>
        ))}
      </ol>
    </details>
  );
}
