// Names the font to install, if this computer would draw some of the text as empty boxes.

function fontNotice() {
  const context = make("canvas", { width: 32, height: 32 }).getContext("2d");
  context.font = `24px ${getComputedStyle(document.body).fontFamily}`;
  function drawn(letter) {
    context.clearRect(0, 0, 32, 32);
    context.fillText(letter, 2, 26);
    return context.canvas.toDataURL();
  }
  // No font has U+10FFFF, so it shows what this browser draws for a missing letter.
  const lacking = Object.entries(report.fonts).filter(([, letter]) => drawn(letter) === drawn("\u{10FFFF}"));
  return lacking.map(([font]) => make("p.notice", `This computer has no font for some of the text. Install ${font}, and restart the browser.`));
}
