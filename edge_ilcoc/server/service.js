// Calls to the service, with the token if it wants one.

const KEY = "edge-ilcoc token";
const BATCH_BYTES = 24e6, BATCH_FILES = 500; // safely under the service's limits
const login = document.querySelector("#login");

// A link may carry the token after "#", which browsers never send. It does not stay in the address bar.
const linked = location.hash.match(/^#token=(.+)/)?.[1];
if (linked) {
  localStorage.setItem(KEY, linked);
  history.replaceState(null, "", location.pathname);
}

let asking = null;
function askForToken() {
  asking ??= new Promise((resolve) => {
    const field = login.querySelector("input");
    if (localStorage.getItem(KEY)) login.querySelector("h2").textContent = "That token was not accepted";
    field.value = "";
    login.onclose = () => {
      localStorage.setItem(KEY, field.value.trim());
      asking = null;
      resolve();
    };
    login.showModal();
  });
  return asking;
}

/** The response to a request. It throws an Error whose message is fit to show. */
export async function call(path, { method = "GET", query = {}, body } = {}) {
  const token = localStorage.getItem(KEY);
  const headers = token ? { Authorization: `Bearer ${token}` } : {};
  const response = await fetch(`${path}?${new URLSearchParams(query)}`, { method, headers, body }).catch(() => {
    throw new Error("The device does not answer. Is edge-ilcoc serve still running?");
  });
  if (response.status === 401) {
    if (token === localStorage.getItem(KEY)) await askForToken();
    return call(path, { method, query, body });
  }
  if (response.ok) return response;
  const { error } = await response.json().catch(() => ({}));
  throw new Error(error ?? `The device answered with status ${response.status}.`);
}

export const get = async (path) => (await call(path)).json();
export const post = async (path, query, body) => (await call(path, { method: "POST", query, body })).json();

/** Teach in as few requests as fit. It gives the class's last lesson, with the counts of them all. */
export async function learn(name, photos, { field = "photos", frames = false } = {}) {
  let total = { added: 0, skipped: 0, unreadable: [] };
  for (const batch of batches(photos)) {
    const form = new FormData();
    for (const photo of batch) form.append(field, photo, photo.name ?? "a frame");
    const { classes: [lesson], unreadable } = await post("learn", { class: name, frames }, form);
    total = {
      ...lesson,
      added: total.added + lesson.added,
      skipped: total.skipped + lesson.skipped,
      unreadable: [...total.unreadable, ...unreadable],
    };
  }
  return total;
}

function* batches(photos) {
  let batch = [], bytes = 0;
  for (const photo of photos) {
    if (batch.length && (bytes + photo.size > BATCH_BYTES || batch.length === BATCH_FILES)) {
      yield batch;
      [batch, bytes] = [[], 0];
    }
    batch.push(photo);
    bytes += photo.size;
  }
  if (batch.length) yield batch;
}
