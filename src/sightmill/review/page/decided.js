// What has been decided, by class and newest first. Selecting an image opens it, to decide it again.
import {act, ask, find, listClasses, make, page, present, turnTo, written} from "./shared.js";
import {view as single} from "./single.js";

// null is every class, and "" is the images that have none.
let chosen = null;

async function open() {
  turnTo(view, "decided");
  const [[total, items]] = await Promise.all([ask("decided", {name: chosen, start: 0}), listClasses()]);
  const list = make("div", {id: "earlier"}, ...items.map(tile));
  const more = make("button", {hidden: total <= items.length, onclick: () => act(async () => {
    const [all, next] = await ask("decided", {name: chosen, start: list.children.length - 1});
    more.before(...next.map(tile));
    more.hidden = all < list.children.length;
  })}, "Show more");
  list.append(more);
  const reason = total ? `${total.toLocaleString("en")} decided, the newest first. Select one to change it.` : "Nothing is decided here yet.";
  present(list, {reason});
  const filters = [[null, "All"], ...[...page.classes.keys()].map(name => [name, name]), ["", page.several ? "Left out, or no class" : "Left out"]];
  find("choices").replaceChildren(...filters.map(([name, text]) => {
    const onclick = () => act(() => { chosen = name; return open(); });
    return make("li", {}, make("button", {className: name === chosen ? "first" : "", onclick}, make("span", {}, text)));
  }));
}

function tile(item) {
  const picture = make("img", {src: `pictures/${item.digest}?small`, alt: item.name, title: item.name, loading: "lazy"});
  const onclick = () => act(() => single.change(item, open));
  const by = make("small", {title: item.by}, item.by && `by ${item.by}`);
  return make("div", {className: "tile"}, make("button", {className: "face", onclick}, picture, make("b", {}, item.label === null ? "Left out" : written(item.label))), by);
}

export const view = {open};
