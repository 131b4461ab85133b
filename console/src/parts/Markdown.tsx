// Markdown, from the lexer's tokens straight to nodes. No HTML is parsed, and an image is only named.
import { Lexer, type MarkedToken, type Token } from "marked";
import type { ComponentChildren } from "preact";
import { useMemo } from "preact/hooks";
import { isWebAddress, linkText } from "../text/urls.ts";

// The lexer recurses, and its time grows faster than its input on runs of these marks.
const MAX_LENGTH = 30_000;
const MAX_MARKS = 1500;
const DEEP = /^(?:[ \t]*(?:>|[-+*] |\d+[.)] )){12}/m;

export function Markdown({ text }: { text: string }) {
  const shown = useMemo(() => {
    const isTame = text.length <= MAX_LENGTH && text.split(/[*_[`~<]/).length <= MAX_MARKS && !DEEP.test(text);
    return isTame ? nodes(Lexer.lex(text)) : <p>{text}</p>;
  }, [text]);
  return <div class="prose">{shown}</div>;
}

const nodes = (tokens: Token[]): ComponentChildren => tokens.map((token) => node(token as MarkedToken));

function node(token: MarkedToken): ComponentChildren {
  switch (token.type) {
    case "space":
      return null;
    case "paragraph":
      return <p>{nodes(token.tokens)}</p>;
    case "heading":
      return <p class="heading">{nodes(token.tokens)}</p>;
    case "text":
      return token.tokens ? nodes(token.tokens) : token.text;
    case "escape":
      return token.text;
    case "strong":
      return <strong>{nodes(token.tokens)}</strong>;
    case "em":
      return <em>{nodes(token.tokens)}</em>;
    case "del":
      return <del>{nodes(token.tokens)}</del>;
    case "codespan":
      return <code>{token.text}</code>;
    case "code":
      return <pre class="value">{token.text}</pre>;
    case "blockquote":
      return <blockquote>{nodes(token.tokens)}</blockquote>;
    case "hr":
      return <hr />;
    case "br":
      return <br />;
    case "list": {
      const items = token.items.map((item) => <li>{nodes(item.tokens)}</li>);
      return token.ordered ? <ol start={Number(token.start)}>{items}</ol> : <ul>{items}</ul>;
    }
    case "table":
      return (
        <table>
          <tbody>
            {[token.header, ...token.rows].map((row) => (
              <tr>
                {row.map((cell) =>
                  cell.header && cell.text ? <th>{nodes(cell.tokens)}</th> : <td>{nodes(cell.tokens)}</td>,
                )}
              </tr>
            ))}
          </tbody>
        </table>
      );
    case "link":
      return isWebAddress(token.href) ? link(token.href, token.text) : token.raw;
    default:
      return token.raw;
  }
}

function link(address: string, words: string): ComponentChildren {
  return (
    <a href={address} target="_blank" rel="noopener noreferrer">
      {linkText(address, words)}
    </a>
  );
}
