// What is wrong with the layout on the screen, as a list of sentences. It knows nothing of the
// page's own classes, but that an excerpt may be cut and that a caption, the references and the list may scroll.
() => {
  const faults = [];
  const lines = [];
  const SLACK = 1.5;
  const walker = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT);
  for (let node; (node = walker.nextNode()); ) {
    const [element, text] = [node.parentElement, node.data.trim()];
    if (!text || element.closest("select, .excerpt") || !element.checkVisibility({ visibilityProperty: true })) continue;
    const size = parseFloat(getComputedStyle(element).fontSize);
    if (size < (matchMedia("print").matches ? 9 : 11)) faults.push(`"${text}" is ${size} px high`);
    const range = document.createRange();
    range.selectNodeContents(node);
    for (let line of range.getClientRects()) {
      let scrolls = false;
      for (let parent = element; parent && !scrolls; parent = parent.parentElement) {
        const style = getComputedStyle(parent);
        const box = parent.getBoundingClientRect();
        const sideways = line.left < box.left - SLACK || line.right > box.right + SLACK;
        const upOrDown = line.top < box.top - SLACK || line.bottom > box.bottom + SLACK;
        const mayScroll = matchMedia("screen").matches && (parent.matches("#list-box") || (parent.matches(".caption, .references ul") && !sideways));
        scrolls = mayScroll && (sideways || upOrDown);
        const bounds = style.overflow !== "visible" || style.backgroundColor !== "rgba(0, 0, 0, 0)" || parent.matches(".picture");
        if (!mayScroll && bounds && (sideways || upOrDown)) faults.push(`"${text}" leaves ${parent.localName}.${parent.className}`);
      }
      // The window scrolls under the toolbar.
      if (!scrolls && !(scrollY && element.closest(".toolbar"))) lines.push({ line, text, node });
    }
  }

  lines.sort((a, b) => a.line.top - b.line.top);
  lines.forEach((a, n) => {
    for (let next = n + 1, b; (b = lines[next]) && b.line.top < a.line.bottom - 2 * SLACK; next++) {
      const shared = Math.min(a.line.right, b.line.right) - Math.max(a.line.left, b.line.left);
      if (a.node !== b.node && shared > 2 * SLACK) faults.push(`"${a.text}" overlaps "${b.text}"`);
    }
  });
  const { scrollWidth, clientWidth } = document.documentElement;
  if (scrollWidth > clientWidth) faults.push(`the page is ${scrollWidth} px wide, in a window of ${clientWidth}`);
  return faults;
}
