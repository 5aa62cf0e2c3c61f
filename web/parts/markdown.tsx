import { decodeHTMLStrict as decode } from 'entities/decode';
import { Lexer, type MarkedToken, type Token, type Tokens } from 'marked';
import { type ComponentChildren, h } from 'preact';
import { useMemo } from 'preact/hooks';
import { CodeBlock } from './code-block.tsx';

/** The lexer recurses, and is slow on some long inputs. Past these limits, text is shown as it was written. */
const MAX_LENGTH = 100_000;
const MAX_DEPTH = 24;

/** Only an absolute web or mail address becomes a link: anything else could run a script or act on this server. */
function Link({ href, children }: { href: string; children: ComponentChildren }) {
  if (!/^(https?:\/\/|mailto:)/i.test(href)) return <>{children}</>;
  return (
    <a href={href} title={href} target="_blank" rel="noopener noreferrer">
      {children}
    </a>
  );
}

function table({ header, rows }: Tokens.Table, depth: number) {
  const cells = (row: Tokens.TableCell[]) =>
    row.map((cell) => h(cell.header ? 'th' : 'td', { class: cell.align ?? undefined }, nodes(cell.tokens, depth)));
  return (
    <div class="table">
      <table>
        <thead>{h('tr', null, cells(header))}</thead>
        <tbody>{rows.map((row) => h('tr', null, cells(row)))}</tbody>
      </table>
    </div>
  );
}

const WRAPPERS = { paragraph: 'p', blockquote: 'blockquote', list_item: 'li', strong: 'strong', em: 'em', del: 'del' };

function node(token: MarkedToken, depth: number): ComponentChildren {
  switch (token.type) {
    case 'text':
      return token.tokens ? nodes(token.tokens, depth) : decode(token.text);
    case 'escape':
      return token.text;
    case 'heading':
      return h(`h${Math.min(token.depth + 2, 6)}`, null, nodes(token.tokens, depth));
    case 'list':
      return h(token.ordered ? 'ol' : 'ul', { start: token.ordered ? token.start : null }, nodes(token.items, depth));
    case 'checkbox':
      return <input type="checkbox" checked={token.checked} disabled aria-label={token.checked ? 'Done' : 'To do'} />;
    case 'code':
      return <CodeBlock text={token.text} label={token.lang} />;
    case 'codespan':
      return <code>{token.text}</code>;
    case 'table':
      return table(token, depth);
    case 'link':
      return <Link href={token.autolink ? token.href : decode(token.href)}>{nodes(token.tokens, depth)}</Link>;
    case 'image':
      // Fetching an image would tell its server what the model had put in the address.
      return <Link href={decode(token.href)}>[image: {token.text || token.href}]</Link>;
    case 'html':
      return token.block ? <p class="verbatim">{token.raw.trimEnd()}</p> : token.raw;
    case 'br':
    case 'hr':
      return h(token.type, null);
    case 'space':
    case 'def':
      return null;
    default:
      return h(WRAPPERS[token.type], null, nodes(token.tokens, depth));
  }
}

function nodes(tokens: Token[], depth: number): ComponentChildren {
  // With no extension installed, the lexer makes only its own kinds of token.
  return tokens.map((token) => (depth > MAX_DEPTH ? token.raw : node(token as MarkedToken, depth + 1)));
}

function parse(text: string): ComponentChildren {
  const verbatim = <p class="verbatim">{text}</p>;
  if (text.length > MAX_LENGTH) return verbatim;
  try {
    return nodes(new Lexer({ gfm: true, breaks: true }).lex(text), 0);
  } catch {
    return verbatim;
  }
}

/** Markdown goes from tokens to elements. No string is ever parsed as HTML, so there is nothing to sanitise. */
export function Markdown({ text }: { text: string }) {
  return useMemo(() => <div class="prose">{parse(text)}</div>, [text]);
}
