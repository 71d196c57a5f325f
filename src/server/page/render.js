// Turns a model's Markdown into elements: code blocks, inline code and bold type. Its text only
// ever becomes text nodes, and a link or an image stays as it was written.

export function element(tag, ...children) {
  const made = document.createElement(tag);
  made.append(...children);
  return made;
}

function paragraph(lines) {
  const made = element("p");
  const parts = lines.join("\n").trim().split(/(`[^`\n]+`|\*\*[^*`\n]+\*\*)/);
  parts.forEach((part, index) => {
    if (index % 2 === 0) made.append(part);
    else if (part.startsWith("`")) made.append(element("code", part.slice(1, -1)));
    else made.append(element("strong", part.slice(2, -2)));
  });
  return made;
}

// A block whose closing fence has not come yet is code all the same.
function blocksOf(text) {
  const blocks = [{ lines: [] }];
  for (const line of text.split(/\r?\n/)) {
    const block = blocks.at(-1);
    const [, indent, fence, rest] = line.match(/^( *)(`{3,})([^`]*)$/) ?? [];
    if (fence && !block.fence) {
      blocks.push({ fence, indent: new RegExp(`^ {0,${indent.length}}`), lines: [] });
    } else if (fence?.startsWith(block.fence) && !rest.trim()) {
      blocks.push({ lines: [] });
    } else {
      block.lines.push(block.fence ? line.replace(block.indent, "") : line);
    }
  }
  return blocks.filter(({ fence, lines }) => fence || lines.some((line) => line.trim()));
}

export function render(container, text) {
  const wanted = blocksOf(text).map(({ fence, lines }) =>
    fence ? element("pre", element("code", lines.join("\n"))) : paragraph(lines),
  );
  // Finished blocks stay in place, and so does a selection in them.
  wanted.forEach((block, index) => {
    const shown = container.children[index];
    if (!shown) container.append(block);
    else if (!shown.isEqualNode(block)) shown.replaceWith(block);
  });
  while (container.children.length > wanted.length) container.lastElementChild.remove();
}
