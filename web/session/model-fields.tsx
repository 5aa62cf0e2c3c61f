import { TextField } from '../parts/forms.tsx';

/** The fields as they were typed. Blank is the server's model, and no budget. */
export interface ModelText {
  model: string;
  budget: string;
}

/** The field's pattern lets no other text through. */
export const budgetOf = (text: string): number | null => (text.trim() ? Number(text.replace(/\D/g, '')) : null);

export function ModelFields({ model, budget, onChange }: ModelText & { onChange(change: Partial<ModelText>): void }) {
  return (
    <div class="pair">
      <TextField label="Model" placeholder="The server's" value={model} onInput={(text) => onChange({ model: text })} />
      <TextField
        label="Token budget"
        placeholder="No limit"
        inputMode="numeric"
        pattern="\s*\d[\d, ]*"
        title="A whole number of tokens, input and output together"
        value={budget}
        onInput={(text) => onChange({ budget: text })}
      />
    </div>
  );
}
