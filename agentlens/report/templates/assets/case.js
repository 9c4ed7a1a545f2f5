// One opened case, from the data of html_details.py. Any trial on the left can be set beside any on the right.

const OUTCOME_SIGNS = { passed: "✓", failed: "✗", unscored: "?" };
const SHORT_TRACE = 8;
const PARTS = { steps: "Trace", context: "Retrieved", state: "State" };

/** The columns, each with the trial that shows the change best. With one side, a pass goes beside a failure. */
function firstColumns([before, after], row, compared) {
  const find = (trials, outcome) => trials.find((trial) => trial.outcome === outcome);
  const column = (name, trials, outcome) => {
    const shown = find(trials, outcome) ?? trials.find((trial) => trial.outcome !== "unscored") ?? trials[0];
    return { name, trials, shown };
  };
  if (!after.length) return [column("Baseline", before, "passed")];
  if (before.length) {
    const hasFallen = row.group !== "improved" && find(after, "failed") && (find(before, "passed") || !find(after, "passed"));
    const [was, now] = hasFallen ? ["passed", "failed"] : ["failed", "passed"];
    return [column("Baseline", before, was), column("Candidate", after, now)];
  }
  if (find(after, "passed") && find(after, "failed")) return [column("One trial", after, "passed"), column("Another", after, "failed")];
  return [column(compared ? "Candidate" : "Result", after, "failed")];
}

function problemsOf(trial) {
  const failed = (trial.checks ?? []).filter((check) => !check.passed);
  return [trial.problem, ...failed.map(({ name, reason }) => `${name}: ${reason}`)].filter(Boolean).join("\n");
}

function columnTitle({ name, trials, shown }, choose) {
  const chips = trials.map((trial, place) => {
    const chip = button(`chip ${trial.outcome}`, OUTCOME_SIGNS[trial.outcome], () => choose(trial));
    chip.ariaLabel = `Trial ${place + 1} ${trial.outcome}`;
    chip.title = `${chip.ariaLabel}\n${problemsOf(trial)}`.trim();
    chip.ariaPressed = trial === shown;
    const beginsFurther = place > 0 && trial.experiment !== trials[place - 1].experiment;
    return [beginsFurther && element("span", "muted", "then alone"), chip];
  });
  const facts = [`trial ${trials.indexOf(shown) + 1} ${shown.outcome}`, shown.facts].filter(Boolean).join(" · ");
  return element("div", "side", element("div", "chips", element("b", "", name), chips), element("small", "muted", facts));
}

function checksCell(trial, caseId, images) {
  const line = (check) => [
    element("p", `check ${check.passed ? "pass" : "fail"}`, element("b", "toned", `${check.passed ? "✓" : "✗"} ${check.name}`), " ", element("bdi", "", check.reason)),
    isServed && check.judged && markControls(caseId, trial, check),
  ];
  const checks = (trial.checks ?? []).toSorted((a, b) => a.passed - b.passed);
  const quiet = checks.filter((check) => check.passed && !check.judged);
  return element(
    "div",
    "",
    textAlone(trial.problem, "error", images),
    checks.filter((check) => !quiet.includes(check)).map(line),
    quiet.length && folded(`${counted(quiet.length, "check")} passed`, quiet.map(line)),
    trial.log && folded("Log", textAlone(trial.log, "data", images)),
    trial.brief && element("p", "muted", "To keep this file small, it has only the start of this trial. The viewer has all of it."),
  );
}

/** The shape of a long trace at a glance. */
function toolPaths(trials, images) {
  const paths = trials.map(({ steps = [] }) => steps.filter((step) => step.kind === "tool").map((step) => step.name).join(" → "));
  if (!paths.some(Boolean) || !trials.some(({ steps }) => steps?.length > SHORT_TRACE)) return null;
  const boxes = paths.length === 2 ? textPair(paths.map((path) => path || null), "path", images) : [textAlone(paths[0], "path", images)];
  return [element("h3", "", "Tools called"), element("div", "across", boxes.map((box) => box || element("div", "absent", "none")))];
}

function trialsCompared(trials, row, divergence, images) {
  const isPair = trials.length === 2;
  const outputs = trials.map((trial) => trial.output);
  const isSame = isPair && !trials.some((trial) => trial.brief) && JSON.stringify(outputs[0]) === JSON.stringify(outputs[1]);
  const boxes = isPair && !isSame ? textPair(outputs, "output", images) : [textAlone(outputs[0], "output", images)];
  const parts = Object.entries(PARTS).map(([part, heading]) => {
    const whole = trials.filter((trial) => !trial.brief).map((trial) => trial[part] ?? []);
    if (!whole.flat().length) return null;
    const shown = whole.length === 2 ? stepsCompared(...whole, images, part === "steps" && { divergence }) : stepsAlone(whole[0], images);
    return [element("h3", "", heading), shown];
  });
  return [
    element("div", "across", trials.map((trial) => checksCell(trial, row.id, images))),
    element("h3", "", isSame ? "Output (the same on both sides)" : "Output"),
    element("div", "across", boxes.map((box) => box || element("div", "absent", "no output"))),
    toolPaths(trials.filter((trial) => !trial.brief), images),
    parts,
  ];
}

function caseView({ input, trials, images }, row, compared) {
  if (!trials.flat().length) return element("p", "detail muted", "No trial of this case is kept here.");
  const columns = firstColumns(trials, row, compared);
  const named = columns.map((column) => column.shown);
  const body = element("div", columns.length === 2 && trials[0].length ? "two-sided" : "");

  function show() {
    const shown = columns.map((column) => column.shown);
    const titles = columns.map((column, side) =>
      columnTitle(column, (trial) => {
        column.shown = trial;
        show();
        body.querySelectorAll(".side [aria-pressed=true]")[side].focus();
      }),
    );
    const divergence = shown.every((trial, side) => trial === named[side]) && row.divergence;
    body.replaceChildren(element("div", "", element("div", "across titles", titles), trialsCompared(shown, row, divergence, images)));
  }

  show();
  const footer = [row.footer, row.tags?.length && `tags: ${row.tags.join(", ")}`].filter(Boolean).join(" · ");
  return element(
    "div",
    `detail ${row.group ?? ""}`,
    row.reason && element("p", "reason", row.reason),
    element("h3", "", "Input"),
    textAlone(input, "given", images) || element("div", "absent", "no input"),
    body,
    row.reproduce && [element("h3", "", "Reproduce"), element("pre", "command", row.reproduce)],
    footer && element("p", "muted", footer),
  );
}

const caseAlone = byId("case-trials");
if (caseAlone) {
  const { detail, row, compared } = JSON.parse(caseAlone.textContent);
  caseAlone.replaceWith(caseView(detail, row, compared));
}
