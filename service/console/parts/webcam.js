// The browser's camera.

import { Problem } from "../api.js";
import { el } from "../dom.js";

export class Webcam {
  static async start() {
    if (!navigator.mediaDevices) {
      throw new Problem(0, "Browsers allow the camera only over HTTPS or on localhost. Use “Choose photos” instead.");
    }
    const stream = await navigator.mediaDevices
      .getUserMedia({ video: { facingMode: "environment" } })
      .catch((error) => {
        throw new Problem(
          0,
          `The camera cannot be opened (${error.message}). Allow it for this site, or choose photos.`,
        );
      });
    return new Webcam(stream);
  }

  constructor(stream) {
    this.stream = stream;
  }

  view() {
    this.video = el("video", { srcObject: this.stream, autoplay: true, muted: true, playsInline: true });
    return el("span.picture", this.video);
  }

  get isReady() {
    return this.video?.readyState >= HTMLMediaElement.HAVE_CURRENT_DATA;
  }

  async photo() {
    const canvas = new OffscreenCanvas(this.video.videoWidth, this.video.videoHeight);
    canvas.getContext("2d").drawImage(this.video, 0, 0);
    return new File([await canvas.convertToBlob({ type: "image/jpeg", quality: 0.92 })], "camera.jpg");
  }

  stop() {
    for (const track of this.stream.getTracks()) track.stop();
  }
}
