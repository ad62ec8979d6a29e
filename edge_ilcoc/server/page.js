// The page. Class names are users' text, so they only ever go into `textContent`, `value` and query strings.

import { browserCamera, deviceCamera, onePhoto } from "./camera.js";
import { call, get, learn, post } from "./service.js";

const TICK = 100; // ms between frames, for teaching and for predicting
const POLL = 2000; // ms between looks at what other programs have taught
const MOST_FRAMES = 300; // of one hold
const BARS = 10, THUMBS = 12;
const HUES = [42, 152, 295, 245, 0, 200, 95, 328];

const $ = (selector, within = document) => within.querySelector(selector);
const copyOf = (template) => $(template).content.firstElementChild.cloneNode(true);
const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));
const count = (number, noun) => `${number} ${noun}${number === 1 ? "" : "s"}`;

let bank = { state: null, classes: [], crop: [0, 0, 1, 1] };
let source = null; // see camera.js
let answer = null;
let cards = [];

function toast(message) {
  Object.assign($("#toast"), { textContent: message, hidden: false });
  clearTimeout(toast.timer);
  toast.timer = setTimeout(() => ($("#toast").hidden = true), 3000 + 40 * message.length);
}

// Changes and looks at the bank take turns, so that a slow answer never overwrites a newer one.
let turn = Promise.resolve();
function inTurn(work, onError = (error) => toast(error.message)) {
  return (turn = turn.then(work).catch(onError));
}
const change = (work, onError) => inTurn(() => work().finally(refresh), onError);

// Classes

class Card {
  constructor(name) {
    this.name = name;
    this.taught = false; // until then it exists only on this page
    this.element = copyOf("#card");
    const uses = (hue) => cards.filter((card) => card.hue === hue).length;
    this.hue = HUES.reduce((rarest, hue) => (uses(hue) < uses(rarest) ? hue : rarest));
    this.element.style.setProperty("--hue", this.hue);
    this.field = $(".name", this.element);
    this.field.value = name;
    this.field.onchange = () => this.rename(this.field.value.trim());
    this.field.addEventListener("keydown", (event) => event.key === "Enter" && this.field.blur());
    this.field.onfocus = () => this.taught || this.field.select();
    $(".forget", this.element).onclick = () => this.forget();
    $(".files", this.element).onclick = () => pick({ multiple: true }, (files) => this.teachFiles(files));
    $(".snap", this.element).onclick = () => pick({ capture: true }, (files) => this.teachFiles(files));
    onDrop(this.element, (files) => this.teachFiles(files));
    onHold($(".hold", this.element), (held) => this.record(held));
    cards.push(this);
    $("#cards").append(this.element);
  }

  note(text, bad = false) {
    $(".note", this.element).textContent = text;
    $(".note", this.element).classList.toggle("bad", bad);
  }

  remove() {
    cards = cards.filter((card) => card !== this);
    this.element.remove();
  }

  rename(to) {
    change(async () => {
      try {
        if (!to || to === this.name) return;
        if (cardOf(to)) throw new Error(`There is a class “${to}” already.`);
        if (this.taught) await post("rename", { class: this.name, to });
        this.name = to;
      } finally {
        this.field.value = this.name;
      }
    });
  }

  forget() {
    change(async () => {
      if (this.taught) {
        await post("forget", { class: this.name });
        toast(`Forgot “${this.name}”. Undo brings it back.`);
      }
      this.remove();
    });
  }

  async record(held) {
    const frames = [], button = $(".hold", this.element), label = button.textContent;
    if (this.element.classList.contains("recording")) return;
    this.field.blur(); // so that a name just typed counts
    this.element.classList.add("recording");
    this.note("Turn it and move it about, so that it is seen from many sides.");
    try {
      do {
        const pause = sleep(TICK);
        frames.push(await source.grab());
        this.addThumb(frames.at(-1));
        button.textContent = `Watching… ${frames.length}`;
        await pause;
      } while (held() && frames.length < MOST_FRAMES);
    } catch (error) {
      toast(error.message);
    }
    this.element.classList.remove("recording");
    button.textContent = label;
    this.teach(frames, { frames: true });
  }

  async teachFiles(files) {
    this.teach(files);
    for (const file of files.slice(-THUMBS)) await this.addThumb(file);
  }

  teach(photos, options = {}) {
    if (!photos.length) return;
    this.note("Learning…");
    const work = async () => {
      const lesson = await learn(this.name, photos, options);
      await refresh();
      this.note(report(lesson, options), lesson.uncorrected.length > 0);
    };
    inTurn(work, (error) => {
      this.note(error.message, true);
      $(".thumbs", this.element).replaceChildren();
    });
  }

  /** Thumbnails live in this page only. The device keeps no photo. */
  async addThumb(photo) {
    const image = await createImageBitmap(photo).catch(() => null);
    if (!image) return;
    const thumbs = $(".thumbs", this.element), side = Math.min(image.width, image.height);
    const canvas = Object.assign(document.createElement("canvas"), { width: 96, height: 96 });
    canvas.getContext("2d").drawImage(image, (image.width - side) / 2, (image.height - side) / 2, side, side, 0, 0, 96, 96);
    image.close();
    thumbs.prepend(canvas);
    thumbs.children[THUMBS]?.remove();
  }
}

const cardOf = (name) => cards.find((card) => card.name.normalize() === name?.normalize());

function addDraft() {
  let number = cards.length + 1;
  while (cardOf(`Class ${number}`)) number++;
  return new Card(`Class ${number}`);
}

function report(lesson, { frames, field }) {
  const parts = [];
  if (field === "negatives") parts.push("Learned that this is something else.");
  else if (lesson.added) parts.push(`Learned ${count(lesson.added, frames ? "new view" : "photo")}.`);
  else parts.push(frames ? "It has seen this view. Turn it or move it while you hold." : "It has these photos already.");
  if (lesson.uncorrected.length) parts.push("It still gets some of this wrong. Show it more like this.");
  else if (lesson.confused_with) parts.push(`It is sometimes taken for “${lesson.confused_with}”.`);
  if (lesson.added && lesson.advice) parts.push(lesson.advice);
  if (lesson.unreadable.length) parts.push(`Left out ${count(lesson.unreadable.length, "file")}: ${lesson.unreadable[0]}`);
  return parts.join(" ");
}

async function refresh() {
  const before = bank;
  bank = await get("classes");
  if (bank.state === before.state) return;
  const entries = new Map(bank.classes.map((entry) => [cardOf(entry.name) ?? new Card(entry.name), entry]));
  for (const card of cards) {
    const entry = entries.get(card);
    if (card.taught && !entry) card.remove();
    if (entry?.photos < card.photos) {
      card.note(""); // that lesson has been undone
      $(".thumbs", card.element).replaceChildren();
    }
    Object.assign(card, { taught: Boolean(entry), photos: entry?.photos });
    $(".count", card.element).textContent = entry ? count(entry.photos, "photo") : "";
  }
  if (!cards.length) [addDraft(), addDraft()];
  const [left, top, width, height] = bank.crop.map((share) => `${100 * share}%`);
  Object.assign($("#crop").style, { left, top, width, height });
  $("#crop").hidden = bank.crop[2] * bank.crop[3] === 1;
  $("#export").disabled = !bank.classes.length;
  document.body.classList.toggle("read-only", bank.role !== "teach");
}

// The answer

function showAnswer(latest, message = "") {
  answer = latest;
  const winner = cardOf(answer?.label), verdict = $("#verdict");
  const text = answer ? (answer.label ?? "Unknown") : message;
  if (verdict.textContent !== text) verdict.textContent = text; // or a screen reader would repeat it
  verdict.className = $("#bars").className = !answer ? "" : answer.label === null ? "unknown" : "known";
  verdict.style.setProperty("--hue", winner?.hue ?? 0);
  $("#wrong").hidden = !answer;
  for (const card of cards) card.element.classList.toggle("winning", card === winner);

  // While all the classes fit, each keeps its row. Otherwise the nearest are listed.
  const shares = new Map(answer?.candidates.map((each) => [each.label, each.confidence]));
  const names = bank.classes.length <= BARS ? bank.classes.map((entry) => entry.name) : [...shares.keys()];
  const rows = $("#bars").children;
  while (rows.length > names.length) rows[names.length].remove();
  names.forEach((name, place) => {
    const row = rows[place] ?? $("#bars").appendChild(copyOf("#bar"));
    const share = `${Math.round(100 * (shares.get(name) ?? 0))}%`;
    row.style.setProperty("--hue", cardOf(name)?.hue ?? 0);
    $(".label", row).textContent = name;
    $(".fill", row).style.width = share;
    $(".share", row).textContent = answer ? share : "";
  });
}

async function look() {
  const asked = source;
  try {
    await asked?.refresh?.();
    const latest = asked && bank.classes.length ? await asked.answer() : null;
    if (asked !== source) return;
    $("#picture").style.opacity = "";
    showAnswer(latest, bank.classes.length ? "Show it something." : "Teach a class, and its answer appears here.");
  } catch (error) {
    if (asked !== source) return;
    $("#picture").style.opacity = 0.3;
    showAnswer(null, error.message);
    await sleep(5 * TICK);
  }
}

async function correct() {
  const dialog = $("#correction"), wrong = cardOf(answer.label), photo = await source.grab();
  const choice = (text, card, options) => {
    const button = Object.assign(document.createElement("button"), { textContent: text, className: options ? "" : "primary" });
    button.style.setProperty("--hue", card.hue);
    button.onclick = () => {
      card.teach([photo], options);
      if (!options) card.addThumb(photo);
    };
    return button;
  };
  const choices = cards.filter((card) => card !== wrong).map((card) => choice(card.field.value, card));
  if (wrong) choices.push(choice(`Just not ${wrong.name}`, wrong, { field: "negatives" }));
  $(".choices", dialog).replaceChildren(...choices);
  URL.revokeObjectURL($("img", dialog).src);
  $("img", dialog).src = URL.createObjectURL(photo);
  dialog.showModal();
}

// The picture

const CAMERAS = {
  device: { label: "Device camera", open: deviceCamera },
  user: { label: "Your camera", open: () => browserCamera("user", () => bank.crop) },
  environment: { label: "Rear camera", open: () => browserCamera("environment", () => bank.crop) },
};

function useSource(next, name = "") {
  source?.stop();
  source = next;
  $("#source").value = name;
  [$("#picture").hidden, $("#blank").hidden] = [!source, Boolean(source)];
  showAnswer(null);
}

// One source is closed before the next is opened, since a phone has only one camera on at a time.
let switching = Promise.resolve();
function switchTo(open, name = "") {
  switching = switching
    .then(async () => {
      useSource(null, name);
      useSource(await open?.(), name);
    })
    .catch((error) => {
      useSource(null);
      $("#why").textContent = error.name === "NotAllowedError"
        ? "The browser may not use the camera. Allow it in the address bar, or use photos."
        : `The camera did not start: ${error.message}. You can use photos instead.`;
    });
}

const openCamera = (name) => switchTo(CAMERAS[name]?.open, name);
const tryPhoto = ([file]) => file && switchTo(() => onePhoto(file, () => bank.state));

async function offerCameras() {
  const { camera } = await (await fetch("health")).json();
  const own = Boolean(navigator.mediaDevices), phone = matchMedia("(pointer: coarse)").matches;
  const names = [camera !== null && bank.role === "teach" && "device", own && phone && "environment", own && "user"].filter(Boolean);
  $("#source").append(new Option("Camera off", ""), ...names.map((name) => new Option(CAMERAS[name].label, name)));
  $("#source").hidden = $("#start").hidden = !names.length;
  $("#source").onchange = () => openCamera($("#source").value);
  $("#start").onclick = () => openCamera(names[0]);
  $("#why").textContent = names.length
    ? "Use a camera, or drop a photo here. No picture is kept."
    : "Browsers allow a live camera only over HTTPS. Take photos instead: they work just as well.";
  // Where the camera can be live, "Hold to teach" turns it on, and photo capture is not needed.
  document.body.classList.toggle("no-camera", !names.length);
  const allowed = await navigator.permissions?.query({ name: "camera" }).catch(() => null);
  if (names[0] === "device" || (own && allowed?.state === "granted")) openCamera(names[0]);
}

// Gestures

/** Ask for files, or with `capture` for a photo from the phone's camera app. */
function pick({ multiple = false, capture = false }, then) {
  const picker = Object.assign($("#picker"), { multiple, value: "", onchange: () => then([...picker.files]) });
  capture ? picker.setAttribute("capture", "environment") : picker.removeAttribute("capture");
  picker.click();
}

function onDrop(element, then) {
  element.ondragover = () => element.classList.add("dropping");
  element.ondragleave = () => element.classList.remove("dropping");
  element.ondrop = (event) => {
    element.classList.remove("dropping");
    then([...event.dataTransfer.files]);
  };
}

/** Call `then` when the button goes down, by pointer or key, with a function that tells whether it still is. */
function onHold(button, then) {
  let down = false;
  const press = () => {
    down = true;
    source?.live ? then(() => down) : $("#start").click();
  };
  button.onpointerdown = (event) => {
    if (event.button) return;
    button.setPointerCapture(event.pointerId);
    press();
  };
  button.addEventListener("keydown", (event) => [" ", "Enter"].includes(event.key) && !event.repeat && press());
  for (const end of ["pointerup", "pointercancel", "keyup", "blur"]) button.addEventListener(end, () => (down = false));
  button.oncontextmenu = (event) => event.preventDefault();
}

async function download() {
  const link = Object.assign(document.createElement("a"), { download: "model.onnx" });
  link.href = URL.createObjectURL(await (await call("export")).blob());
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
}

async function repeat(work, ms) {
  for (;;) await Promise.all([document.hidden || work(), sleep(ms)]);
}

$("#add").onclick = () => addDraft().field.focus();
$("#undo").onclick = () => change(async () => toast(`Undone: ${(await post("undo")).details.join(", ")}`));
$("#export").onclick = () => inTurn(download);
$("#wrong").onclick = () => correct().catch((error) => toast(error.message));
$("#try").onclick = () => pick({}, tryPhoto);
$("#snap").onclick = () => pick({ capture: true }, tryPhoto);
onDrop($("#preview"), tryPhoto);
ondragover = ondrop = (event) => event.preventDefault(); // or a near miss would replace the page with the photo

await inTurn(refresh);
repeat(() => inTurn(refresh), POLL);
repeat(look, TICK);
await offerCameras();
