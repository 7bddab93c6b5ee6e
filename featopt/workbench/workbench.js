// The workbench's side in the browser. Every string goes in as a text node, and never as HTML.

const SHOWN = 6; // texts at a time
const KEYS = { y: "yes", n: "no", u: "unsure" };
const MOVES = { ArrowDown: 1, j: 1, ArrowUp: -1, k: -1, PageDown: SHOWN, PageUp: -SHOWN };
const VIEWS = { sample: "The sample to check", 1: "Texts with it", 0: "Texts without it", all: "All texts" };
const UNSAVED = "featopt-unsaved-answers-v1";

function make(tag, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children.filter((child) => child || child === 0));
  return element;
}

function menu(title, choices) {
  const options = choices.map(([value, words]) => make("option", { value }, words));
  return make("select", { title, ariaLabel: title }, ...options);
}

function filterOf(title, values) {
  const choices = [...new Set(values)].sort().map((value) => [`=${value}`, value]);
  return menu(title, [["", `Any ${title.toLowerCase()}`], ...choices]);
}

// An answer waits in the browser until the kernel has it on disk, so it outlasts a dead kernel.
class Outbox {
  constructor() {
    this.own = {};
    this.change(() => {});
  }

  change(edit) {
    try {
      Object.assign(this.own, JSON.parse(localStorage.getItem(UNSAVED)));
      edit(this.own);
      localStorage.setItem(UNSAVED, JSON.stringify(this.own));
    } catch {
      edit(this.own); // some notebooks allow no storage
    }
  }
}

function render({ model, el }) {
  const rows = model.get("_rows");
  const outbox = new Outbox();
  const evidence = new Map(); // by statement and row
  let feature, shown, cursor;

  const picker = menu("Feature", []);
  const view = menu("View", Object.entries(VIEWS).sort(([a], [b]) => (b === "sample") - (a === "sample")));
  const label = filterOf("Label", rows.labels);
  const segment = filterOf("Segment", rows.segments);
  const wording = make("input", { ariaLabel: "Statement", placeholder: "A statement, such as: The text mentions a lawyer." });
  const button = (words, onclick) => make("button", { type: "button", onclick }, words);
  const edit = (change) => model.send({ do: "edit", ...change });
  const edits = {
    reword: button("Reword", () => edit({ reword: { [feature.name]: wording.value } })),
    add: button("Add as new", () => edit({ add: [wording.value] })),
    drop: button("Drop", () => edit({ drop: [feature.name] })),
    undo: button("Undo the last edit", () => model.send({ do: "undo" })),
  };
  const [headline, figures, check, place] = ["headline", "figures", "check", "place"].map((className) => make("p", { className }));
  const status = make("p", { className: "status", role: "status" });
  const list = make("div", { className: "texts", tabIndex: 0, ariaLabel: "Texts" });
  const bar = (...children) => make("div", { className: "controls" }, ...children);
  const root = make("div", { className: "featopt workbench tex2jax_ignore mathjax_ignore" });
  root.dataset.lmSuppressShortcuts = "true"; // in JupyterLab, y would change the cell's type
  root.append(headline, bar(picker), figures, bar(wording, ...Object.values(edits)), status);
  root.append(bar(view, label, rows.segments.length ? segment : null), check, list, place);
  el.append(root);

  const keyOf = (row) => `${feature.key}:${rows.keys[row]}`;
  const answerOf = (row) => outbox.own[keyOf(row)] ?? model.get("_answers")[keyOf(row)];
  const isSample = () => view.value === "sample";

  function answer(given, at = cursor) {
    if (!feature?.key || at >= shown.length) return;
    const key = keyOf(shown[at]);
    outbox.change((own) => (own[key] = given));
    cursor = Math.min(at + 1, shown.length - 1);
    drawTexts();
    model.send({ do: "answer", answers: { [key]: given } });
  }

  function drawRow(row, at, wanted) {
    const [text, given] = [rows.texts[row], answerOf(row)];
    // In the sample, the reader's value and the label would sway the answer.
    const isOpen = !isSample() || given;
    const found = `${feature.statement}\n${row}`;
    if (isOpen && feature.has[row] === 1 && !evidence.has(found)) {
      evidence.set(found, "");
      wanted.push(row);
    }
    const marked = (isOpen && evidence.get(found)) || "";
    const start = marked ? text.indexOf(marked) : -1;
    const parts = start < 0 ? [text] : [text.slice(0, start), make("mark", {}, marked), text.slice(start + marked.length)];
    const value = ["not read", "no", "yes"][feature.has[row] + 1];
    const facts = [`Reader: ${value}`, `label: ${rows.labels[row]}`, rows.segments[row]].filter(Boolean).join(", ");
    const choices = Object.values(feature.key ? KEYS : {}).map((each) => {
      const choice = button(each, (event) => (event.stopPropagation(), answer(each, at), list.focus()));
      return Object.assign(choice, { ariaPressed: String(given === each), tabIndex: -1 });
    });
    const onclick = () => getSelection().isCollapsed && ((cursor = at), drawTexts());
    const foot = bar(...choices, isOpen && make("span", { className: "quiet" }, facts));
    return make("div", { className: at === cursor ? "row current" : "row", onclick }, make("div", { className: "text", dir: "auto" }, ...parts), foot);
  }

  function drawTexts() {
    const first = Math.max(0, Math.min(cursor - 1, shown.length - SHOWN));
    const wanted = [];
    list.replaceChildren(...shown.slice(first, first + SHOWN).map((row, at) => drawRow(row, first + at, wanted)));
    if (wanted.length) model.send({ do: "evidence", feature: feature.name, rows: wanted });
    const unsaved = Object.keys(outbox.own).length;
    const words = shown.length ? [`Text ${cursor + 1} of ${shown.length}. Click the texts, then press the arrows to move`] : ["No text"];
    if (shown.length && feature.key) words.push(", and y, n or u for yes, no or unsure", isSample() ? "" : ". Only answers in the sample count in the figures");
    place.textContent = `${words.join("")}.${unsaved ? ` Not yet saved: ${unsaved}.` : ""}`;
    check.textContent = model.get("_checks")[feature?.name] ?? "";
  }

  function filter() {
    view.options[0].disabled = !feature?.key;
    if (isSample() && !feature?.key) view.value = "1";
    label.disabled = segment.disabled = isSample();
    const fits = (row) =>
      (view.value === "all" || feature.has[row] === Number(view.value)) &&
      [[label, rows.labels], [segment, rows.segments]].every(([chosen, all]) => !chosen.value || chosen.value === `=${all[row]}`);
    shown = !feature ? [] : isSample() ? feature.sample : feature.ranked.filter(fits);
    cursor = isSample() ? Math.max(shown.findIndex((row) => !answerOf(row)), 0) : 0;
    drawTexts();
  }

  function pick() {
    feature = model.get("_features").list.find((each) => each.name === picker.value);
    figures.textContent = feature?.figures ?? "";
    wording.value = feature?.wording ?? "";
    drawStatus();
    filter();
  }

  function drawFeatures() {
    const { headline: words, list: all } = model.get("_features");
    const before = [...picker.options].map((option) => option.value);
    const added = before.length && all.find((each) => !before.includes(each.name));
    const chosen = added || all.find((each) => each.name === picker.value) || all[0];
    headline.textContent = words;
    picker.replaceChildren(...all.map((each) => make("option", { value: each.name }, each.statement)));
    picker.value = chosen?.name ?? "";
    pick();
  }

  function drawStatus() {
    const { words, share, problem, is_edit: isEdit } = model.get("_status");
    const stop = button("Stop", () => model.send({ do: "stop" }));
    const busy = words ? [make("progress", share ? { value: share } : {}), ` ${words} `, stop] : [];
    status.replaceChildren(...(problem ? [make("span", { className: "problem" }, problem)] : busy));
    const can = { reword: feature?.wording, add: true, drop: feature, undo: model.get("_features").can_undo };
    for (const [name, each] of Object.entries(edits)) each.disabled = isEdit || !can[name];
  }

  function forgetSaved() {
    const saved = model.get("_answers");
    outbox.change((own) => Object.keys(own).forEach((key) => saved[key] === own[key] && delete own[key]));
    drawTexts();
  }

  list.onkeydown = (event) => {
    const [given, move] = [KEYS[event.key.toLowerCase()], MOVES[event.key]];
    if (!(given || move) || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    event.stopPropagation();
    if (given) return event.repeat || answer(given);
    cursor = Math.max(0, Math.min(cursor + move, shown.length - 1));
    drawTexts();
  };
  picker.onchange = pick;
  view.onchange = label.onchange = segment.onchange = filter;
  model.on("change:_features", drawFeatures);
  model.on("change:_status", drawStatus);
  model.on("change:_answers", forgetSaved);
  model.on("change:_checks", drawTexts);
  model.on("msg:custom", (found) => {
    found.rows.forEach((row, at) => evidence.set(`${found.statement}\n${row}`, found.evidence[at]));
    drawTexts();
  });
  drawFeatures();
  forgetSaved();
  if (Object.keys(outbox.own).length) model.send({ do: "answer", answers: outbox.own });
}

export default { render };
