// The frames that are leased to this labeler: the one on the screen, and a few behind it with their pictures loaded.

import { fetchPicture } from "../parts/picture.js";

const AHEAD = 6;
const FEWEST_AHEAD = 3;
export const idsOf = (frames) => frames.map((frame) => frame.frame_id);

export class LabelQueue {
  frames = [];
  lookAlikes = [];
  #asking = null;

  constructor(visit) {
    this.visit = visit;
    visit.onLeave(() => this.#release([...this.frames, ...this.lookAlikes]));
  }

  get current() {
    return this.frames[0];
  }

  async refill() {
    if (this.frames.length > FEWEST_AHEAD) return;
    this.#asking ??= this.#lease("/oracle/queries", { count: AHEAD })
      .then((queries) => this.frames.push(...this.#without(queries, this.frames)))
      .finally(() => (this.#asking = null));
    await this.#asking;
  }

  async openLookAlikes() {
    this.lookAlikes = await this.#lease("/pool/look-alikes", { frame_id: this.current.frame_id });
  }

  closeLookAlikes() {
    this.#release(this.lookAlikes.splice(0));
  }

  remove(frames) {
    this.frames = this.#without(this.frames, frames);
    this.lookAlikes = this.#without(this.lookAlikes, frames);
  }

  putBack([first, ...lookAlikes]) {
    this.closeLookAlikes();
    this.frames = [first, ...this.#without(this.frames, [first, ...lookAlikes])];
    this.lookAlikes = lookAlikes.map((frame) => ({ ...frame, close: true }));
  }

  /** Keeps the leases, and brings each frame's suggestions up to date with the latest labels. Says if any was lost. */
  async renew() {
    const held = [...this.frames, ...this.lookAlikes];
    if (!held.length) return false;
    try {
      const renewed = await this.#lease("/oracle/leases", { frame_ids: idsOf(held) });
      for (const frame of held)
        Object.assign(
          frame,
          renewed.find(({ frame_id }) => frame_id === frame.frame_id),
        );
      return false;
    } catch (error) {
      if (!this.dropLost(error, held)) throw error;
      await this.renew();
      return true;
    }
  }

  /** Forgets the frames that a refusal names, which someone else has taken or removed. Says if there were any. */
  dropLost(error, frames) {
    const lost = [404, 409].includes(error.status)
      ? frames.filter(({ frame_id }) => error.message.includes(frame_id))
      : [];
    this.remove(lost);
    return lost.length > 0;
  }

  async #lease(path, body) {
    const { queries } = await this.visit.api.post(path, body);
    if (this.visit.signal.aborted) this.#release(queries);
    else for (const query of queries) fetchPicture(query.image_url);
    return queries;
  }

  #release(frames) {
    // If this fails, the leases run out by themselves.
    if (frames.length)
      this.visit.api.post("/oracle/release", { frame_ids: idsOf(frames) }, { keepalive: true }).catch(() => {});
  }

  #without(frames, others) {
    return frames.filter(({ frame_id }) => !idsOf(others).includes(frame_id));
  }
}
