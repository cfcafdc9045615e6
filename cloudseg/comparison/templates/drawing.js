// Draws the cards that gallery.py has made, at the canvas's own resolution, so that lines stay thin at any zoom.
const data = JSON.parse(document.getElementById("gallery").textContent);
const WHOLE = { x: 0, y: 0, zoom: 1 }; // The top left corner as a share of the picture, and how much it is enlarged.
// Each kind of pixel differs from the others in lightness or in pattern too, so none hangs on hue alone.
const plain = () => false;
const RIGHT = { name: "right", colour: [255, 255, 255], strength: 0.6, marked: plain };
const LEFT_OUT = { name: "true, but not predicted", colour: [0, 114, 255], strength: 0.85, marked: plain };
const ADDED = { name: "predicted, but not true", colour: [255, 176, 0], strength: 0.85, marked: (x, y) => (x + y) % 7 < 2 };
const CONFUSED = { name: "another class", colour: [255, 120, 200], strength: 0.85, marked: (x, y) => x % 6 < 2 && y % 6 < 2 };
const OUTCOMES = [RIGHT, LEFT_OUT, ADDED, CONFUSED];
const FATES = {
  matched: { ...RIGHT, name: "matched" },
  missed: { ...LEFT_OUT, name: "missed" },
  false: { ...ADDED, name: "false" },
  split: { name: "split", colour: [0, 200, 120], strength: 0.85, marked: (x) => x % 7 < 2 },
  merged: { ...CONFUSED, name: "merged" },
};
const IGNORED = { name: "not scored", colour: [90, 90, 90], strength: 0.8, marked: (x, y) => y % 6 === 0 };

// What a card has on one side, "truth" or "predicted": its objects, or else a mask for each class.
function shapesOf(card, side, isDrawn) {
  const shapes = card.objects ? card.objects[side] : card[side].map((runs, label) => [label, null, runs]);
  return shapes.filter(([label, , runs]) => runs.length && isDrawn(label)).map(([label, fate, runs]) => ({ label, fate, runs }));
}

function eachRun(runs, work) {
  for (let turn = 0, at = 0; turn < runs.length; at += runs[turn++]) if (turn % 2) work(at, at + runs[turn]);
}

function covers(runs, place) {
  let found = false;
  eachRun(runs, (start, end) => (found ||= start <= place && place < end));
  return found;
}

// Where a point of a canvas, given as shares of its sides, lies in a card's masks.
function placeAt({ size: [height, width] }, part, across, down) {
  const [x, y] = [part.x + across / part.zoom, part.y + down / part.zoom];
  return Math.min(Math.floor(y * height), height - 1) * width + Math.min(Math.floor(x * width), width - 1);
}

function blend(pixels, at, colour, strength) {
  for (let channel = 0; channel < 3; channel++) pixels[4 * at + channel] += (colour[channel] - pixels[4 * at + channel]) * strength;
}

function paint({ data: pixels, width }, at, kind) {
  blend(pixels, at, kind.marked(at % width, (at / width) | 0) ? [0, 0, 0] : kind.colour, kind.strength);
}

// The line lies outside a shape, so that it hides nothing of a thin one. Between two objects it is black.
function outline({ data: pixels, width }, numbers, colour) {
  numbers.forEach((own, at) => {
    const x = at % width;
    const other = (x > 0 && numbers[at - 1] !== own && numbers[at - 1]) || (x < width - 1 && numbers[at + 1] !== own && numbers[at + 1])
      || (numbers[at - width] !== own && numbers[at - width]) || (numbers[at + width] !== own && numbers[at + width]);
    if (other && own < other) blend(pixels, at, own ? [0, 0, 0] : colour, 0.85);
  });
}

function drawMasks(content, card, view, part, isDrawn) {
  const { width, height } = content;
  const places = new Int32Array(width * height).map((_, at) => placeAt(card, part, ((at % width) + 0.5) / width, (((at / width) | 0) + 0.5) / height));
  const numbered = (shapes) => {
    const numbers = new Uint16Array(card.size[0] * card.size[1]);
    shapes.forEach(({ runs }, number) => eachRun(runs, (start, end) => numbers.fill(number + 1, start, end)));
    return Uint16Array.from(places, (place) => numbers[place]);
  };
  const [truth, predicted] = ["truth", "predicted"].map((side) => shapesOf(card, side, isDrawn));
  if (view === "difference") {
    for (let at = 0; at < content.data.length; at += 4) content.data.fill((content.data[at] + content.data[at + 1] + content.data[at + 2]) / 5, at, at + 3);
    if (card.objects) {
      const [ours, theirs] = [predicted, truth].map(numbered);
      const worse = (one, other) => (one && one.fate !== "matched" ? one : other || one);
      ours.forEach((own, at) => (own || theirs[at]) && paint(content, at, FATES[worse(truth[theirs[at] - 1], predicted[own - 1]).fate]));
      outline(content, theirs, [255, 255, 255]);
      outline(content, ours, [0, 0, 0]);
    } else {
      const found = new Uint8Array(places.length);
      for (const label of new Set([...truth, ...predicted].map((shape) => shape.label))) {
        const [ours, theirs] = [predicted, truth].map((shapes) => numbered(shapes.filter((shape) => shape.label === label)));
        ours.forEach((own, at) => (found[at] |= theirs[at] ? (own ? 1 : 2) : own && 4));
      }
      found.forEach((outcome, at) => outcome && paint(content, at, OUTCOMES[outcome >> 1]));
    }
  } else {
    const shapes = view === "truth" ? truth : predicted;
    for (const label of new Set(shapes.map((shape) => shape.label))) {
      const numbers = numbered(shapes.filter((shape) => shape.label === label));
      numbers.forEach((own, at) => own && blend(content.data, at, data.colours[label], 0.55));
      outline(content, numbers, [0, 0, 0]);
    }
  }
  if (card.ignored.length) numbered([{ runs: card.ignored }]).forEach((own, at) => own && paint(content, at, IGNORED));
}

async function draw(canvas, card, view, part, isDrawn) {
  const turn = (canvas.turn = (canvas.turn || 0) + 1);
  card.picture ||= card.image && new Promise((done) => Object.assign(new Image(), { onload: (event) => done(event.target), src: card.image }));
  const picture = await card.picture;
  if (turn !== canvas.turn) return;
  const context = canvas.getContext("2d", { willReadFrequently: true });
  const [width, height] = [canvas.width * part.zoom, canvas.height * part.zoom];
  context.fillStyle = "#777";
  context.fillRect(0, 0, canvas.width, canvas.height);
  if (picture) context.drawImage(picture, -part.x * width, -part.y * height, width, height);
  if (view !== "image") {
    const content = context.getImageData(0, 0, canvas.width, canvas.height);
    drawMasks(content, card, view, part, isDrawn);
    context.putImageData(content, 0, 0);
  }
  canvas.dataset.view = view;
}
