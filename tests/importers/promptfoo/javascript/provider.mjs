export default class Marker {
  constructor(options) {
    this.mark = options.config.mark;
  }

  id() {
    return "marker";
  }

  async callApi(prompt) {
    return { output: { reply: prompt + this.mark } };
  }
}
