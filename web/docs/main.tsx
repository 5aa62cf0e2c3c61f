import '../styles/fonts.ts';
import '../styles/base.css';
import '../styles/reference.css';
import { render } from 'preact';
import { messageOf } from '../../src/protocol/text.ts';
import { Alert } from '../parts/forms.tsx';
import { Reference } from './reference.tsx';

try {
  const response = await fetch('openapi.json');
  if (!response.ok) throw new Error(`HTTP ${response.status}`);
  render(<Reference spec={await response.json()} />, document.body);
  // The browser looked for the address's anchor before there was one.
  document.getElementById(location.hash.slice(1))?.scrollIntoView();
} catch (error) {
  render(<Alert text={`Cannot show openapi.json: ${messageOf(error)}. Reload to try again.`} />, document.body);
}
