// Redraws in place, so that the reader's focus and selection survive. Users' text reaches
// the page through textContent alone.

/** @type {(selector: string, parent?: ParentNode) => HTMLElement} */
export const $ = (selector, parent = document) => /** @type {HTMLElement} */ (parent.querySelector(selector));

/** @type {(node: Element, text: string, className?: string) => void} */
export function write(node, text, className = node.className) {
  if (node.textContent !== text) node.textContent = text;
  node.className = className;
}

/** @param {string} kind a tag's name, or a template's #id */
function create(kind) {
  if (!kind.startsWith("#")) return document.createElement(kind);
  const template = /** @type {HTMLTemplateElement} */ ($(kind));
  return /** @type {HTMLElement} */ ($("*", template.content).cloneNode(true));
}

/** @type {WeakMap<Element, Map<unknown, HTMLElement>>} */
const drawn = new WeakMap();

/**
 * Gives parent one child for each item. An item keeps its child for as long as its key lasts.
 * @template T
 * @param {Element} parent
 * @param {string} kind as for create
 * @param {T[]} items
 * @param {(child: HTMLElement, item: T, i: number) => void} draw
 * @param {(item: T, i: number) => unknown} keyOf
 */
export function fill(parent, kind, items, draw, keyOf = (_, i) => i) {
  const old = drawn.get(parent), keyed = new Map();
  const children = items.map((item, i) => {
    const child = old?.get(keyOf(item, i)) ?? create(kind);
    keyed.set(keyOf(item, i), child);
    return child;
  });
  drawn.set(parent, keyed);
  arrange(parent, children);
  items.forEach((item, i) => draw(children[i], item, i));
}

/**
 * Moving a node takes its focus away, so the others move around the one that has it.
 * @type {(parent: Element, children: Element[]) => void}
 */
function arrange(parent, children) {
  const wanted = new Set(children);
  for (const child of [...parent.children].filter((c) => !wanted.has(c))) {
    if (child.contains(document.activeElement)) $("main").focus({ preventScroll: true });
    child.remove();
  }
  let next = parent.firstElementChild;
  for (const child of children) {
    if (child === next || child.contains(document.activeElement)) next = child.nextElementSibling;
    else parent.insertBefore(child, next);
  }
}

/** @type {(bar: Element, parts: {tone: string, weight: number}[]) => void} */
export function drawBar(bar, parts) {
  fill(bar, "span", parts, (part, { tone, weight }) => {
    part.className = tone;
    part.style.flex = `${weight} 0 0`;
  });
}
