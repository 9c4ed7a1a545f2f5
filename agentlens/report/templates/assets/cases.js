// The case table. Only one page of rows is ever in the document, whatever the size of the suite.

function caseTable(table) {
  const [PAGE, SEARCHED_AT_ONCE] = [25, 200];
  const rows = table.rows.map((row, place) => Object.assign(row, { place }));
  const [body, search, tag] = ["rows", "search", "tag"].map(byId);
  const groupButtons = [...byId("groups").children];
  const opened = new Set();
  let [group, matching, start, details, indexing, indexed] = ["", rows, 0, null, null, 0];

  const ownWords = (row) => [row.name, row.status, row.note, ...row.tags];
  const tell = (message) => Object.assign(byId("notice"), { textContent: message, hidden: !message });
  const lost = (error) => tell(`The trials could not be read: ${error.message}`);

  /** The first search reads every trial, and shows what it has found as it goes. */
  async function index() {
    while (indexed < rows.length) {
      const some = rows.slice(indexed, indexed + SEARCHED_AT_ONCE);
      const read = await readDetails(some, table);
      some.forEach((row, at) => (row.words = searchable([...ownWords(row), ...wordsIn(read[at])].join("\n"))));
      indexed += some.length;
      if (search.value) refilter(some);
    }
  }

  function isWanted() {
    const words = searchable(search.value).split(/\s+/).filter(Boolean);
    const text = (row) => (row.words ??= searchable(ownWords(row).join("\n")));
    const wanted = tag.value;
    return (row) => (!group || row.group === group) && (!wanted || row.tags.includes(wanted)) && words.every((word) => text(row).includes(word));
  }

  function filter() {
    if (search.value) indexing ??= index().catch(lost);
    matching = rows.filter(isWanted());
    for (const each of groupButtons) each.ariaPressed = each.dataset.group === group;
    show(0);
  }

  /** Leaves the page alone, and with it the focus, unless other rows now belong on it. */
  function refilter(changed) {
    const shown = matching.slice(start, start + PAGE);
    matching = [...new Set([...matching, ...changed.filter(isWanted())])].sort((a, b) => a.place - b.place);
    if (matching.slice(start, start + PAGE).some((row, at) => row !== shown[at])) show(start);
    else showCount();
  }

  function show(from) {
    start = from;
    const shown = matching.slice(start, start + PAGE);
    const lines = shown.map(tableRow);
    body.replaceChildren(...lines);
    details = shown.length && readDetails(shown, table).then((read) => new Map(shown.map((row, at) => [row, read[at]])));
    const preview = (read) => shown.forEach((row, at) => lines[at].lastChild.append(oneLine(read.get(row).input)));
    if (details) details.then(preview, lost);
    shown.forEach((row, at) => opened.has(row) && expand(row, lines[at]));
    showCount();
  }

  const oneLine = (input) => textOf(input).slice(0, 200).replace(/[\u{100000}-\u{10ffff}]/gu, "[image]");

  function showCount() {
    const [first, last, total] = [start + 1, Math.min(start + PAGE, matching.length), matching.length].map((n) => n.toLocaleString("en"));
    const found = matching.length ? `${first}–${last} of ${total}` : "No case matches.";
    byId("count").textContent = search.value && indexed < rows.length ? `Searching… ${total} so far` : found;
    byId("previous").ariaDisabled = start === 0;
    byId("next").ariaDisabled = start + PAGE >= matching.length;
    byId("previous").hidden = byId("next").hidden = matching.length <= PAGE;
  }

  function turnPage(direction) {
    const from = start + direction * PAGE;
    const exists = from >= 0 && from < matching.length;
    if (exists) show(from);
    return exists;
  }

  function tableRow(row) {
    const opener = element("button", "opener", element("bdi", "", row.name));
    opener.ariaExpanded = false;
    const figures = table.compared ? { before: row.before, after: row.after, "wide-only": row.change } : { alone: row.after };
    const line = element(
      "tr",
      "case",
      Object.assign(element("th", "", opener), { scope: "row" }),
      element("td", "status", element("span", `badge ${row.status === "failed" ? row.status : row.group}`, row.status), " ", element("small", "muted", row.note)),
      Object.entries(figures).map(([name, figure]) => element("td", `number ${name}`, figure)),
      Object.assign(element("td", "muted input wide-only"), { dir: "auto" }),
    );
    line.addEventListener("click", () => {
      if (opened.delete(row)) {
        opener.ariaExpanded = false;
        line.nextSibling.remove();
      } else {
        opened.add(row);
        expand(row, line);
      }
      keepInAddress(opened.has(row) && row);
    });
    return line;
  }

  function keepInAddress(row) {
    if (location.protocol === "about:") return; // Inside a report on several suites, it has no address.
    history.replaceState(null, "", row ? `#${new URLSearchParams({ case: row.id })}` : "#cases");
  }

  async function expand(row, line) {
    const cell = Object.assign(element("td"), { colSpan: line.children.length });
    line.querySelector("button").ariaExpanded = true;
    line.after(element("tr", "opened", cell));
    const href = `/case?${new URLSearchParams({ suite: table.suite, case: row.id })}`;
    if (isServed) cell.append(Object.assign(element("a", "aside", "History of this case"), { href }));
    details.then((read) => cell.append(caseView(read.get(row), row, table.compared)), lost);
  }

  const openers = () => [...body.querySelectorAll(".opener")];

  function focusedLine() {
    const line = document.activeElement.closest("#rows > tr");
    return line?.matches(".opened") ? line.previousSibling : line;
  }

  function move(direction) {
    const place = openers().indexOf(focusedLine()?.querySelector(".opener"));
    const next = openers()[place < 0 ? 0 : place + direction];
    if (next) next.focus();
    else if (turnPage(direction)) openers().at(direction > 0 ? 0 : -1).focus();
  }

  function close(line) {
    const opener = line.querySelector("[aria-expanded=true]");
    opener?.focus();
    opener?.click();
  }

  function onKey(event) {
    if (event.ctrlKey || event.metaKey || event.altKey || event.target === tag) return;
    const { key, target } = event;
    const onRow = target.matches(".opener");
    if (target === search) {
      if (key !== "Enter" && key !== "ArrowDown") return;
      move(1);
    } else if (key === "/") search.select(), search.focus();
    else if (key === "j" || (onRow && key === "ArrowDown")) move(1);
    else if (key === "k" || (onRow && key === "ArrowUp")) move(-1);
    else if (key === "Escape" && focusedLine()) close(focusedLine());
    else return;
    event.preventDefault();
  }

  function filterAnew(onlyTag = "") {
    [group, search.value, tag.value] = ["", "", onlyTag];
    filter();
  }

  function openCase(id) {
    const row = rows.find((each) => each.id === id);
    tell(row ? "" : `This report has no case “${id}”. It may have been renamed or removed.`);
    if (row) opened.add(row);
    filterAnew();
    if (!row) return byId("cases").scrollIntoView();
    if (row.place >= PAGE) show(row.place - (row.place % PAGE));
    const opener = openers()[row.place % PAGE];
    opener.focus();
    // Only once the cases above it have been drawn does it have its place.
    details.then(() => opener.scrollIntoView(), lost);
    keepInAddress(row);
  }

  function openLinkedCase() {
    const id = new URLSearchParams(location.hash.slice(1)).get("case");
    if (id !== null) openCase(id);
    return id !== null;
  }

  const onClick = (selector, act) => document.querySelectorAll(selector).forEach((each) => each.addEventListener("click", () => act(each.dataset)));
  const toTable = () => byId("cases").scrollIntoView();

  for (const name of [...new Set(rows.flatMap((row) => row.tags))].sort()) tag.add(new Option(name, name));
  for (const control of [search, tag]) control.addEventListener("input", filter);
  onClick("[data-group]", (data) => ((group = data.group), filter()));
  onClick("[data-tag]", (data) => (filterAnew(data.tag), tag.focus(), toTable()));
  onClick("[data-case]", (data) => openCase(data.case));
  onClick("#previous", () => turnPage(-1) && toTable());
  onClick("#next", () => turnPage(1) && toTable());
  addEventListener("keydown", onKey);
  addEventListener("hashchange", openLinkedCase);
  if (!openLinkedCase()) {
    if (rows[0].group === "broken") opened.add(rows[0]);
    filter();
  }
}

if (byId("case-table")) unpacked("case-table").then(caseTable);
