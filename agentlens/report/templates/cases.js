// The case table. Only one page of rows is ever in the document, whatever the size of the suite.

function caseTable({ block, compared, rows: packed }) {
  const PAGE = 25;
  const rows = packed.map(([id, group, status, before, after, change, tags, place, input, output]) => (
    { id, group, status, before, after, change, tags, place, input, output }
  ));
  const [body, search, tag] = ["rows", "search", "tag"].map(byId);
  const groupButtons = [...byId("groups").children];
  const opened = new Set();
  let [group, matching, start] = ["", rows, 0];

  function filter() {
    const words = search.value.toLowerCase().split(/\s+/).filter(Boolean);
    const text = (row) => (row.text ??= [row.id, row.status, ...row.tags, row.input, row.output].join("\n").toLowerCase());
    const wanted = tag.value;
    matching = rows.filter(
      (row) => (!group || row.group === group) && (!wanted || row.tags.includes(wanted)) && words.every((word) => text(row).includes(word)),
    );
    for (const button of groupButtons) button.ariaPressed = button.dataset.group === group;
    show(0);
  }

  function show(from) {
    start = from;
    const shown = matching.slice(start, start + PAGE);
    body.replaceChildren(...shown.map(tableRow));
    [...body.children].forEach((line, place) => opened.has(shown[place]) && expand(shown[place], line));
    const [first, last, total] = [start + 1, start + shown.length, matching.length].map((n) => n.toLocaleString("en"));
    byId("count").textContent = shown.length ? `${first}–${last} of ${total}` : "No case matches.";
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
    const button = element("button", "opener", row.id);
    button.ariaExpanded = false;
    const [status, ...notes] = row.status.split(", ");
    const figures = compared ? [row.before, row.after, row.change] : [row.after];
    const line = element(
      "tr",
      "case",
      Object.assign(element("th", "", button), { scope: "row" }),
      element("td", "", element("span", `badge ${status === "failed" ? status : row.group}`, status), " ", element("small", "muted", notes.join(", "))),
      figures.map((figure) => element("td", "number", figure)),
      element("td", "muted input", row.input),
    );
    line.addEventListener("click", () => {
      if (opened.delete(row)) {
        button.ariaExpanded = false;
        line.nextSibling.remove();
      } else {
        opened.add(row);
        expand(row, line);
      }
      if (location.protocol === "about:") return; // Inside a report on several suites, it has no address.
      history.replaceState(null, "", opened.has(row) ? `#${new URLSearchParams({ case: row.id })}` : "#cases");
    });
    return line;
  }

  async function expand(row, line) {
    const cell = Object.assign(element("td"), { colSpan: line.children.length });
    line.querySelector("button").ariaExpanded = true;
    line.after(element("tr", "opened", cell));
    if (row.place === null) cell.append(element("p", "detail muted", "This report holds no trial of this case."));
    else cell.append(caseView(await readDetail(row.place, block), row, compared));
  }

  const openers = () => [...body.querySelectorAll(".opener")];

  function focusedLine() {
    const line = document.activeElement.closest("#rows > tr");
    return line?.matches(".opened") ? line.previousSibling : line;
  }

  function move(direction) {
    const place = openers().indexOf(focusedLine()?.querySelector("button"));
    const next = openers()[place < 0 ? 0 : place + direction];
    if (next) next.focus();
    else if (turnPage(direction)) openers().at(direction > 0 ? 0 : -1).focus();
  }

  function close(line) {
    const button = line.querySelector("[aria-expanded=true]");
    button?.focus();
    button?.click();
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

  function openLinkedCase() {
    const id = new URLSearchParams(location.hash.slice(1)).get("case");
    const place = rows.findIndex((row) => row.id === id);
    if (place < 0) return false;
    opened.add(rows[place]);
    filterAnew();
    show(place - (place % PAGE));
    openers()[place % PAGE].focus();
    openers()[place % PAGE].scrollIntoView();
    return true;
  }

  for (const name of [...new Set(rows.flatMap((row) => row.tags))].sort()) tag.add(new Option(name, name));
  for (const control of [search, tag]) control.addEventListener("input", filter);
  for (const button of groupButtons) {
    button.addEventListener("click", () => {
      group = button.dataset.group;
      filter();
    });
  }
  for (const button of document.querySelectorAll("[data-tag]")) {
    button.addEventListener("click", () => {
      filterAnew(button.dataset.tag);
      tag.focus();
      byId("cases").scrollIntoView();
    });
  }
  for (const [id, direction] of [["previous", -1], ["next", 1]]) {
    byId(id).addEventListener("click", () => turnPage(direction) && byId("cases").scrollIntoView());
  }
  addEventListener("keydown", onKey);
  addEventListener("hashchange", openLinkedCase);
  if (!openLinkedCase()) {
    if (rows[0].group === "broken") opened.add(rows[0]);
    filter();
  }
}

if (byId("case-rows")) caseTable(JSON.parse(byId("case-rows").textContent));
