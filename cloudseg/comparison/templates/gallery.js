// The gallery's controls and its dialog. Their state is in the address. Names only ever go into textContent.
const byId = (id) => document.getElementById(id);
const form = document.querySelector(".controls");
const dialog = byId("zoom");
const VIEWS = ["image", "truth", "prediction", "difference"];
const PAGE = 24;
const MOST_ZOOM = 16;
const FAULTS_NAMED = 2;
const HINT = "Point at a shape for its name. Scroll or use + and \u2212 to zoom, and drag to move.";
let listed = [];
let enlarged = null;
let part = WHOLE;

function element(tag, text, parent) {
  const made = document.createElement(tag);
  made.textContent = text;
  return parent.appendChild(made);
}

const view = () => form.elements.view.value;
const chosenClass = () => (byId("class").value === "" ? null : Number(byId("class").value));
const isDrawn = (label) => (chosenClass() === null ? label !== data.ground : label === chosenClass());
const scoreOf = (card) => (chosenClass() === null ? card.score : card.scores[chosenClass()]);
const shortened = (name) => (name.length > 56 ? `${name.slice(0, 12)}\u2026${name.slice(-12)}` : name);
const titleOf = (card, name = card.id) => `${name}: ${data.metric} ${scoreOf(card) === null ? "-" : scoreOf(card).toFixed(3)}`;
const named = (label, word) => (data.classes.length > 1 ? `${data.classes[label]} (${word})` : word);

// Each true object's fate, and each false one; or else the kind of each class's error.
function findings(card) {
  if (!card.objects) return card.kinds.flatMap((kind, label) => (kind && isDrawn(label) ? [{ label, fate: kind }] : []));
  return [...shapesOf(card, "truth", isDrawn), ...shapesOf(card, "predicted", isDrawn).filter(({ fate }) => fate === "false")];
}

const kindsOf = (card) => (data.ranked ? (card.suspect ? ["suspect", card.suspect] : []) : findings(card).map(({ fate }) => fate));

function faults(card, most) {
  if (card.note) return [card.note];
  if (card.objects) {
    const counts = Object.keys(FATES).map((fate) => [kindsOf(card).filter((kind) => kind === fate).length, fate]);
    return [counts.filter(([count]) => count).map((pair) => pair.join(" ")).join(", ")].filter(Boolean);
  }
  const all = findings(card).filter(({ fate }) => fate !== "shape").map(({ label, fate }) => named(label, fate));
  return all.length > most + 1 ? [...all.slice(0, most), `${all.length - most} more`] : all;
}

function newCanvas(card, kind, width, parent) {
  const canvas = element("canvas", "", parent);
  const scale = Math.min(width / card.size[1], (2 * width) / card.size[0]);
  [canvas.height, canvas.width] = card.size.map((length) => Math.max(1, Math.round(length * scale)));
  canvas.setAttribute("role", "img");
  canvas.setAttribute("aria-label", `${kind}: ${card.id}`);
  return canvas;
}

function showKey(place, kind, cards) {
  const shapes = cards.flatMap((card) => ["truth", "predicted"].flatMap((side) => shapesOf(card, side, isDrawn)));
  const labels = [...new Set(shapes.map(({ label }) => label))].sort((one, other) => one - other);
  const classes = labels.map((label) => ({ name: data.classes[label], colour: data.colours[label], strength: 1, marked: plain }));
  const outcomes = cards.some((card) => card.objects) ? Object.values(FATES) : OUTCOMES.slice(0, labels.length > 1 ? 4 : 3);
  const kinds = { image: [], difference: outcomes }[kind] || classes;
  place.replaceChildren();
  for (const each of [...kinds, ...(kinds.length && cards.some((card) => card.ignored.length) ? [IGNORED] : [])]) {
    const item = element("span", "", place);
    const swatch = Object.assign(element("canvas", "", item), { width: 16, height: 16, className: "swatch" });
    const content = new ImageData(new Uint8ClampedArray(4 * 256).map((_, at) => (at % 4 === 3 ? 255 : 80)), 16);
    for (let at = 0; at < 256; at++) paint(content, at, each);
    swatch.getContext("2d").putImageData(content, 0, 0);
    item.append(each.name);
  }
}

// The cards.

function addCards(count) {
  const buttons = listed.slice(byId("cards").children.length, count).map((card) => {
    const figure = element("figure", "", byId("cards"));
    const button = Object.assign(element("button", "", figure), { type: "button", onclick: () => go(card, "pushState") });
    draw(newCanvas(card, view(), 320, button), card, view(), WHOLE, isDrawn);
    const caption = element("figcaption", [titleOf(card, shortened(card.id)), ...faults(card, FAULTS_NAMED)].join(" \u00b7 "), figure);
    if (card.label) element("code", card.label, element("div", "", caption));
    figure.classList.toggle("suspect", Boolean(card.suspect));
    return button;
  });
  byId("more").hidden = listed.length <= count;
  return buttons;
}

function matches(card) {
  const [kind, label] = [byId("kind").value, chosenClass()];
  const hasClass = label === null || card.truth[label].length || card.predicted[label].length || card.kinds[label];
  return hasClass && (!kind || kindsOf(card).includes(kind)) && card.id.toLowerCase().includes(byId("search").value.trim().toLowerCase());
}

function refresh(count = PAGE) {
  const direction = Number(byId("order").value) * data.sign;
  listed = data.cards.filter(matches);
  if (direction) listed.sort((one, other) => (scoreOf(one) === null) - (scoreOf(other) === null) || direction * (scoreOf(one) - scoreOf(other)));
  byId("cards").replaceChildren();
  addCards(Math.max(count, PAGE));
  const sample = data.ranked ? "the most suspect" : "the worst, the best and an even spread";
  const whole = data.total > data.cards.length ? `: ${sample} of ${data.total.toLocaleString("en")}` : "";
  const matching = listed.length < data.cards.length ? `${listed.length} ${listed.length === 1 ? "matches" : "match"}. ` : "";
  const nouns = data.noun + (data.cards.length === 1 ? "" : "s");
  byId("count").textContent = `${matching}This page has ${data.cards.length} ${nouns}${whole}. Choose one to see all four views.`;
  showKey(byId("key"), view(), data.cards);
}

// The dialog.

function moveTo(x, y, zoom) {
  const within = (value) => Math.min(Math.max(value, 0), 1 - 1 / zoom);
  part = { x: within(x), y: within(y), zoom };
  cancelAnimationFrame(dialog.frame);
  dialog.frame = requestAnimationFrame(() =>
    dialog.querySelectorAll("figure > canvas").forEach((canvas, at) => {
      canvas.style.touchAction = zoom > 1 ? "none" : "";
      draw(canvas, enlarged, VIEWS[at], part, isDrawn);
    }));
}

function zoomBy(factor, across = 0.5, down = 0.5) {
  const zoom = Math.min(Math.max(part.zoom * factor, 1), MOST_ZOOM);
  moveTo(part.x + across / part.zoom - across / zoom, part.y + down / part.zoom - down / zoom, zoom);
}

function follow(canvas) {
  const shares = (event) => [event.offsetX / canvas.clientWidth, event.offsetY / canvas.clientHeight];
  let held = null;
  canvas.onwheel = (event) => (event.preventDefault(), zoomBy(event.deltaY < 0 ? 1.25 : 0.8, ...shares(event)));
  canvas.onpointerup = canvas.onpointerleave = () => (held = null);
  canvas.onpointerdown = canvas.onpointermove = (event) => {
    const [across, down] = shares(event);
    if (event.type === "pointerdown") held = [part.x + across / part.zoom, part.y + down / part.zoom];
    else if (held) moveTo(held[0] - across / part.zoom, held[1] - down / part.zoom, part.zoom);
    const place = placeAt(enlarged, part, across, down);
    const names = (side) => shapesOf(enlarged, side, isDrawn).filter(({ runs }) => covers(runs, place))
      .map(({ label, fate }) => data.classes[label] + (fate ? ` (${fate})` : "")).join(", ") || "nothing";
    byId("under").textContent = `True: ${names("truth")}. Predicted: ${names("predicted")}.`;
  };
}

function enlarge(card) {
  if (!card) return dialog.close();
  enlarged = card;
  dialog.style.setProperty("--shape", card.size[1] / card.size[0]); // So that all four views fit the window.
  byId("title").textContent = titleOf(card);
  byId("under").textContent = HINT;
  byId("details").textContent = [...faults(card, Infinity), card.label].filter(Boolean).join(" \u00b7 ");
  const grid = dialog.querySelector(".grid");
  grid.replaceChildren();
  for (const kind of VIEWS) {
    const figure = element("figure", "", grid);
    follow(newCanvas(card, kind, 560, figure));
    showKey(element("span", "", Object.assign(element("figcaption", kind, figure), { className: "key" })), kind, [card]);
  }
  if (!dialog.open) dialog.showModal();
  moveTo(0, 0, 1);
}

const step = (by) => listed[listed.indexOf(enlarged) + by] && go(listed[listed.indexOf(enlarged) + by]);

// The address.

const controls = () => new URLSearchParams(new FormData(form));

function go(card, how = "replaceState") {
  const state = new URLSearchParams([...controls()].filter(([name, value]) => value !== usual.get(name)));
  if (card) state.set("card", card.id);
  history[how](card && (how === "pushState" || history.state), "", `#${state}`);
  enlarge(card);
}

function restore() {
  const [state, before] = [new URLSearchParams(location.hash.slice(1)), String(controls())];
  for (const [name, value] of usual) {
    form.elements[name].value = state.get(name) ?? value;
    if (form.elements[name].selectedIndex < 0) form.elements[name].value = value;
  }
  if (String(controls()) !== before || !listed.length) refresh();
  enlarge(data.cards.find((card) => card.id === state.get("card")));
}

function changed(keepsPlace) {
  go(null);
  refresh(keepsPlace ? byId("cards").children.length : PAGE);
  if (!keepsPlace && byId("gallery-top").getBoundingClientRect().top < 0) byId("gallery-top").scrollIntoView();
}

const leave = () => (history.state ? history.back() : go(null));

async function copyNames() {
  const text = listed.map((card) => card.id).join("\n");
  const copied = `Copied ${listed.length} ${listed.length === 1 ? "name" : "names"}.`;
  byId("count").textContent = await navigator.clipboard?.writeText(text).then(() => copied, () => text) ?? text;
}

data.classes.forEach((name, label) => (element("option", name, byId("class")).value = label));
byId("class").parentNode.hidden = data.classes.length < 2;
new Set(data.cards.flatMap(kindsOf).filter((kind) => kind !== "matched").sort()).forEach((kind) => element("option", kind, byId("kind")));
const usual = controls();
form.oninput = (event) => changed(event.target.name === "view");
form.onsubmit = (event) => event.preventDefault();
byId("clear").onclick = () => (form.reset(), changed(false));
byId("copy").onclick = copyNames;
byId("more").onclick = () => addCards(byId("cards").children.length + 2 * PAGE)[0].focus();
byId("close").onclick = leave;
[byId("previous").onclick, byId("next").onclick] = [() => step(-1), () => step(1)];
[byId("out").onclick, byId("in").onclick] = [() => zoomBy(0.5), () => zoomBy(2)];
dialog.oncancel = (event) => (event.preventDefault(), leave());
dialog.onclose = () => !dialog.open && location.hash.includes("card=") && go(null);
dialog.onkeydown = (event) => {
  if (event.altKey || event.ctrlKey || event.metaKey) return;
  byId({ ArrowLeft: "previous", ArrowRight: "next", "+": "in", "=": "in", "-": "out" }[event.key])?.click();
};
addEventListener("popstate", restore);
restore();
