import './styles/fonts.ts';
import './styles/base.css';
import './styles/shell.css';
import './styles/line.css';
import './styles/composer.css';
import { render } from 'preact';
import { App } from './shell/app.tsx';

render(<App />, document.body);
