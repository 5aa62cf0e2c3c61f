import type { InputBlock, Steer } from '../../src/client/client.ts';
import type { SessionFeed } from '../session/feed.ts';

export interface LineProps {
  feed: SessionFeed;
  onEdit(steer: Steer): void;
  /** Puts words that were never delivered back in the input box. */
  onReuse(content: InputBlock[]): void;
}
