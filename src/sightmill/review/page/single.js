// One image at a time.
import {finder, row, warn} from "./classes.js";
import {act, ask, classesIn, done, find, listClasses, make, page, present, presentEnd, record, save, say, turnTo, written} from "./shared.js";

const MOST_RECENT = 2;
// The image on show, the promise of the one after it, and the classes that are offered for it.
let pile = "new", shown = null, ahead = null, offered = [];
// Where an image may have several labels: the classes that are ticked.
let ticked = new Set();
// Whether Enter takes the first that is offered. It does not if they are merely all the classes.
let isSuggested = false;
// The model is asked one question at a time. While it loads, more would use up the browser's connections.
let asked = Promise.resolve();

async function load(item, tab, onward = advance) {
  const picture = make("img", {src: `pictures/${item.digest}`, alt: "The image to decide"});
  const suggestions = item.top ? {top: item.top, remark: "", given: item.given}
    : asked = asked.then(() => ask(`suggestions/${item.digest}`)).catch(error => ({top: [], remark: error.message, given: []}));
  await picture.decode().catch(() => { throw new Error(`${item.name} could not be shown. It may have gone or changed.`); });
  return {item, picture, suggestions, tab, onward};
}

async function fetchNext(from, ...inHand) {
  const item = await ask("next", {pile: from, passed: [...page.skipped, ...inHand]});
  return item && load(item, from);
}

async function advance() {
  // What was just decided is not left to be decided twice.
  const ready = ahead;
  shown = ahead = null;
  presentEnd(["Looking for images…"]);
  const listed = listClasses(), image = await ready ?? await fetchNext(pile);
  await listed;
  image ? show(image) : presentEnd(await ask("ending", {pile, passed: [...page.skipped]}));
}

function show(image) {
  const {item, tab} = shown = image;
  turnTo(view, tab);
  pile = tab === "decided" ? pile : tab;
  ahead = tab === "decided" ? null : fetchNext(pile, item.digest).catch(() => null);
  const verb = page.several ? "Save ticked" : item.label ? "Keep label" : "Accept";
  const detail = item.name.startsWith("/") ? item.name.split("/").slice(-2).join("/") : item.name;
  present(image.picture, {verb, reason: item.reason, detail, title: item.name});
  [offered, ticked] = [[], new Set(classesIn(item.label))];
  find("choices").append(make("li", {}, make("small", {}, "Asking the model…")));
  Promise.resolve(image.suggestions).then(({top, remark, given}) => {
    if (shown !== image || page.view !== view) return;
    find("remark").textContent = remark;
    // Accepting keeps the label that an image has. The model may know a class that has since gone.
    const own = classesIn(item.label).map(name => [name, null]), {classes} = page;
    // The model cannot suggest a class that has just been added, so those that were chosen last follow its own.
    const known = new Map([...own, ...top]), chosen = done.flatMap(step => step.label ?? []).reverse();
    const recent = [...new Set(chosen)].filter(name => known.size && !known.has(name)).slice(0, MOST_RECENT);
    const choices = [...known, ...recent.map(name => [name, null])].filter(([name]) => classes.has(name));
    isSuggested = choices.length > 0;
    if (!page.several) return offer(top.length && isSuggested ? choices.slice(0, 9) : withOthers(choices, classes.keys()));
    if (item.label === null) given.filter(name => classes.has(name)).forEach(name => ticked.add(name));
    // If there are keys enough, each class keeps its own. Nothing is saved that is not on show.
    if (classes.size <= 9) return offer([...classes.keys()].map(name => [name, known.get(name) ?? null]));
    offer(withOthers(withOthers(choices, ticked), classes.keys()).filter(([name], place) => place < 9 || ticked.has(name)));
  });
}

const withOthers = (choices, names) => [...new Map([...choices, ...[...names].map(name => [name, null]), ...choices])];

// Each choice is a class and its probability. There are none until the model has answered.
function offer(choices) {
  offered = choices;
  find("accept").disabled = !(page.several ? offered.length : isSuggested);
  find("choices").replaceChildren(...offered.map(([name, share], key) => {
    const notes = [classesIn(shown.item.label).includes(name) && "its label", share !== null && `${Math.round(100 * share)}%`];
    const marks = page.several ? {ticked: ticked.has(name)} : {isFirst: isSuggested && !key};
    return row(name, {note: notes.filter(Boolean).join(", "), key, without: shown.item.digest, ...marks});
  }));
}

const decide = (label, insist = false) => act(async () => {
  const image = shown;
  let saved;
  try {
    saved = await save([{item: image.item, label}], insist);
  } catch (error) {
    if (error.kind === "similar") return warn(error.message, classesIn(label).filter(name => !page.classes.has(name)), () => decide(label, true));
    finder.close();
    throw error;
  }
  finder.close();
  record({saved, label, restore: ([item]) => show({...image, item})});
  say(label === null ? "The last image was left out." : `The last image was saved as ${written(label)}.`);
  await image.onward();
});

export const view = {
  open(tab = pile) {
    turnTo(view, pile = tab);
    ahead = null;
    return advance();
  },
  // An earlier decision, after which `onward` shows what came before.
  change: async (item, onward) => show(await load(item, "decided", onward)),
  // With one label an image, choosing a class decides it. With several, it ticks the class or clears it.
  take(name) {
    if (!page.several) return decide(name);
    if (finder.open || !ticked.delete(name)) ticked.add(name);
    finder.close();
    offer(withOthers(offered, ticked));
  },
  accept: () => decide(page.several ? [...ticked] : offered[0][0]),
  leave: () => decide(null),
  skip: () => act(async () => {
    const image = shown;
    if (image.tab !== "decided") record({skipped: [image.item.digest], restore: () => show(image)});
    say("Skipped");
    await image.onward();
  }),
};
