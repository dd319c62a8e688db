// Sorts, filters and folds the tables. Each tbody has one module, or a group and then its members.
for (const section of document.currentScript.parentElement.querySelectorAll("section")) {
  const table = section.querySelector("table");
  const filter = section.querySelector("input");
  const members = (body) => [...body.querySelectorAll("tr:not(.group)")];
  const words = (row) => [...row.querySelectorAll("td:not(.number)")].map((td) => td.textContent);

  const show = () => {
    const wanted = (filter?.value ?? "").toLowerCase().split(/\s+/).filter(Boolean);
    for (const body of table.tBodies) {
      const isFolded = !wanted.length && body.querySelector("[aria-expanded=false]") !== null;
      body.hidden = true;
      for (const row of members(body)) {
        const text = words(row).join(" ").toLowerCase();
        const matches = wanted.every((word) => text.includes(word));
        row.hidden = isFolded || !matches;
        body.hidden &&= !matches;
      }
    }
  };

  const collator = new Intl.Collator("en", { numeric: true });
  const sort = (heading) => {
    const isNumber = heading.matches(".number");
    const descends = heading.ariaSort ? heading.ariaSort === "ascending" : isNumber;
    for (const other of heading.parentElement.cells) other.ariaSort = null;
    heading.ariaSort = descends ? "descending" : "ascending";
    const compare = (...rows) => {
      const [a, b] = (descends ? rows.reverse() : rows).map((row) => row.cells[heading.cellIndex]);
      return isNumber ? a.dataset.key - b.dataset.key : collator.compare(a.textContent, b.textContent);
    };
    for (const body of table.tBodies) body.append(...members(body).sort(compare));
    table.append(...[...table.tBodies].sort((a, b) => compare(a.rows[0], b.rows[0])));
  };

  table.addEventListener("click", ({ target }) => {
    const heading = target.closest("th");
    const fold = target.closest(".group")?.querySelector("button");
    if (heading) sort(heading);
    if (fold) fold.ariaExpanded = fold.ariaExpanded === "false";
    show();
  });
  filter?.addEventListener("input", show);
  show();
}
