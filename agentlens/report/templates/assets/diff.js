// What differs between two lists, or two texts. Each result is a list of stretches: {same, before, after}.

const MOST_EDITS = 2000;
const wordsOfAnyScript = new Intl.Segmenter(undefined, { granularity: "word" });

/** The places [i, j] of a longest common subsequence, by Myers's method. None, if it takes too many edits. */
function commonPlaces(a, b) {
  const rounds = []; // For each number of edits: how far into `a` each diagonal i - j has come.
  const reach = (edits, diagonal) => rounds[edits]?.[diagonal + edits] ?? -1;
  const cameFrom = (edits, diagonal) =>
    reach(edits - 1, diagonal - 1) < reach(edits - 1, diagonal + 1) ? diagonal + 1 : diagonal - 1;
  const start = (edits, diagonal) => {
    const from = cameFrom(edits, diagonal);
    return edits && reach(edits - 1, from) + (from < diagonal ? 1 : 0);
  };
  const goal = a.length - b.length;
  while (reach(rounds.length - 1, goal) < a.length) {
    const edits = rounds.length;
    if (edits > MOST_EDITS) return [];
    rounds.push(new Int32Array(2 * edits + 1).fill(-1));
    for (let diagonal = -edits; diagonal <= edits; diagonal += 2) {
      let i = start(edits, diagonal);
      while (i < a.length && i - diagonal < b.length && a[i] === b[i - diagonal]) i++;
      rounds[edits][diagonal + edits] = i;
    }
  }
  const places = [];
  for (let edits = rounds.length - 1, diagonal = goal; edits >= 0; diagonal = cameFrom(edits--, diagonal)) {
    for (let i = reach(edits, diagonal) - 1; i >= start(edits, diagonal); i--) places.push([i, i - diagonal]);
  }
  return places.reverse();
}

function stretches(before, after, key = (item) => item) {
  const [a, b] = [before.map(key), after.map(key)];
  let [head, tail] = [0, 0];
  const shortest = Math.min(a.length, b.length);
  while (head < shortest && a[head] === b[head]) head++;
  while (head + tail < shortest && a.at(-1 - tail) === b.at(-1 - tail)) tail++;
  const found = [];
  let [i, j] = [0, 0];
  const takeUpTo = (same, iEnd, jEnd) => {
    if (iEnd === i && jEnd === j) return;
    if (found.at(-1)?.same !== same) found.push({ same, before: [], after: [] });
    while (i < iEnd) found.at(-1).before.push(before[i++]);
    while (j < jEnd) found.at(-1).after.push(after[j++]);
  };
  takeUpTo(true, head, head);
  for (const [x, y] of commonPlaces(a.slice(head, a.length - tail), b.slice(head, b.length - tail))) {
    takeUpTo(false, head + x, head + y);
    takeUpTo(true, i + 1, j + 1);
  }
  takeUpTo(false, a.length - tail, b.length - tail);
  takeUpTo(true, a.length, b.length);
  return found;
}

/** Words, spaces and signs. The browser knows where words end in scripts without spaces, but is slow at it. */
function words(text) {
  const parts = text.match(/[\p{L}\p{M}\p{N}_]{1,500}|\r\n|[^]/gu) ?? [];
  return parts.flatMap((part) => (/^[ -~]+$/.test(part) ? part : Array.from(wordsOfAnyScript.segment(part), (it) => it.segment)));
}

/** Line by line, then word by word within the lines that differ. */
function textStretches(before, after) {
  const joined = ({ same, before, after }) => ({ same, before: before.join(""), after: after.join("") });
  const byLine = stretches(before.split(/(?<=\n)/), after.split(/(?<=\n)/)).map(joined);
  const byWord = byLine.flatMap((lines) => (lines.same ? lines : stretches(words(lines.before), words(lines.after)).map(joined)));
  const merged = [];
  byWord.forEach((next, place) => {
    // A shared space or comma between changed words would only scatter the marks.
    const isGap = byWord[place - 1]?.same === false && byWord[place + 1]?.same === false && /^[ ,.'’-]+$/.test(next.before);
    const same = next.same && !isGap;
    const last = merged.at(-1);
    if (last?.same === same) Object.assign(last, { before: last.before + next.before, after: last.after + next.after });
    else merged.push({ ...next, same });
  });
  return merged;
}
