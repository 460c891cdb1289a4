// What every view uses: the server, the one action at a time, and the steps that Undo takes back.
// Names are only ever set as text, never as markup.
export const find = id => document.getElementById(id);
export const make = (tag, properties, ...children) => {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
};
export const classesIn = label => label === null ? [] : [label].flat();
export const written = label => classesIn(label).join(", ") || "none of the classes";

// `classes` has a few digests for each name. `view` has the handlers of the buttons.
export const page = {several: false, classes: new Map(), skipped: new Set(), view: null, busy: false};
// The latest last. Each has the server's `saved` items, the digests that it `skipped`, and `restore`, which shows it again.
export const done = [];
// By this the server knows a repeated step from another page's.
const name = crypto.getRandomValues(new Uint32Array(2)).join("-");
// The second half of a double click or a double tap comes within this many milliseconds.
const DOUBLE_CLICK = 450;
let clicked = -Infinity;
addEventListener("click", event => { if (event.detail && !page.busy) clicked = performance.now(); }, true);

export async function ask(path, body) {
  const answer = await fetch(path, body && {method: "POST", body: JSON.stringify(body)})
    .then(async response => ({ok: response.ok, content: await response.json()}))
    .catch(() => { throw new Error("The server did not answer. If it has stopped, start `sightmill review` again. Then repeat that."); });
  if (!answer.ok) throw Object.assign(new Error(answer.content.message), {kind: answer.content.kind});
  return answer.content;
}

export const save = (choices, insist) => ask("decide", {choices, insist, page: name});
// A class keeps its place, and so its key, when others are added.
export async function listClasses() {
  const now = new Map(await ask("classes"));
  page.classes = new Map([...[...page.classes].filter(([known]) => now.has(known)), ...now]);
}

export function say(text, failed = false) {
  Object.assign(find("status"), {textContent: text, className: failed ? "failed" : ""});
}

export function turnTo(view, tab) {
  page.view = view;
  document.body.className = tab;
  for (const button of document.querySelectorAll("nav button")) button.ariaCurrent = button.id === tab;
  find("enlarge").hidden = !view.enlarge;
}

// What is in the frame, and the words under it. With no `verb`, there is nothing to decide.
export function present(content, {verb = "", reason = "", detail = "", title = ""} = {}) {
  find("frame").replaceChildren(content);
  find("verb").textContent = verb || "Accept";
  find("reason").textContent = reason;
  find("remark").textContent = "";
  Object.assign(find("name"), {textContent: detail, title});
  for (const id of ["other", "add", "leave", "skip", "enlarge"]) find(id).disabled = !verb;
  find("accept").disabled = true;
  find("choices").replaceChildren();
}

export function presentEnd(lines) {
  const again = () => act(() => { page.skipped.clear(); return page.view.open(); });
  const label = page.skipped.size ? "Show the skipped images" : "Look again";
  present(make("div", {id: "ending"}, ...lines.map(line => make("p", {}, line)), make("button", {onclick: again}, label)));
}

// Nothing waits for it, and each is asked after the one before, so that the last to come is the latest.
let counting = Promise.resolve();
const count = () => counting = counting.then(async () => {
  const {decided, left, suspects} = await ask("status", {pile: "new", passed: [...page.skipped]});
  const waiting = document.body.className === "suspects" ? suspects : left;
  find("count").textContent = `${decided.toLocaleString("en")} decided, ${waiting.toLocaleString("en")} left`;
}).catch(() => {});

// One thing at a time, so that neither a key nor a double click decides an image that has not been seen.
export async function act(work) {
  if (page.busy) return;
  document.body.ariaBusy = page.busy = true;
  try {
    await work();
  } catch (error) {
    say(error.message, true);
    if (error.kind === "outdated") await page.view.open().catch(again => say(again.message, true));
  }
  count();
  const wait = clicked + DOUBLE_CLICK - performance.now();
  if (wait > 0) await new Promise(resolve => setTimeout(resolve, wait));
  find("undo").disabled = !done.length;
  document.body.ariaBusy = page.busy = false;
}

export function record(step) {
  done.push({saved: [], skipped: [], ...step});
  step.skipped?.forEach(digest => page.skipped.add(digest));
}

export const undo = () => done.length && act(async () => {
  const {saved, skipped, restore} = done.at(-1);
  const items = saved.length ? await ask("undo", {items: saved, page: name}).catch(error => {
    if (error.kind === "outdated") done.pop();
    throw error;
  }) : [];
  done.pop();
  skipped.forEach(digest => page.skipped.delete(digest));
  await listClasses();
  say("Undone");
  restore(items);
});
