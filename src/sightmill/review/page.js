// Names are only ever set as text, never as markup.
const hasSeveral = image => image?.item.task === "several labels";
const find = id => document.getElementById(id);
const make = (tag, properties, ...children) => {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
};
const dialog = document.querySelector("dialog");
const MOST_MATCHES = 50, MOST_RECENT = 2;

let pile = "new", classes = new Map(), adding = false, busy = false;
// The image on show, the promise of the one after it, and the classes that are offered for it.
let shown = null, ahead = null, offered = [];
// Where an image may have several labels: the classes that are ticked.
let ticked = new Set();
// What Undo takes back, the latest last: each an image, and the server's record of its decision unless it was skipped.
const done = [];
// The model is asked one question at a time. While it loads, more would use up the browser's connections.
let asked = Promise.resolve();
const classesIn = label => label === null ? [] : [label].flat();
const otherPile = () => pile === "new" ? "suspects" : "new";

async function ask(path, body) {
  const response = await fetch(path, body && {method: "POST", body: JSON.stringify(body)})
    .catch(() => { throw new Error("The server did not answer. Start `sightmill review` again, then repeat that or reload the page."); });
  const answer = await response.json();
  if (!response.ok) throw Object.assign(new Error(answer.message), {kind: answer.kind});
  return answer;
}

function say(text, failed = false) {
  Object.assign(find("status"), {textContent: text, className: failed ? "failed" : ""});
}

// One thing at a time, so that a key never decides an image that has not been seen.
async function act(work) {
  if (busy) return;
  document.body.ariaBusy = busy = true;
  try {
    await work();
  } catch (error) {
    say(error.message, true);
    if (error.kind === "outdated") await advance(true).catch(again => say(again.message, true));
  } finally {
    document.body.ariaBusy = busy = false;
    find("undo").disabled = !done.length;
    find("count").textContent = `${done.filter(step => step.saved).length} decided`;
  }
}

async function fetchNext(from, ...inHand) {
  const passed = [...done.filter(step => !step.saved).map(step => step.image), ...inHand].map(({item}) => item.digest);
  const item = await ask("next", {pile: from, passed});
  if (!item) return null;
  const picture = make("img", {src: `pictures/${item.digest}`, alt: "The image to decide"});
  const suggestions = item.top ? {top: item.top, remark: "", given: item.given}
    : asked = asked.then(() => ask(`suggestions/${item.digest}`)).catch(error => ({top: [], remark: error.message, given: []}));
  await picture.decode().catch(() => { throw new Error(`${item.name} could not be shown. Reload the page.`); });
  return {item, picture, suggestions, pile: from};
}

// Only the first image may come from the other pile. Later, a hand that is accepting suggestions would confirm suspects.
async function advance(afresh = false, mayTurn = false) {
  const ready = afresh ? null : ahead;
  // What was just decided is not left to be decided twice.
  enable(shown = ahead = null);
  const listed = ask("classes");
  let image = await ready ?? await fetchNext(pile);
  if (!image && mayTurn) image = await fetchNext(otherPile());
  classes = new Map(await listed);
  show(image);
}

function enable(image) {
  for (const id of ["other", "add", "leave", "skip"]) find(id).disabled = !image;
  offer([]);
}

function show(image) {
  enable(shown = image);
  pile = image?.pile ?? pile;
  for (const id of ["new", "suspects"]) find(id).ariaCurrent = id === pile;
  const ending = `Nothing more is waiting here; see ${find(otherPile()).textContent} too. The next run uses your decisions.`;
  find("verb").textContent = hasSeveral(image) ? "Save ticked" : image?.item.label ? "Keep label" : "Accept";
  find("frame").replaceChildren(image?.picture ?? make("p", {}, ending));
  find("reason").textContent = image?.item.reason ?? "";
  const name = image?.item.name ?? "";
  Object.assign(find("name"), {title: name, textContent: name.startsWith("/") ? name.split("/").slice(-2).join("/") : name});
  find("remark").textContent = "";
  ahead = image && fetchNext(pile, image).catch(() => null);
  if (!image) return;
  ticked = new Set(classesIn(image.item.label));
  find("choices").append(make("li", {}, make("small", {}, "Asking the model…")));
  Promise.resolve(image.suggestions).then(({top, remark, given}) => {
    if (shown !== image) return;
    find("remark").textContent = remark;
    // Accepting keeps the label that an image has. The model may know a class that has since gone.
    const own = classesIn(image.item.label).map(name => [name, null]);
    // The model cannot suggest a class that has just been added, so those that were chosen last follow its own.
    const known = new Map([...own, ...top]), chosen = done.flatMap(step => step.label).reverse();
    const recent = [...new Set(chosen)].filter(name => name && known.size && !known.has(name)).slice(0, MOST_RECENT);
    const choices = [...known, ...recent.map(name => [name, null])].filter(([name]) => classes.has(name));
    if (!hasSeveral(image)) return offer(choices.slice(0, 9));
    if (image.item.label === null) given.filter(name => classes.has(name)).forEach(name => ticked.add(name));
    // If there are keys enough, each class keeps its own. Nothing is saved that is not on show.
    if (classes.size <= 9) return offer([...classes.keys()].map(name => [name, known.get(name) ?? null]));
    offer(withOthers(withOthers(choices, ticked), classes.keys()).filter(([name], place) => place < 9 || ticked.has(name)));
  });
}

const withOthers = (choices, names) => [...new Map([...choices, ...[...names].map(name => [name, null]), ...choices])];

// Each choice is a class and its probability. There are none until the model has answered.
function offer(choices) {
  offered = choices;
  find("accept").disabled = !offered.length;
  find("choices").replaceChildren(...offered.map(([name, share], place) => {
    const notes = [classesIn(shown.item.label).includes(name) && "its label", share !== null && `${Math.round(100 * share)}%`];
    const key = place < 9 ? [make("kbd", {}, place + 1)] : [];
    return row(name, notes.filter(Boolean).join(", "), !place && !hasSeveral(shown), ...key);
  }));
}

// With one label an image, choosing a class decides it. With several, it ticks the class or clears it.
function take(name) {
  if (!hasSeveral(shown)) return decide(name);
  if (busy) return;
  if (dialog.open || !ticked.delete(name)) ticked.add(name);
  dialog.close();
  offer(withOthers(offered, ticked));
}

function row(name, note, isFirst, ...before) {
  const examples = (classes.get(name) ?? []).filter(digest => digest !== shown.item.digest)
    .map(digest => make("img", {src: `pictures/${digest}?small`, alt: "", loading: "lazy", onerror() { this.remove(); }}));
  const text = make("span", {}, make("b", {}, name), make("small", {}, note));
  const ariaPressed = hasSeveral(shown) ? ticked.has(name) : null;
  return make("li", {}, make("button", {className: isFirst ? "first" : "", ariaPressed, onclick: () => take(name)}, ...before, text, ...examples));
}

function decide(label, insist = false) {
  return shown && act(async () => {
    let saved;
    try {
      saved = await ask("decide", {item: shown.item, label, insist});
    } catch (error) {
      if (error.kind === "similar") return warn(error.message, label);
      dialog.close();
      throw error;
    }
    dialog.close();
    done.push({image: shown, saved, label});
    say(label === null ? "The last image was left out." : `The last image was saved ${classesIn(label).length ? `as ${classesIn(label).join(", ")}` : "with none of the classes"}.`);
    await advance();
  });
}

const skip = () => shown && act(async () => {
  done.push({image: shown});
  say("Skipped. It is shown again when you reload the page.");
  await advance();
});

const undo = () => done.length && act(async () => {
  const {image, saved} = done.at(-1);
  try {
    if (saved) image.item = await ask("undo", saved);
  } catch (error) {
    if (error.kind === "outdated") done.pop();
    throw error;
  }
  done.pop();
  classes = new Map(await ask("classes"));
  say("Undone");
  show(image);
});

function choose(isNew) {
  if (!shown || busy) return;
  const prompt = (adding = isNew) ? "The new class's name" : "Find a class";
  Object.assign(find("typed"), {value: "", placeholder: prompt, ariaLabel: prompt});
  list();
  dialog.showModal();
}

// Enter takes the first row. A class is added only by the row that says so.
function list() {
  const typed = find("typed").value.trim().normalize(), sought = typed.toLowerCase();
  const rank = name => (name !== typed) + (name.toLowerCase() !== sought) + !name.toLowerCase().startsWith(sought);
  const matches = [...classes.keys()].filter(name => name.toLowerCase().includes(sought)).sort((a, b) => rank(a) - rank(b));
  const rows = (adding && !typed ? [] : matches).slice(0, MOST_MATCHES).map(name => row(name, "", false));
  if (typed && !classes.has(typed)) rows[adding ? "unshift" : "push"](row(typed, "Add this class", false));
  if (typed && (adding || matches.length)) rows[0].firstChild.className = "first";
  find("warning").textContent = "";
  find("matches").replaceChildren(...rows);
}

function warn(message, label) {
  const added = classesIn(label).filter(name => !classes.has(name)).join(", ");
  const anyway = row(added, "Add this class all the same", false);
  anyway.firstChild.onclick = () => decide(label, true);
  // A ticked class is checked only when the image is saved, by which time the list of matches has gone.
  const others = dialog.open ? [...find("matches").children].filter(other => classes.has(other.querySelector("b").textContent)) : [];
  if (!dialog.open) dialog.showModal();
  find("warning").textContent = message;
  find("matches").replaceChildren(...others, anyway);
}

const actions = {
  accept: () => offered.length && decide(hasSeveral(shown) ? [...ticked] : offered[0][0]),
  other: () => choose(false),
  add: () => choose(true),
  leave: () => decide(null),
  skip,
  undo,
  close: () => dialog.close(),
  new: () => act(() => { pile = "new"; return advance(true); }),
  suspects: () => act(() => { pile = "suspects"; return advance(true); }),
};
const keys = {enter: "accept", c: "other", n: "add", x: "leave", s: "skip", u: "undo"};
for (const [id, action] of Object.entries(actions)) find(id).onclick = action;
// After a click, Enter must accept, and not press that button again.
document.onclick = event => event.detail && event.target.closest("button, a")?.blur();
dialog.onclose = () => document.activeElement.blur();
find("typed").oninput = list;
document.onkeydown = event => {
  const key = event.key.toLowerCase();
  if (event.ctrlKey || event.metaKey || event.altKey || event.isComposing) return;
  if (key === "enter" && event.target.closest("button, a")) return;
  const action = dialog.open ? key === "enter" && (() => find("matches").querySelector(".first")?.click())
    : actions[keys[key]] ?? (/^[1-9]$/.test(key) && key <= offered.length && (() => take(offered[key - 1][0])));
  if (!action) return;
  event.preventDefault();
  // A key that is held down would decide images unseen.
  if (!event.repeat) action();
};

act(async () => {
  ({pile} = await ask("start"));
  await advance(true, true);
});
