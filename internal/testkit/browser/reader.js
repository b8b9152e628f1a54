// What a person can read on a page, for the expressions that Await evaluates.
const reader = {
  /** The text of each element that matches, with a bar between them. @param {string} selector */
  text: (selector) => [...document.querySelectorAll(selector)].filter((e) => e.checkVisibility()).map((e) => e.textContent).join("|"),

  /** What has the keyboard, in words. */
  focus: () => (document.activeElement?.closest("label") ?? document.activeElement)?.textContent?.trim(),

  /** @returns {Generator<{node: Text, parent: Element}>} */
  *texts() {
    const walker = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT);
    while (walker.nextNode()) {
      const node = /** @type {Text} */ (walker.currentNode), parent = node.parentElement;
      if (node.data.trim() && parent?.checkVisibility({ visibilityProperty: true })) yield { node, parent };
    }
  },

  /** Those that are missing, off the screen, clipped or covered, at either end. @param {string[]} wanted */
  outOfSight: (wanted) => wanted.filter((text) => !reader.texts().some(({ node, parent }) => {
    const at = node.data.indexOf(text), range = new Range();
    if (at < 0) return false;
    range.setStart(node, at);
    range.setEnd(node, at + text.length);
    return [...range.getClientRects()].filter((box) => box.width > 2).every((box) =>
      [box.left + 1, box.right - 1].every((x) => document.elementFromPoint(x, box.top + box.height / 2) === parent));
  })),

  /** Texts that are tiny, or reach past a side of the screen. */
  illegible: () => [...reader.texts()].filter(({ node, parent }) => {
    const range = new Range(), scale = parent instanceof SVGGraphicsElement ? (parent.getScreenCTM()?.a ?? 1) : 1;
    range.selectNode(node);
    const { left, right } = range.getBoundingClientRect();
    return parseFloat(getComputedStyle(parent).fontSize) * scale < 11 || left < 0 || right > document.documentElement.clientWidth;
  }).map(({ node }) => node.data),
};
