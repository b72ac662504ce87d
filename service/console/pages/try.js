// Try: judge a photo, name it, and see the next one recognised. Only a photo that is named is stored.

import { el, fill } from "../dom.js";
import { count } from "../format.js";
import { attempt, notify } from "../notices.js";
import { button, heading, userText, verdictBadge } from "../parts/basics.js";
import { ClassPicker, likeliestOf } from "../parts/class-picker.js";
import { Webcam } from "../parts/webcam.js";
import { likeliest, nextSteps, preview, verdict } from "./try-panels.js";

// Not the default source, whose crop is meant for another camera.
const SOURCE = "direct";
const PHOTOS_A_REQUEST = 4;
const MOST_PHOTOS = 100;

export async function showTry(main, visit) {
  await new TryPage(main, visit).start();
}

class TryPage {
  #photos = [];
  #classes = [];
  #webcam = null;
  #busy = false;
  #stage = el("section.card.stage");
  #side = el("section.card.answer");
  #picker = new ClassPicker((label) => this.#act(() => this.#teach(label)));
  #files = el("input", { type: "file", accept: "image/*,.heic", multiple: true, hidden: true });

  constructor(main, visit) {
    Object.assign(this, { main, visit, api: visit.api });
  }

  async start() {
    const { main, visit } = this;
    if (visit.isAdmin) this.#classes = await this.api.all("/classes");
    fill(
      main,
      heading("Try", "See what the learner makes of a photo."),
      el(".workbench", this.#stage, this.#side),
      this.#files,
    );
    this.#drawWaiting();

    const take = (files) => files.length && this.#act(() => this.#judge(files));
    this.#files.onchange = () => {
      take([...this.#files.files]);
      this.#files.value = "";
    };
    visit.on("paste", (event) => take([...event.clipboardData.files]));
    visit.on("dragover", (event) => event.preventDefault());
    visit.on("drop", (event) => {
      event.preventDefault();
      take([...event.dataTransfer.files]);
    });
    visit.keys({ ...this.#picker.shortcuts, " ": () => this.#snap() }, this.#picker.startTyping);
    visit.onLeave(() => this.#webcam?.stop());
    visit.every(0.5, () => this.#judgeLive());
  }

  async #act(action) {
    if (this.#busy) return;
    [this.#busy, this.main.ariaBusy] = [true, "true"];
    await attempt(action);
    [this.#busy, this.main.ariaBusy] = [false, null];
  }

  async #verdicts(files) {
    return (await this.api.post("/frames", asForm(files), { query: { learn: false, source: SOURCE } })).frames;
  }

  async #judge(files) {
    if (files.length > MOST_PHOTOS)
      return notify(`Choose at most ${MOST_PHOTOS} photos. For more, use the command \`owlstream import\`.`);
    const frames = [];
    for (const some of inRequests(files)) frames.push(...(await this.#verdicts(some)));
    this.#photos = files.map((file, position) => ({ file, frame: frames[position] }));
    this.attemptKey = crypto.getRandomValues(new Uint32Array(4)).join("-");
    this.#drawPhotos();
  }

  async #judgeLive() {
    const isLive = () => this.#webcam && !this.#photos.length;
    if (!isLive() || !this.#webcam.isReady) return;
    const [frame] = await this.#verdicts([await this.#webcam.photo()]);
    if (isLive()) fill(this.#side, verdict(frame), likeliest(frame));
  }

  #snap() {
    if (this.#webcam?.isReady && !this.#photos.length)
      return this.#act(async () => this.#judge([await this.#webcam.photo()]));
  }

  get #readable() {
    return this.#photos.filter(({ frame }) => frame.verdict !== "invalid");
  }

  async #teach(label) {
    const files = this.#readable.map(({ file }) => file);
    if (!files.length || !this.visit.isAdmin) return;
    const options = { query: { label, source: SOURCE }, headers: { "Idempotency-Key": this.attemptKey } };
    for (const some of inRequests(files)) await this.api.post("/examples", asForm(some), options);
    this.#classes = await this.api.all("/classes");
    this.#drawWaiting(
      el(
        "p.learnt",
        { role: "status" },
        `Learnt ${count(files.length, "photo")} of `,
        el("strong", userText(label)),
        ". Now try another.",
      ),
    );
  }

  async #toggleWebcam() {
    const started = this.#webcam ? null : await Webcam.start();
    this.#webcam?.stop();
    this.#webcam = started;
    if (this.visit.signal.aborted) started?.stop();
    this.#drawWaiting();
  }

  #inputs() {
    const isLive = this.#webcam && !this.#photos.length;
    return el(
      ".actions",
      isLive && button("Take a photo", () => this.#snap(), { kind: "primary", key: "Space" }),
      this.#webcam && !isLive && button("Back to the camera", () => this.#drawWaiting()),
      button("Choose photos", () => this.#files.click(), {
        kind: this.#webcam || this.#photos.length ? undefined : "primary",
      }),
      button(this.#webcam ? "Stop the camera" : "Use the camera", () => this.#act(() => this.#toggleWebcam())),
    );
  }

  #drawWaiting(news) {
    this.#photos = [];
    this.#picker.offer([]);
    const dropZone = el(
      ".drop-zone",
      el("h2", "Drop a photo here"),
      el("p.muted", "Or paste one, or bring several of the same thing."),
      this.#inputs(),
    );
    fill(this.#stage, this.#webcam ? [news, this.#webcam.view(), this.#inputs()] : [news, dropZone]);
    fill(
      this.#side,
      this.visit.isAdmin ? nextSteps(this.#classes, this.visit) : el("p.muted", "The verdict appears here."),
    );
    this.main.focus({ preventScroll: true });
  }

  #drawPhotos() {
    const [first, ...others] = this.#photos;
    const tiles = this.#photos.map(({ file, frame }) =>
      el(".tile", { title: frame.reason ?? file.name }, preview(file), el("span.caption", verdictBadge(frame))),
    );
    fill(this.#stage, others.length ? el(".tick-grid", tiles) : preview(first.file), this.#inputs());
    const readable = this.#readable.length;
    const unreadable = this.#photos.filter(({ frame }) => others.length && frame.verdict === "invalid");
    const question = readable > 1 ? `Name all ${readable}, to teach them` : "Name it, to teach it";
    this.#picker.offer(this.#classes, likeliestOf(this.#readable.map(({ frame }) => frame)));
    fill(
      this.#side,
      !others.length && verdict(first.frame),
      unreadable.map(({ frame }) => el("p.error", userText(frame.name), `: ${frame.reason}`)),
      readable > 0 &&
        (this.visit.isAdmin ? [el("h2", question), this.#picker.element] : likeliest(this.#readable[0].frame)),
    );
    this.main.focus({ preventScroll: true });
  }
}

function asForm(files) {
  const form = new FormData();
  for (const file of files) form.append("file", file);
  return form;
}

function* inRequests(files) {
  for (let start = 0; start < files.length; start += PHOTOS_A_REQUEST)
    yield files.slice(start, start + PHOTOS_A_REQUEST);
}
