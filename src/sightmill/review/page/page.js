// The tabs, the buttons and their keys.
import {choose, finder} from "./classes.js";
import {view as decided} from "./decided.js";
import {view as grid} from "./grid.js";
import {act, ask, find, page, undo} from "./shared.js";
import {view as single} from "./single.js";

const tabs = {grid: grid.resume, new: () => single.open("new"), suspects: () => single.open("suspects"), decided: decided.open};
for (const [id, open] of Object.entries(tabs)) find(id).onclick = () => act(open);
for (const id of ["accept", "leave", "skip", "enlarge"]) find(id).onclick = () => page.view[id]();
find("other").onclick = () => choose(false);
find("add").onclick = () => choose(true);
find("undo").onclick = undo;
find("close").onclick = () => finder.close();

const keys = {enter: "accept", c: "other", n: "add", x: "leave", s: "skip", z: "enlarge", u: "undo"};
// After a click, Enter must accept, and not press that button again.
document.onclick = event => event.detail && event.target.closest("button, a")?.blur();
finder.onclose = find("large").onclose = ({target}) => target.open || document.activeElement.blur();
document.onkeydown = event => {
  const key = event.key.toLowerCase();
  if (event.ctrlKey || event.metaKey || event.altKey || event.isComposing) return;
  if (["enter", " "].includes(key) && event.target.closest("button, a")) return;
  if (find("large").open) return key === "z" && find("large").close();
  const button = finder.open ? key === "enter" && find("matches").querySelector(".first")
    : /^[1-9]$/.test(key) ? find("choices").querySelectorAll("button")[key - 1] : keys[key] && find(keys[key]);
  const action = button ? () => button.hidden || button.click() : !finder.open && page.view?.key?.(key);
  if (!action) return;
  event.preventDefault();
  // A key that is held down would decide images unseen.
  if (!page.busy && (!event.repeat || key.startsWith("arrow"))) action();
};

act(async () => {
  const {view, several} = await ask("start");
  page.several = several;
  await tabs[view]();
});
