import './styles/fonts.ts';
import './styles/base.css';
import './styles/shell.css';
import './styles/line.css';
import './styles/composer.css';
import { render } from 'preact';
import { ignoreDoubleClicks } from './parts/double-clicks.ts';
import { openDurable } from './parts/durable.ts';
import { keepFocus } from './parts/keep-focus.ts';
import { App } from './shell/app.tsx';
import { shareConnections } from './shell/tabs.ts';
import { shareSignIn } from './shell/tokens.ts';

ignoreDoubleClicks();
keepFocus();
shareConnections();
shareSignIn();
await openDurable();
render(<App />, document.body);
