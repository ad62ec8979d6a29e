// Where the picture comes from. Each source has `grab()` for the picture now, `answer()` for what it shows, and `stop()`.

import { call, get, post } from "./service.js";

const SIDE = 360; // pixels across the region of interest, enough for any backbone
const picture = document.querySelector("#picture");
const video = document.querySelector("#video"), still = document.querySelector("#still");

const predict = (photo) => post("predict", { top: 10 }, photo);

function reveal(element, width, height, mirrored = false) {
  [video.hidden, still.hidden] = [element !== video, element !== still];
  picture.style.setProperty("--aspect", width / height || 1);
  picture.classList.toggle("mirrored", mirrored);
}

async function showStill(blob) {
  const old = still.src;
  still.src = URL.createObjectURL(blob);
  await still.decode().catch(() => {}); // the service reads formats that this browser cannot show
  URL.revokeObjectURL(old);
  reveal(still, still.naturalWidth, still.naturalHeight);
}

/** The camera of the phone or computer that shows this page. `crop()` is the region that will be looked at. */
export async function browserCamera(facingMode, crop) {
  const stream = await navigator.mediaDevices.getUserMedia({ video: { facingMode, width: { ideal: 1280 } } });
  const [track] = stream.getVideoTracks(), canvas = document.createElement("canvas");
  // Only the preview is mirrored, as a person expects of a camera that faces them.
  const mirrored = track.getSettings().facingMode !== "environment";
  video.srcObject = stream;
  await video.play();
  (video.onresize = () => reveal(video, video.videoWidth, video.videoHeight, mirrored))();

  function grab() {
    if (track.readyState === "ended") throw new Error("The camera has stopped. Choose it again below.");
    const [, , width, height] = crop();
    const scale = Math.min(1, SIDE / Math.min(width * video.videoWidth, height * video.videoHeight));
    [canvas.width, canvas.height] = [scale * video.videoWidth, scale * video.videoHeight];
    const pen = canvas.getContext("2d");
    pen.imageSmoothingQuality = "high";
    pen.drawImage(video, 0, 0, canvas.width, canvas.height);
    return new Promise((resolve) => canvas.toBlob(resolve, "image/jpeg", 0.9));
  }
  function stop() {
    track.stop();
    video.onresize = null;
  }
  return { live: true, grab, stop, answer: async () => predict(await grab()) };
}

/** The camera that `serve --source` opened. Its answer is the one that MQTT is told. */
export function deviceCamera() {
  let stopped = false;
  const grab = async () => (await call("camera/frame")).blob();
  async function refresh() {
    const frame = await grab();
    if (!stopped) await showStill(frame);
  }
  async function answer() {
    const reading = await get("camera");
    if (reading.problem) throw new Error(reading.problem);
    return reading;
  }
  return { live: true, grab, refresh, answer, stop: () => (stopped = true) };
}

/** One photo. It is predicted again only when `state()`, the bank's id, changes. */
export async function onePhoto(file, state) {
  let asked = null, answered;
  await showStill(file);
  async function answer() {
    if (asked !== state()) [asked, answered] = [state(), predict(file)];
    return answered;
  }
  return { live: false, grab: async () => file, answer, stop() {} };
}
