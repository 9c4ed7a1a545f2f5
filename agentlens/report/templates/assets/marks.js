// Marking a judge's verdict right or wrong. Only the viewer can keep a mark, and it asks for the token that it printed.

const viewerToken = isServed && remembered("token", new URLSearchParams(location.search).get("token"));
if (isServed && location.search.startsWith("?token=")) history.replaceState(null, "", location.pathname);

function markControls(caseId, { experiment, repetition }, check) {
  const said = Object.assign(element("span", "error"), { role: "alert" });
  const choices = [check.passed, !check.passed];
  const buttons = ["Right", "Wrong"].map((label, place) =>
    button("", label, () => mark(check.shouldPass === choices[place] ? null : choices[place])),
  );
  const show = () => buttons.forEach((each, place) => (each.ariaPressed = check.shouldPass === choices[place]));

  async function mark(shouldPass) {
    const body = JSON.stringify({ experiment, case: caseId, repetition, check: check.name, should_pass: shouldPass });
    const response = await fetch("/marks", { method: "POST", headers: { Authorization: `Bearer ${viewerToken}` }, body }).catch(() => null);
    if (response?.ok) check.shouldPass = shouldPass;
    said.textContent = response ? await response.text() : "The viewer has stopped, so this was not kept.";
    show();
  }

  show();
  return element("p", "marking", "The judge is", buttons, said);
}
