"use strict";
// Draws the cards that gallery.py has made. Names only ever go into textContent, so that they stay text.
(() => {
  const byId = (id) => document.getElementById(id);
  const data = JSON.parse(byId("gallery").textContent);
  const VIEWS = ["image", "truth", "prediction", "difference"];
  const PAGE = 24;
  // Each kind of pixel differs from the others in lightness or in pattern too, so none hangs on hue alone.
  const OUTCOMES = [
    { name: "right", colour: [255, 255, 255], strength: 0.6, marked: () => false },
    { name: "missed", colour: [0, 114, 255], strength: 0.85, marked: () => false },
    { name: "falsely predicted", colour: [255, 176, 0], strength: 0.85, marked: (x, y) => (x + y) % 7 < 2 },
    { name: "another class", colour: [255, 120, 200], strength: 0.85, marked: (x, y) => x % 6 < 2 && y % 6 < 2 },
  ];
  const IGNORED = { name: "not scored", colour: [90, 90, 90], strength: 0.8, marked: (x, y) => y % 6 === 0 };
  let shown = PAGE;

  function element(tag, text, parent) {
    const made = document.createElement(tag);
    made.textContent = text;
    return parent.appendChild(made);
  }

  const view = () => document.querySelector("#views :checked").value;
  const chosenClass = () => (byId("class").value === "" ? null : Number(byId("class").value));
  const isDrawn = (label) => (chosenClass() === null ? label !== data.ground : label === chosenClass());
  const scoreOf = (card) => (chosenClass() === null ? card.score : card.scores[chosenClass()]);

  function decoded(runs, [height, width]) {
    const mask = new Uint8Array(height * width);
    let at = 0;
    runs.forEach((length, turn) => {
      if (turn % 2) mask.fill(1, at, at + length);
      at += length;
    });
    return mask;
  }

  function blend(pixels, at, colour, strength) {
    for (let channel = 0; channel < 3; channel++) pixels[4 * at + channel] += (colour[channel] - pixels[4 * at + channel]) * strength;
  }

  function paint(pixels, at, x, y, kind) {
    blend(pixels, at, kind.marked(x, y) ? [0, 0, 0] : kind.colour, kind.strength);
  }

  // Calls `work` for each pixel of a canvas that is `zoom` times the masks' size, with its place in both.
  function eachPixel([height, width], zoom, work) {
    for (let y = 0, at = 0; y < height * zoom; y++)
      for (let x = 0; x < width * zoom; x++, at++) work(at, x, y, ((y / zoom) | 0) * width + ((x / zoom) | 0));
  }

  function tint(pixels, card, zoom, runs) {
    const [height, width] = card.size;
    runs.forEach((own, label) => {
      if (!own.length || !isDrawn(label)) return;
      const mask = decoded(own, card.size);
      const isOnCanvas = (x, y) => x >= 0 && y >= 0 && x < width * zoom && y < height * zoom;
      const differs = (x, y, value) => isOnCanvas(x, y) && mask[((y / zoom) | 0) * width + ((x / zoom) | 0)] !== value;
      eachPixel(card.size, zoom, (at, x, y, place) => {
        // A white line with a black one outside it shows on any background.
        const inside = mask[place];
        const isEdge = differs(x - 1, y, inside) || differs(x + 1, y, inside) || differs(x, y - 1, inside) || differs(x, y + 1, inside);
        if (isEdge) blend(pixels, at, inside ? [255, 255, 255] : [0, 0, 0], 0.8);
        else if (inside) blend(pixels, at, data.colours[label], 0.55);
      });
    });
  }

  function difference(pixels, card, zoom) {
    const [RIGHT, MISSED, FALSE] = [1, 2, 4];
    const found = new Uint8Array(card.size[0] * card.size[1]);
    data.classes.forEach((_, label) => {
      if (!isDrawn(label) || !(card.truth[label].length || card.predicted[label].length)) return;
      const [truth, predicted] = [card.truth, card.predicted].map((runs) => decoded(runs[label], card.size));
      for (let at = 0; at < found.length; at++) found[at] |= truth[at] ? (predicted[at] ? RIGHT : MISSED) : predicted[at] && FALSE;
    });
    eachPixel(card.size, zoom, (at, x, y, place) => {
      const grey = (pixels[4 * at] + pixels[4 * at + 1] + pixels[4 * at + 2]) / 5;
      pixels.fill(grey, 4 * at, 4 * at + 3);
      if (found[place]) paint(pixels, at, x, y, OUTCOMES[found[place] >> 1]);
    });
  }

  async function draw(canvas, card, kind) {
    const zoom = Math.max(1, Math.round(320 / Math.max(...card.size)));
    [canvas.height, canvas.width] = card.size.map((length) => length * zoom);
    const context = canvas.getContext("2d", { willReadFrequently: true });
    context.fillStyle = "#777";
    context.fillRect(0, 0, canvas.width, canvas.height);
    if (card.image) {
      const picture = new Image();
      await new Promise((done) => Object.assign(picture, { onload: done, src: card.image }));
      context.drawImage(picture, 0, 0, canvas.width, canvas.height);
    }
    if (kind !== "image") {
      const content = context.getImageData(0, 0, canvas.width, canvas.height);
      if (kind === "difference") difference(content.data, card, zoom);
      else tint(content.data, card, zoom, kind === "truth" ? card.truth : card.predicted);
      const ignored = decoded(card.ignored, card.size);
      if (card.ignored.length) eachPixel(card.size, zoom, (at, x, y, place) => ignored[place] && paint(content.data, at, x, y, IGNORED));
      context.putImageData(content, 0, 0);
    }
    canvas.dataset.view = kind;
  }

  function figure(card, kind, caption, parent) {
    const made = element("figure", "", parent);
    const canvas = element("canvas", "", made);
    canvas.setAttribute("role", "img");
    canvas.setAttribute("aria-label", `${kind}: ${card.id}`);
    element("figcaption", caption, made);
    draw(canvas, card, kind);
    return made;
  }

  function caption(card) {
    const score = scoreOf(card);
    const faults = card.kinds.flatMap((kind, label) =>
      kind && kind !== "shape" && isDrawn(label) ? [data.classes.length > 1 ? `${kind}: ${data.classes[label]}` : kind] : []);
    return [`${card.id}: ${data.metric} ${score === null ? "-" : score.toFixed(3)}`, ...(card.note ? [card.note] : faults)].join(" \u00b7 ");
  }

  function enlarge(card) {
    const grid = byId("zoom").querySelector(".grid");
    grid.replaceChildren();
    VIEWS.forEach((kind) => figure(card, kind, kind === "image" ? caption(card) : kind, grid));
    byId("zoom").showModal();
  }

  function showKey() {
    const classes = data.classes.map((name, label) => ({ name, colour: data.colours[label], strength: 1, marked: () => false }));
    const outcomes = OUTCOMES.slice(0, data.classes.filter((_, label) => isDrawn(label)).length > 1 ? 4 : 3);
    const kinds = { image: [], difference: outcomes }[view()] || classes.filter((_, label) => isDrawn(label));
    byId("key").replaceChildren();
    for (const kind of [...kinds, ...(kinds.length && data.cards.some((card) => card.ignored.length) ? [IGNORED] : [])]) {
      const item = element("span", "", byId("key"));
      const swatch = Object.assign(element("canvas", "", item), { width: 16, height: 16, className: "swatch" });
      const content = new ImageData(new Uint8ClampedArray(4 * 256).map((_, at) => (at % 4 === 3 ? 255 : 80)), 16);
      eachPixel([16, 16], 1, (at, x, y) => paint(content.data, at, x, y, kind));
      swatch.getContext("2d").putImageData(content, 0, 0);
      item.append(kind.name);
    }
  }

  function matches(card) {
    const [kind, label] = [byId("kind").value, chosenClass()];
    const hasClass = label === null || card.truth[label].length || card.predicted[label].length || card.kinds[label];
    const hasKind = !kind || card.kinds.some((own, at) => own === kind && isDrawn(at));
    return hasClass && hasKind && card.id.toLowerCase().includes(byId("search").value.toLowerCase());
  }

  function refresh() {
    const direction = Number(byId("order").value) * data.sign;
    const cards = data.cards.filter(matches);
    if (direction) cards.sort((one, other) => (scoreOf(one) === null) - (scoreOf(other) === null) || direction * (scoreOf(one) - scoreOf(other)));
    byId("cards").replaceChildren();
    for (const card of cards.slice(0, shown)) {
      const made = figure(card, view(), caption(card), byId("cards"));
      Object.assign(made, { tabIndex: 0, onclick: () => enlarge(card), onkeyup: (event) => event.key === " " && enlarge(card) });
    }
    const sample = data.ranked ? "the most suspect" : "the worst, the best and an even spread";
    const part = data.total > data.cards.length ? `: ${sample} of ${data.total.toLocaleString("en")}` : "";
    const matching = cards.length < data.cards.length ? `${cards.length} match. ` : "";
    byId("count").textContent = `${matching}This page has ${data.cards.length} ${data.noun}s${part}. Choose one to see all four views.`;
    byId("more").hidden = cards.length <= shown;
    showKey();
  }

  data.classes.forEach((name, label) => (element("option", name, byId("class")).value = label));
  byId("class").parentNode.hidden = data.classes.length < 2;
  new Set(data.cards.flatMap((card) => card.kinds).filter(Boolean).sort()).forEach((kind) => element("option", kind, byId("kind")));
  if (data.ranked) byId("order").prepend(new Option("most suspect first", "0", true, true));
  document.querySelector(".controls").oninput = (event) => {
    if (event.target.name !== "view") shown = PAGE;
    refresh();
  };
  byId("more").onclick = () => {
    shown += 2 * PAGE;
    refresh();
  };
  refresh();
})();
