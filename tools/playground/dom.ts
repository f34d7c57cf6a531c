// The page is built only through these, so that source text and messages always stay text.

export function byId<T extends HTMLElement>(id: string, kind: new () => T): T {
  const found = document.getElementById(id);
  if (!(found instanceof kind)) throw new Error(`the page has no #${id}`);
  return found;
}

export function make<Tag extends keyof HTMLElementTagNameMap>(
  tag: Tag,
  className: string,
  ...children: (Node | string)[]
): HTMLElementTagNameMap[Tag] {
  const element = document.createElement(tag);
  element.className = className;
  element.append(...children);
  return element;
}

export function makeTable(headings: string[], rows: (Node | string)[][]): HTMLTableElement {
  const row = (tag: "th" | "td", cells: (Node | string)[]): Node =>
    make("tr", "", ...cells.map((cell) => make(tag, "", cell)));
  return make("table", "", row("th", headings), ...rows.map((cells) => row("td", cells)));
}
