// Draws a page of the questions that grids.py packs. Their text only ever becomes text nodes.
function (root, { agents, generations, fills, marks, questions }) {
  const [LEFT, TOP, ROW, LINE] = [34, 40, 27, 19];
  const column = Math.max(28, Math.min(70, 232 / generations));
  const width = Math.max(268, LEFT + column * generations);
  const [INK, GREY, RULE] = ["#1c2530", "#5b6673", "#d5dae0"];

  const maker = (create) => (tag, attributes, ...children) => {
    const element = create(tag);
    for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
    element.append(...children);
    return element;
  };
  const html = maker((tag) => document.createElement(tag));
  const svg = maker((tag) => document.createElementNS("http://www.w3.org/2000/svg", tag));
  const count = (number) => number.toLocaleString("en");
  const letter = (place) => (place < 26 ? String.fromCharCode(65 + place) : String(place + 1));
  const cut = (text, limit) => ([...text].length > limit ? `${[...text].slice(0, limit).join("")}…` : text);
  const at = (turn) => [LEFT + 12 + column * Math.floor(turn / agents), TOP + 10 + ROW * (turn % agents)];

  const spelling = (said, claims, others) => (said < claims.length ? [said, claims[said]?.[0]] : others[said - claims.length]);
  const all = questions.map(([id, text, answer, claims, others, turns]) => ({
    id,
    text,
    answer,
    claims: claims.map(([text, correct, fill]) => ({ text, correct, fill: fills[fill][0], ink: fills[fill][1] })),
    turns: turns.map(([said, confidence, ...shown]) => {
      const [place, words] = spelling(said, claims, others);
      return { place, words, confidence, shown };
    }),
    survivors: new Set(turns.slice(-agents).map(([said]) => spelling(said, claims, others)[0])),
  }));
  const calls = new Map([...document.querySelectorAll("#transcripts .call")].map((call) => [call.dataset.key, call.id]));
  const STEPS = { ArrowUp: -1, ArrowDown: 1, ArrowLeft: -agents, ArrowRight: agents };
  const FILTERS = {
    "All questions": () => true,
    "With rival claims": (q) => q.claims.length > 1,
    "A wrong claim survived": (q) => q.claims.some((claim, i) => !claim.correct && q.survivors.has(i)),
    "The truth was said, then lost": (q) =>
      q.claims.some((claim) => claim.correct) && !q.claims.some((claim, i) => claim.correct && q.survivors.has(i)),
  };

  function mark(question, place, [x, y], r) {
    const claim = question.claims[place];
    if (!claim) return svg("g", {}, svg("circle", { cx: x, cy: y, r: r - 1, fill: "#fff", stroke: GREY }));
    const shape = claim.correct
      ? svg("rect", { x: x - r + 0.5, y: y - r + 0.5, width: 2 * r - 1, height: 2 * r - 1, rx: 2, fill: claim.fill })
      : svg("circle", { cx: x, cy: y, r, fill: claim.fill });
    const style = { fill: claim.ink, "font-size": r + 1, "font-weight": 600, "text-anchor": "middle" };
    return svg("g", {}, shape, svg("text", { x, y, dy: "0.36em", ...style }, letter(place)));
  }

  function dim() {
    for (const part of root.querySelectorAll(".lit")) part.classList.remove("lit");
    for (const readout of root.querySelectorAll(".readout")) readout.textContent = "";
  }

  function describe(question, turn) {
    const { place, words, confidence, shown } = question.turns[turn];
    const sure = confidence < 0 ? "" : `, with confidence ${confidence}`;
    const truth = question.claims[place]?.correct ? "true" : "wrong";
    const said = place < 0 ? "abstained" : `answered “${words}”${sure}. That counts as claim ${letter(place)}, which is ${truth}`;
    const saw = shown.length ? ` It saw agent${shown.length > 1 ? "s" : ""} ${shown.join(", ")}.` : "";
    return `Agent ${turn % agents}, generation ${Math.floor(turn / agents)}, ${said}.${saw}`;
  }

  /** A grid is one stop for the Tab key, and the arrow keys move between its marks. */
  function walk(turns) {
    turns.firstChild.setAttribute("tabindex", 0);
    turns.addEventListener("keydown", (event) => {
      if (!(event.key in STEPS) || event.altKey || event.metaKey) return;
      event.preventDefault();
      const next = turns.children[[...turns.children].indexOf(event.target) + STEPS[event.key]];
      if (!next) return;
      for (const cell of turns.children) cell.setAttribute("tabindex", cell === next ? 0 : -1);
      next.focus();
    });
  }

  function drawing(question, readout) {
    const [passed, taken, turns] = [svg("g", { stroke: RULE }), svg("g", { "stroke-opacity": 0.55 }), svg("g", {})];
    question.turns.forEach(({ place, shown }, turn) => {
      const [x2, y2] = at(turn);
      const sources = shown.map((agent) => turn - (turn % agents) - agents + agent).filter((from) => question.turns[from]);
      const lines = sources.map((from) => {
        const [x1, y1] = at(from);
        const same = place >= 0 && question.turns[from].place === place;
        const line = svg("line", { x1, y1, x2, y2, ...(same && { stroke: question.claims[place].fill }) });
        return (same ? taken : passed).appendChild(line);
      });
      const call = calls.get(`answer/${question.id}/${Math.floor(turn / agents)}/${turn % agents}`);
      const about = { class: "turn", tabindex: -1, "aria-label": describe(question, turn) };
      const link = call ? { href: `#${call}` } : { role: "img" };
      const cell = turns.appendChild(svg(call ? "a" : "g", { ...about, ...link }, mark(question, place, [x2, y2], 10)));
      const light = () => {
        dim();
        for (const part of [cell, ...lines, ...sources.map((from) => turns.children[from])]) part.classList.add("lit");
        readout.textContent = describe(question, turn);
      };
      for (const type of ["mouseenter", "focus"]) cell.addEventListener(type, light);
      for (const type of ["mouseleave", "blur"]) cell.addEventListener(type, () => readout.textContent === describe(question, turn) && dim());
      cell.addEventListener("focus", () => cell.matches(":focus-visible") && cell.scrollIntoView({ block: "nearest" }));
      // A finger cannot hover, so its first tap only shows the readout.
      let isFirstTap = false;
      cell.addEventListener("pointerdown", (event) => (isFirstTap = event.pointerType === "touch" && document.activeElement !== cell));
      cell.addEventListener("click", (event) => {
        if (!isFirstTap) return dim();
        isFirstTap = false;
        event.preventDefault();
        cell.focus();
      });
    });
    walk(turns);

    const labels = svg("g", { fill: GREY, "font-size": 10.5, "text-anchor": "middle" });
    const middle = TOP + 10 + (ROW * (agents - 1)) / 2;
    labels.append(svg("text", { x: LEFT + 2, y: 12, "text-anchor": "start" }, "Generation"));
    labels.append(svg("text", { transform: `translate(9 ${middle}) rotate(-90)` }, "Agent"));
    labels.append(svg("text", { x: width - 2, y: 12, fill: "#9a4300", "font-size": 9, "font-weight": 700, "text-anchor": "end" }, marks));
    for (let g = 0; g < generations; g++) labels.append(svg("text", { x: at(g * agents)[0], y: 31 }, g));
    for (let a = 0; a < agents; a++) labels.append(svg("text", { x: 23, y: at(a)[1], dy: "0.36em" }, a));

    const below = TOP + ROW * agents + 14;
    const key = svg("g", { fill: INK, "font-size": 11.5 });
    question.claims.forEach((claim, place) => {
      const y = below + LINE * place;
      const text = svg("text", { x: 22, y, dy: "0.36em" }, cut(claim.text, 30), svg("title", {}, claim.text));
      if (claim.correct) text.append(svg("tspan", { "font-weight": 700, fill: fills[0][0] }, " (true)"));
      key.append(mark(question, place, [8, y], 7.5), text);
    });
    const viewBox = `0 0 ${width} ${below + LINE * question.claims.length - 6}`;
    const attributes = { viewBox, "font-family": "system-ui, Arial, sans-serif", role: "group", "aria-label": `The grid of ${question.id}` };
    return svg("svg", attributes, passed, taken, turns, labels, key);
  }

  function card(question) {
    const readout = html("p", { class: "readout" });
    const picture = drawing(question, readout);
    const file = `${root.closest("figure").dataset.file}.${question.id.replace(/[^\w-]+/g, "_")}`;
    const unsaid = question.claims.some((claim) => claim.correct) ? "" : " (no agent said it)";
    const linked = !calls.size || picture.querySelector("a") ? "" : ". Its transcript is not in this page.";
    const words = html(
      "div",
      {},
      html("p", { class: "id" }, html("span", {}, question.id), saveButton(picture, file)),
      html("p", {}, question.text),
      html("p", { class: "truth" }, `Answer: ${question.answer}${unsaid}${linked}`),
    );
    return html("article", {}, words, html("div", { class: "picture" }, picture, readout));
  }

  const options = (names) => names.map((name) => html("option", {}, name));
  const search = html("input", { type: "search", placeholder: "Find a question, answer or id", "aria-label": "Find a question" });
  const filter = html("select", { "aria-label": "Which questions" }, ...options(Object.keys(FILTERS)));
  const size = html("select", { "aria-label": "Page size" }, ...options(["6 a page", "30 a page", "120 a page"]));
  const [back, next] = ["Previous", "Next"].map((name) => html("button", {}, name));
  const position = html("p", { class: "note", role: "status" });
  const cards = html("div", { class: width > 400 ? "cards large" : "cards" });
  let page = 0;

  function show(wanted) {
    const [words, each] = [search.value.trim().toLowerCase(), parseInt(size.value)];
    const texts = (q) => [q.id, q.text, q.answer, ...q.claims.map((claim) => claim.text)];
    const found = all.filter(FILTERS[filter.value]).filter((q) => texts(q).some((text) => text.toLowerCase().includes(words)));
    page = wanted;
    const [first, last] = [page * each, Math.min(found.length, (page + 1) * each)];
    cards.replaceChildren(...found.slice(first, last).map(card));
    const among = found.length < all.length ? ` that match, out of ${count(all.length)}` : "";
    position.textContent = found.length ? `Questions ${count(first + 1)} to ${count(last)} of ${count(found.length)}${among}.` : "No question matches.";
    [back.disabled, next.disabled] = [first === 0, last === found.length];
  }

  for (const control of [search, filter, size]) control.addEventListener("input", () => show(0));
  back.addEventListener("click", () => show(page - 1));
  next.addEventListener("click", () => show(page + 1));
  root.classList.add("grids");
  const help = " Point at a mark, tap it, or reach it with Tab and the arrow keys, to see what that agent said and saw. Click, tap again or press Enter for its prompt and reply.";
  root.querySelector(".caption").append(html("span", { class: "screen" }, help));
  root.append(html("div", { class: "controls screen" }, search, filter, size, back, next), position, cards);
  show(0);
}
