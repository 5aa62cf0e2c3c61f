import './styles/fonts.ts';
import './styles/base.css';
import './styles/shell.css';
import './styles/line.css';
import './styles/composer.css';
import { render } from 'preact';
import { ignoreDoubleClicks } from './parts/double-clicks.ts';
import { App } from './shell/app.tsx';
import { shareConnections } from './shell/tabs.ts';

ignoreDoubleClicks();
shareConnections();
render(<App />, document.body);
