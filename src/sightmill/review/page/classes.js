// The rows that offer a class, and the dialog that finds or adds one.
import {classesIn, find, make, page} from "./shared.js";

const MOST_MATCHES = 50;
export const finder = find("finder");
let adding = false;

// The same for "Granny-Smith" and "granny smith", and with or without accents.
export const plain = name => name.normalize("NFD").replace(/\p{M}/gu, "").toLowerCase().replace(/[\s_-]+/g, " ").trim();

// `key` is its place among the choices, and `without` the digest of the image that is being decided.
export function row(name, {note = "", isFirst = false, key = 9, ticked = null, without = null} = {}) {
  const examples = (page.classes.get(name) ?? []).filter(digest => digest !== without)
    .map(digest => make("img", {src: `pictures/${digest}?small`, alt: "", loading: "lazy", onerror() { this.remove(); }}));
  const text = make("span", {}, make("b", {}, name), make("small", {}, note));
  const properties = {className: isFirst ? "first" : "", ariaPressed: ticked, onclick: () => page.busy || page.view.take(name)};
  return make("li", {}, make("button", properties, ...key < 9 ? [make("kbd", {}, key + 1)] : [], text, ...examples));
}

export function choose(isNew) {
  if (page.busy) return;
  const prompt = (adding = isNew) ? "The new class's name" : "Find a class";
  Object.assign(find("typed"), {value: "", placeholder: prompt, ariaLabel: prompt});
  list();
  finder.showModal();
}

// Enter takes the first row. A class is added only by the row that says so.
function list() {
  const typed = find("typed").value.trim().normalize(), sought = plain(typed);
  const rank = name => (name !== typed) + (plain(name) !== sought) + !plain(name).startsWith(sought);
  const matches = [...page.classes.keys()].filter(name => sought.split(" ").every(word => plain(name).includes(word)));
  const rows = (adding && !typed ? [] : matches.sort((a, b) => rank(a) - rank(b) || plain(a).localeCompare(plain(b)))).slice(0, MOST_MATCHES).map(name => row(name));
  if (typed && !page.classes.has(typed)) rows[adding ? "unshift" : "push"](row(typed, {note: "Add this class"}));
  if (typed && (adding || matches.length)) rows[0].firstChild.className = "first";
  find("warning").textContent = "";
  find("matches").replaceChildren(...rows);
}

// For a name that is much like a class's. `insist` saves it all the same.
export function warn(message, names, insist) {
  const anyway = row(classesIn(names).join(", "), {note: "Add this class all the same"});
  anyway.firstChild.onclick = insist;
  // A ticked class is checked only when the image is saved, by which time the list of matches has gone.
  const others = finder.open ? [...find("matches").children].filter(other => page.classes.has(other.querySelector("b").textContent)) : [];
  if (!finder.open) finder.showModal();
  find("warning").textContent = message;
  find("matches").replaceChildren(...others, anyway);
}

find("typed").oninput = list;
