// One opened case, from the data of html_details.py. Side 0 is the baseline, and 1 the candidate.

async function readDetail(place, blockSize) {
  const packed = atob(byId(`block-${Math.floor(place / blockSize)}`).textContent);
  const bytes = new Blob([Uint8Array.from(packed, (character) => character.charCodeAt(0))]);
  const block = await new Response(bytes.stream().pipeThrough(new DecompressionStream("deflate"))).json();
  return block[place % blockSize];
}

function markedText(pieces, side, className) {
  const nodes = pieces.map((piece, place) => (place % 2 && piece ? element(side ? "ins" : "del", "", piece) : piece));
  return element("pre", className, nodes);
}

function folded(summary, content) {
  return element("details", "", element("summary", "", summary), content);
}

function stepCell(step, side) {
  if (!step) return element("div", "absent", "no such step");
  const request = step.request?.some(Boolean) && markedText(step.request, side, "request");
  const promptDiffers = step.request?.length > 1;
  return element(
    "div",
    `step depth-${Math.min(step.depth ?? 0, 3)}`,
    element("span", "kind", step.kind),
    element("b", "", step.name),
    step.facts && element("span", "muted", step.facts),
    request && step.kind === "model" ? folded(promptDiffers ? "Messages sent (differ)" : "Messages sent", request) : request,
    step.result && markedText(step.result, side, step.kind === "tool" ? "result" : ""),
    step.error && element("pre", "problem", step.error),
  );
}

function checksCell(trial) {
  const lines = (wanted) =>
    (trial.checks ?? [])
      .filter(([, passed]) => passed === wanted)
      .map(([name, passed, reason]) =>
        element("p", `check ${passed ? "pass" : "fail"}`, element("b", "toned", `${passed ? "✓" : "✗"} ${name}`), " ", reason),
      );
  const passed = lines(true);
  return element(
    "div",
    "",
    (trial.problems ?? []).map((problem) => element("pre", "problem", problem)),
    lines(false),
    passed.length && folded(`${passed.length} ${passed.length === 1 ? "check" : "checks"} passed`, element("div", "", passed)),
    trial.log && folded("Log", element("pre", "", trial.log)),
  );
}

function caseView(detail, row, compared) {
  const sides = detail.sides[0] ? [0, 1] : [1];
  const across = (className, cell) => element("div", `across ${className}`, sides.map(cell));
  const heading = (text) => element("h3", "", text);
  const leftOut = (count) => count > 0 && element("p", "muted", `${count.toLocaleString("en")} steps left out`);
  const title = (side) => {
    const { outcome, facts } = detail.sides[side];
    const name = compared ? ["Baseline", "Candidate"][side] : "Result";
    return element("div", "side", element("b", "", name), element("span", `badge ${outcome}`, outcome), element("span", "muted", facts));
  };
  const output = (side) => {
    const pieces = detail.outputs[side];
    return pieces?.some(Boolean) ? markedText(pieces, side, "output") : element("div", "absent", "no output");
  };
  const steps = detail.steps.flatMap(({ same, cells }, place) => {
    const label = place === detail.first ? "First divergence" : place === detail.blamed && "The call that the verdict names";
    const kind = label ? "differs marked" : same || sides.length === 1 ? "" : "differs";
    return [label && element("p", "divergence", label), across(kind, (side) => stepCell(cells[side], side))];
  });
  const sameOutput = detail.outputs.every((pieces) => pieces?.length === 1);
  const footer = [...detail.footer, row.tags.length && `tags: ${row.tags.join(", ")}`].filter(Boolean).join(" · ");
  return element(
    "div",
    "detail",
    heading("Input"),
    element("pre", "", detail.input),
    across("titles", title),
    across("", (side) => checksCell(detail.sides[side])),
    heading(sameOutput ? "Output (the same on both sides)" : "Output"),
    across("", output),
    steps.length && [heading("Trace"), leftOut(detail.skipped[0]), ...steps, leftOut(detail.skipped[1])],
    detail.reproduce && [heading("Reproduce"), element("pre", "command", detail.reproduce)],
    footer && element("p", "muted", footer),
  );
}
