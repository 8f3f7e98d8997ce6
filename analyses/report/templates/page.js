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

// Paper cannot be clicked, so each query is open while the page is printed.
addEventListener("beforeprint", () => {
  const closed = document.querySelectorAll("details.sql:not([open])");
  closed.forEach((details) => (details.open = true));
  addEventListener("afterprint", () => closed.forEach((details) => (details.open = false)), { once: true });
});
