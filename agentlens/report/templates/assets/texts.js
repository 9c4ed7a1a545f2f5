// A value of html_details.py, alone or beside the other side's. Long equal parts fold; what differs never does.

const FIRST_IMAGE = 0x100000;
const CONTEXT = { lines: 2, characters: 160 };
const OPENING = { lines: 10, characters: 700 };
const OPENING_OF_DATA = { lines: 4, characters: 240 };
const INVISIBLE = { "\n": "↵", "\r": "␍", "\t": "⇥", " ": "·" };

const textOf = (value) => value?.json ?? value ?? "";

function withImages(text, images) {
  return text.split(/([\u{100000}-\u{10ffff}])/u).map((piece, place) => {
    const src = place % 2 && images[piece.codePointAt(0) - FIRST_IMAGE];
    return src ? Object.assign(element("img"), { src, alt: "An image in the trial" }) : piece;
  });
}

function textBox(value, className, content) {
  return element("pre", `text ${value?.json ? "data" : ""} ${className}`, content);
}

/** The start of a text, up to so many lines or characters. */
function opening(text, { lines, characters }) {
  return [...text.slice(0, 2 * characters)].slice(0, characters).join("").split(/(?<=\n)/, lines).join("");
}

function ending(text, { lines, characters }) {
  return [...text.slice(-2 * characters)].slice(-characters).join("").split(/(?<=\n)/).slice(-lines - 1).join("");
}

/** `copies` of the text, with all between `head` and `tail` behind a button. They unfold together. */
function foldedText(text, head, tail, adjective, copies, images) {
  const hidden = text.slice(head.length, Math.max(head.length, text.length - tail.length));
  const lines = hidden.split("\n").length - 1;
  if (lines < 4 && hidden.length < 200) return Array.from({ length: copies }, () => withImages(text, images));
  const label = lines < 4 ? counted(hidden.length, `${adjective} character`) : counted(lines, `${adjective} line`);
  const unfold = () => buttons.forEach((each) => each.replaceWith(element("span", "", withImages(hidden, images))));
  const buttons = Array.from({ length: copies }, () => button(`fold ${lines < 4 ? "" : "lines"}`, label, unfold));
  return buttons.map((each) => [withImages(head, images), each, withImages(tail, images)]);
}

function textAlone(value, className, images) {
  const text = textOf(value);
  const head = opening(text, className === "result" && /^\s*[[{]/.test(text) ? OPENING_OF_DATA : OPENING);
  return text && textBox(value, className, foldedText(text, head, "", "more", 1, images));
}

function changed(text, side, images) {
  const mark = text && element(side ? "ins" : "del", "", withImages(text, images));
  if (/^[\s\p{Cf}]+$/u.test(text)) {
    const name = (character) => INVISIBLE[character] ?? `U+${character.codePointAt(0).toString(16).toUpperCase().padStart(4, "0")}`;
    mark.dataset.invisible = Array.from(text, name).join("");
  }
  return mark;
}

/** A box for each side. */
function textPair(values, className, images) {
  if (values.some((value) => value == null) || JSON.stringify(values[0]) === JSON.stringify(values[1])) {
    return values.map((value) => textAlone(value, className, images));
  }
  const differsInKind = textOf(values[0]) === textOf(values[1]);
  const texts = values.map((value) => (differsInKind ? (value.json ?? JSON.stringify(value)) : textOf(value)));
  const found = textStretches(...texts);
  const shared = found.reduce((sum, { same, before }) => sum + (same ? before.length : 0), 0);
  const longest = Math.max(...texts.map((text) => text.length));
  // In long texts with little in common, nearly every word would be marked.
  if (longest > 120 && shared < 0.6 * Math.min(...texts.map((text) => text.length))) {
    return values.map((value, side) => textBox(value, className, withImages(texts[side], images)));
  }
  const pieces = found.map(({ same, before, after }, place) => {
    if (!same) return [changed(before, 0, images), changed(after, 1, images)];
    const [head, tail] = [place > 0 ? opening(before, CONTEXT) : "", place < found.length - 1 ? ending(before, CONTEXT) : ""];
    return foldedText(before, head, tail, "equal", 2, images);
  });
  return values.map((value, side) => textBox(value, className, pieces.map((piece) => piece[side])));
}
