// The steps of one trial, or of two lined up. Side 0 is on the left.

const STEPS_AROUND = 2;

/** Equal for steps that are worth comparing word by word, such as any two models' calls. */
const identity = (step) => (step.kind === "model" ? step.kind : `${step.kind} ${step.name}`);

/** What must be equal for two sides to have done the same. Another prompt or model is no divergence. */
const substance = (step) => JSON.stringify([identity(step), step.kind === "model" || step.request, step.result, step.error]);

/** Equal steps are paired first, so that one extra call of a tool does not shift all its later calls. */
function linedUp(before, after) {
  const zipped = ({ before, after }, same) =>
    Array.from({ length: Math.max(before.length, after.length) }, (_, at) => ({ same, steps: [before[at], after[at]] }));
  return stretches(before, after, substance).flatMap((stretch) =>
    stretch.same ? zipped(stretch, true) : stretches(stretch.before, stretch.after, identity).flatMap((part) => zipped(part, false)),
  );
}

/** The row of the call that the verdict names, which looks past differences that no check objects to. */
function namedRow(rows, { position, before, after }) {
  const called = after && rows.filter(({ steps }) => steps[1]?.kind === "tool")[position - 1];
  // Lined up, that call may prove to be one that both made, after one that the candidate left out.
  if (called && !called.same) return called;
  return rows.find(({ same, steps: [old] }) => !same && old?.kind === "tool" && old.name === before);
}

/** A cell for each of `steps`: one alone, or two that are compared. */
function stepCells(steps, images) {
  const areAlike = steps.length === 2 && steps.every(Boolean) && identity(steps[0]) === identity(steps[1]);
  const boxes = (part) => {
    const values = steps.map((step) => step?.[part]);
    return areAlike ? textPair(values, part, images) : values.map((value) => textAlone(value, part, images));
  };
  const [requests, reasonings, results, errors] = ["request", "reasoning", "result", "error"].map(boxes);
  const sent = areAlike && steps[0].request !== steps[1].request ? "Messages sent (differ)" : "Messages sent";
  return steps.map((step, side) => {
    if (!step) return element("div", "absent", "no such step");
    return element(
      "div",
      `step ${step.kind}-step depth-${Math.min(step.depth ?? 0, 3)}`,
      element("span", "kind", step.kind),
      element("b", "", step.name),
      step.facts && element("span", "muted", step.facts),
      requests[side] && step.kind === "model" ? folded(sent, requests[side]) : requests[side],
      reasonings[side] && folded("Reasoning", reasonings[side]),
      results[side],
      errors[side],
    );
  });
}

function stepRow({ same, steps: [old, now] }, label, images) {
  // Two models' calls may have answered alike, but were asked differently.
  const isShared = same && old.request === now.request ? old.name === now.name : same && old.kind !== "model";
  const cells = stepCells(isShared ? [now] : [old, now], images);
  const kind = label ? "differs marked" : same ? "" : "differs";
  return [label && element("p", "divergence", label), element("div", `across ${kind}`, cells)];
}

function stepsAlone(steps, images) {
  return steps.map((step) => element("div", "across", stepCells([step], images)));
}

/** A long run of equal steps folds. `marking` is given for the trace itself, where the first difference matters. */
function stepsCompared(before, after, images, marking) {
  const rows = linedUp(before, after);
  const first = marking && rows.find((row) => !row.same);
  const named = marking?.divergence && namedRow(rows, marking.divergence);
  const show = (row) => stepRow(row, row === first ? "First divergence" : row === named && "The call that the verdict names", images);
  const runs = [];
  for (const row of rows) row.same === runs.at(-1)?.[0].same ? runs.at(-1).push(row) : runs.push([row]);
  return runs.map((run, place) => {
    const [from, to] = [place > 0 || runs.length === 1 ? STEPS_AROUND : 0, run.length - STEPS_AROUND];
    if (!run[0].same || to - from < 3) return run.map(show);
    const fold = button("fold lines", counted(to - from, "equal step"), () => fold.replaceWith(element("div", "", run.slice(from, to).map(show))));
    return [run.slice(0, from).map(show), fold, run.slice(to).map(show)];
  });
}
