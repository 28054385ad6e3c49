"""The only JavaScript that the broker runs. All but one line lives in a world that a page cannot see or change."""

WORLD = "interlock"
BINDING = "tellBroker"

HIDE_WORKERS = "delete Navigator.prototype.serviceWorker; delete globalThis.SharedWorker"
"""For the page's own world. These workers belong to no tab, so Chromium could resend their writes unseen."""

WATCH_FIELDS = """(() => {
  const runs = new WeakMap(), masked = new WeakSet();
  let count = 0, unseen = "", unseenRun = 0;
  const isField = (node) => node instanceof HTMLInputElement || node instanceof HTMLTextAreaElement;
  const note = (node) => { if (isField(node) && node.type === "password") masked.add(node); };
  const tell = (field) => {
    note(field);
    if (!runs.has(field)) runs.set(field, ++count);
    // A code is often spread over one box for each digit.
    const group = field.maxLength === 1 && (field.form || field.parentElement?.parentElement);
    const boxes = group ? [...group.querySelectorAll("input[maxlength='1']")] : [field];
    if (group && !runs.has(group)) runs.set(group, ++count);
    tellBroker(JSON.stringify({
      run: runs.get(group || field),
      value: boxes.map((box) => box.value).join("").slice(0, 4096),
      masked: masked.has(field) || (getComputedStyle(field).webkitTextSecurity || "none") !== "none",
      attributes: Object.fromEntries([...field.attributes].map((each) => [each.name, each.value.slice(0, 200)])),
      label: [...(field.labels || [])].map((label) => label.textContent.slice(0, 200)).join(" "),
    }));
  };
  const on = (type, hear) =>
    addEventListener(type, (event) => event.isTrusted && hear(event.composedPath()[0], event), true);
  on("focusin", note);
  on("change", (node) => runs.delete(node));
  on("input", (node, event) => {
    if (isField(node)) return tell(node);
    if (node.isContentEditable || !(event instanceof InputEvent)) return;
    // A closed shadow root hides which field it is.
    unseen = event.inputType === "deleteContentBackward" ? unseen.slice(0, -1) : unseen + (event.data || "");
    tellBroker(JSON.stringify({ run: unseenRun ||= ++count, value: unseen.slice(0, 4096), unseen: true }));
  });
  const leave = () => { unseen = ""; unseenRun = 0; };
  on("pointerdown", leave);
  on("keydown", (node, event) => ["Tab", "Enter"].includes(event.key) && leave());
  new MutationObserver((changes) => {
    for (const { target, oldValue } of changes) {
      if (isField(target) && oldValue?.toLowerCase() === "password") { masked.add(target); tell(target); }
    }
  }).observe(document, { subtree: true, attributeFilter: ["type"], attributeOldValue: true });
})()"""

FOCUS = """function (toType) {
  if (!this.isConnected) return "gone";
  if (this.matches(":disabled")) return "disabled";
  const isField = this instanceof HTMLInputElement || this instanceof HTMLTextAreaElement;
  if (toType) {
    if (isField && this.readOnly) return "readonly";
    if (isField ? /^(button|checkbox|file|image|radio|reset|submit)$/.test(this.type) : !this.isContentEditable)
      return "not_text";
    if (isField && /^(color|date|datetime-local|month|range|time|week)$/.test(this.type)) return "set";
  }
  this.focus();
  if (toType) isField ? this.select() : getSelection().selectAllChildren(this);
  const active = this.getRootNode().activeElement;
  return active === this || (active?.isContentEditable && active.contains(this)) ? "ok" : "unfocused";
}"""

SET_VALUE = """function (value) {
  const trial = this.cloneNode();
  trial.value = value;
  if (trial.value.toLowerCase() !== value.toLowerCase()) return "malformed";
  this.focus();
  this.value = value;
  for (const type of ["input", "change"]) this.dispatchEvent(new Event(type, { bubbles: true, composed: true }));
  return "ok";
}"""

CHOOSE = """function (wanted) {
  if (!this.isConnected) return "gone";
  if (!(this instanceof HTMLSelectElement)) return "not_select";
  if (this.matches(":disabled")) return "disabled";
  if (!this.multiple && wanted.length !== 1) return "only_one";
  const options = [...this.options], tidy = (text) => text.replace(/\\s+/g, " ").trim();
  const chosen = wanted.map((each) =>
    options.find((option) => tidy(option.label) === tidy(each)) || options.find((option) => option.value === each));
  if (chosen.some((option) => !option || option.matches(":disabled"))) return "no_option";
  this.focus();
  for (const option of options) option.selected = chosen.includes(option);
  for (const type of ["input", "change"]) this.dispatchEvent(new Event(type, { bubbles: true, composed: true }));
  return "ok";
}"""

SCROLL = """function (direction) {
  const sideways = direction === "left" || direction === "right";
  const [offset, whole, shown, overflow] = sideways
    ? ["scrollLeft", "scrollWidth", "clientWidth", "overflowX"]
    : ["scrollTop", "scrollHeight", "clientHeight", "overflowY"];
  const page = document.scrollingElement || document.documentElement;
  const scrolls = (node) => node[whole] > node[shown] + 1 && /auto|scroll/.test(getComputedStyle(node)[overflow]);
  let box = this;
  if (this === document)
    box = page[whole] > page[shown] + 1 ? page : document.elementFromPoint(innerWidth / 2, innerHeight / 2);
  while (box && box !== page && !scrolls(box)) box = box.assignedSlot || box.parentElement || box.getRootNode().host;
  box ||= page;
  const step = { top: -box[whole], bottom: box[whole], up: -0.9 * box[shown], left: -0.9 * box[shown] }[direction];
  box.scrollBy({ [sideways ? "left" : "top"]: step ?? 0.9 * box[shown], behavior: "instant" });
  return [Math.round(Math.abs(box[offset])), box[whole] - box[shown]];
}"""

FUNCTIONS = frozenset({FOCUS, SET_VALUE, CHOOSE, SCROLL})
