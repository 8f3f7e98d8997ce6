"use strict";

/** A button that saves an svg element as a file. */
function saveButton(svg, name) {
  const button = Object.assign(document.createElement("button"), { className: "save", textContent: "Save SVG" });
  button.addEventListener("click", () => {
    const file = new Blob([new XMLSerializer().serializeToString(svg)], { type: "image/svg+xml" });
    Object.assign(document.createElement("a"), { href: URL.createObjectURL(file), download: `${name}.svg` }).click();
  });
  return button;
}

/** Put a figure's explorer in the place of its drawing, which stays if the explorer fails. */
function explore(number, fill) {
  const figure = document.getElementById(`figure-${number}`);
  const explorer = figure.querySelector(".explorer");
  fill(explorer, JSON.parse(figure.querySelector("script").textContent));
  figure.querySelector(".still").hidden = true;
  explorer.hidden = false;
}

for (const figure of document.querySelectorAll("figure")) {
  const button = saveButton(figure.querySelector(".drawing svg"), figure.dataset.file);
  figure.querySelector(".still .caption").append(" ", button);
}

/** Open the transcript that the address points into. Not every browser does so by itself. */
function reveal() {
  const target = document.querySelector("#transcripts :target");
  if (!target) return;
  target.closest("details").open = true;
  target.tabIndex = -1;
  target.focus({ preventScroll: true });
  target.scrollIntoView();
}
addEventListener("hashchange", reveal);
addEventListener("load", reveal);

// Paper cannot be clicked, so the queries, the prompts and the plan are open while the page is printed.
addEventListener("beforeprint", () => {
  const closed = document.querySelectorAll("details:is(.sql, .printed):not([open])");
  closed.forEach((details) => (details.open = true));
  addEventListener("afterprint", () => closed.forEach((details) => (details.open = false)), { once: true });
});
