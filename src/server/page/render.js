// Turns a model's Markdown into elements. Its text only ever becomes text nodes, and a link or an
// image stays as it was written.

const FENCE = /^( *)(`{3,})([^`]*)$/;
const HEADING = /^ {0,3}(#{1,6}) +(.*)/;
const ITEM = /^( *)([-*+]|\d{1,9}[.)]) +/;
const QUOTE = /^ {0,3}> ?/;
const RULE = /^ {0,3}([-*_])\1{2,} *$/;
const INLINE =
  /(\\[*_`~#]|`[^`\n]+`|~~[^~\n]+~~|\*{3}[^*\n]+\*{3}|\*\*[^*\n]+\*\*|(?<![\w*])\*[^\s*](?:[^*\n]*[^\s*])?\*(?![\w*]))/;
// Lists and quotes that lie deeper stay text.
const MAX_DEPTH = 12;

export function element(tag, ...children) {
  const made = document.createElement(tag);
  made.append(...children);
  return made;
}

function inline(tag, text) {
  const made = element(tag);
  text.split(INLINE).forEach((part, index) => {
    if (index % 2 === 0) made.append(part);
    else if (part.startsWith("\\")) made.append(part[1]);
    else if (part.startsWith("~~")) made.append(inline("del", part.slice(2, -2)));
    else if (part.startsWith("***")) made.append(element("em", inline("strong", part.slice(3, -3))));
    else if (part.startsWith("`")) made.append(element("code", part.slice(1, -1)));
    else if (part.startsWith("**")) made.append(inline("strong", part.slice(2, -2)));
    else made.append(element("em", part.slice(1, -1)));
  });
  return made;
}

const indentOf = (line) => line.length - line.trimStart().length;
const unindent = (line, columns) => line.slice(Math.min(columns, indentOf(line)));

function cellsOf(line) {
  const inner = line.trim().replace(/^\||(?<!\\)\|$/g, "");
  return inner.split(/(?<!\\)\|/).map((cell) => cell.trim().replaceAll("\\|", "|"));
}

class Blocks {
  #at = 0;

  constructor(lines, depth) {
    this.lines = lines;
    this.depth = depth;
  }

  *[Symbol.iterator]() {
    for (;;) {
      this.#takeWhile((line) => !line.trim());
      if (this.#at >= this.lines.length) return;
      yield (this.#readerAt(this.#at) ?? this.#paragraph).call(this);
    }
  }

  // Null for a line of a paragraph.
  #readerAt(index) {
    const line = this.lines[index];
    if (FENCE.test(line)) return this.#code;
    if (HEADING.test(line)) return this.#heading;
    if (RULE.test(line)) return this.#rule;
    if (this.depth < MAX_DEPTH && ITEM.test(line)) return this.#list;
    if (this.depth < MAX_DEPTH && QUOTE.test(line)) return this.#quote;
    const below = this.lines[index + 1] ?? "";
    const isTable = line.includes("|") && below.includes("|");
    return isTable && cellsOf(below).every((cell) => /^:?-+:?$/.test(cell)) ? this.#table : null;
  }

  #takeWhile(belongs) {
    const first = this.#at;
    while (this.#at < this.lines.length && belongs(this.lines[this.#at], this.#at)) this.#at += 1;
    return this.lines.slice(first, this.#at);
  }

  #holding(tag, lines) {
    const made = element(tag);
    for (const block of new Blocks(lines, this.depth + 1)) made.append(block);
    return made;
  }

  #paragraph() {
    if (this.depth === 0 && indentOf(this.lines[this.#at]) >= 4) return this.#indentedCode();
    const lines = this.#takeWhile((line, index) => line.trim() && !this.#readerAt(index));
    return inline("p", lines.join("\n").trim());
  }

  #indentedCode() {
    const lines = this.#takeWhile((line) => !line.trim() || indentOf(line) >= 4);
    const text = lines.map((line) => unindent(line, 4)).join("\n");
    return element("pre", element("code", text.trimEnd()));
  }

  // A block whose closing fence has not come yet is code all the same.
  #code() {
    const [, indent, fence] = this.lines[this.#at++].match(FENCE);
    const closes = (line) => /^`+$/.test(line.trim()) && line.trim().length >= fence.length;
    const lines = this.#takeWhile((line) => !closes(line));
    this.#at += 1;
    const text = lines.map((line) => unindent(line, indent.length)).join("\n");
    return element("pre", element("code", text));
  }

  // The page itself has the first level.
  #heading() {
    const [, marks, text] = this.lines[this.#at++].match(HEADING);
    return inline(`h${Math.min(marks.length + 1, 6)}`, text);
  }

  #rule() {
    this.#at += 1;
    return element("hr");
  }

  #quote() {
    const lines = this.#takeWhile((line) => QUOTE.test(line));
    return this.#holding("blockquote", lines.map((line) => line.replace(QUOTE, "")));
  }

  #list() {
    const isNumbered = (marker) => /\d/.test(marker);
    const [, { length: indent }, first] = this.lines[this.#at].match(ITEM);
    const list = element(isNumbered(first) ? "ol" : "ul");
    if (isNumbered(first)) list.start = parseInt(first, 10);
    for (;;) {
      const [opening, , marker] = this.lines[this.#at]?.match(ITEM) ?? [];
      if (!opening || isNumbered(marker) !== isNumbered(first)) return list;
      const start = this.lines[this.#at++].slice(opening.length);
      const rest = this.#takeWhile((line) => !line.trim() || indentOf(line) > indent + 1);
      const lines = [start, ...rest.map((line) => unindent(line, opening.length))];
      list.append(this.#holding("li", lines));
    }
  }

  #table() {
    const [names, rules, ...rows] = this.#takeWhile((line) => line.includes("|")).map(cellsOf);
    const table = element("table");
    for (const cells of [names, ...rows]) {
      const row = table.appendChild(element("tr"));
      cells.forEach((text, column) => {
        const cell = row.appendChild(inline(cells === names ? "th" : "td", text));
        const rule = rules[column] ?? "";
        if (rule.endsWith(":")) cell.className = rule.startsWith(":") ? "centred" : "right";
      });
    }
    return table;
  }
}

export function render(container, text) {
  const wanted = [...new Blocks(text.split(/\r?\n/), 0)];
  // Finished blocks stay in place, and so does a selection in them.
  wanted.forEach((block, index) => {
    const shown = container.children[index];
    if (!shown) container.append(block);
    else if (!shown.isEqualNode(block)) shown.replaceWith(block);
  });
  while (container.children.length > wanted.length) container.lastElementChild.remove();
}
