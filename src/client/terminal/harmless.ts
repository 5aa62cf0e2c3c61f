export { escapeControlCodes as harmless } from './text.ts';
