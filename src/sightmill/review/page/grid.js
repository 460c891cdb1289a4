// A screenful at a time. All of it is in view, and it can be saved only once every picture has loaded.
import {finder, plain, row, warn} from "./classes.js";
import {act, ask, classesIn, done, find, listClasses, make, page, present, presentEnd, record, save, say, turnTo, written} from "./shared.js";

// In pixels. A tile has a picture, and a line under it.
const LEAST_WIDTH = 104, LEAST_HEIGHT = 115, CAPTION = 44, LEAST_SEEN = 40, MOST_TILES = 24, POLL = 700;
// Each tile has its `item`, `picture`, `label` and runner-up `other`, and whether it `isTakenOut` or `isLeftOut`.
let screen = null, cursor = -1, turn = 0, columns = 1, polling = 0;
// How many steps had been taken when it was shown.
let steps = 0;
const isGroup = () => screen.kind === "group";
const isDecided = tile => tile.isLeftOut || (tile.label !== null && !tile.isTakenOut);

async function open() {
  turnTo(view, "grid");
  clearTimeout(polling);
  screen = null;
  // Measured with room for the words under it.
  present(make("p", {}, "Looking at the images…"), {reason: "\u00a0", detail: "\u00a0 ".repeat(120)});
  const {width, height} = find("frame").getBoundingClientRect();
  // For a finger, the button under a picture is taller.
  const rows = Math.floor(height / (LEAST_HEIGHT + 15 * matchMedia("(pointer: coarse)").matches));
  const count = Math.min(MOST_TILES, Math.max(1, Math.floor(width / LEAST_WIDTH)) * Math.max(1, rows));
  presentEnd(["Looking at the images…"]);
  const [next] = await Promise.all([ask("screen", {turn, count, passed: [...page.skipped]}), listClasses()]);
  if (next.is_coming) {
    polling = setTimeout(function again() {
      if (page.view === view) page.busy ? polling = setTimeout(again, POLL) : act(open);
    }, POLL);
    return present(make("p", {}, next.lines.join(" ")));
  }
  if (!next.kind) return presentEnd(next.lines);
  const loading = next.tiles.map(async tile => {
    const picture = make("img", {src: `pictures/${tile.item.digest}?small`, alt: tile.item.name, title: tile.item.name});
    return picture.decode().then(() => [{...tile, picture}], () => []);
  });
  const tiles = (await Promise.all(loading)).flat();
  tiles.length ? show({...next, tiles}) : presentEnd(["The pictures could not be loaded."]);
}

function show(next) {
  turnTo(view, "grid");
  clearTimeout(polling);
  [screen, steps] = [next, done.length];
  for (const name of screen.tiles.flatMap(tile => classesIn(tile.label))) page.classes.set(name, page.classes.get(name) ?? []);
  cursor = screen.kind === "random" ? 0 : -1;
  const labels = [...new Set(screen.tiles.map(tile => written(tile.label)))];
  const reason = {
    group: "These look alike. Select any that do not belong, and choose the class of the rest.",
    alike: `These look like ${labels.length > 3 ? "the labels under them" : labels.join(", or ")}. Correct any that are wrong.`,
    unsure: "The model is unsure of these. Check each label.",
    random: "These were drawn at random to measure the model. Choose the class of each in turn.",
  }[screen.kind];
  present(make("div", {id: "tiles"}), {verb: "Save", reason, detail: screen.lines.join(" ")});
  draw();
}

function draw() {
  const {tiles} = screen, {width, height} = find("frame").getBoundingClientRect();
  const side = count => Math.min(width / count, 1.3 * (height / Math.ceil(tiles.length / count) - CAPTION));
  columns = tiles.map((_, place) => place + 1).reduce((best, count) => side(count) > side(best) ? count : best);
  find("tiles").style.gridTemplateColumns = `repeat(${columns}, minmax(0, 1fr))`;
  find("tiles").replaceChildren(...tiles.map(drawTile));
  const count = tiles.filter(isDecided).length, [target] = targets();
  find("verb").textContent = `Save ${count} of ${tiles.length}`;
  find("accept").disabled = !count || side(columns) < LEAST_SEEN;
  if (side(columns) < LEAST_SEEN) say("The pictures are too small to check. Enlarge the window, or reload the page for fewer.");
  const names = [...page.classes.keys()];
  const ticked = name => page.several ? classesIn(target?.label ?? null).includes(name) : null;
  const none = make("li", {}, make("button", {onclick: () => change([])}, "None of the classes", make("kbd", {}, "0")));
  const hint = make("li", {}, make("small", {}, "There is no class yet. Choose New class."));
  const scrolled = find("choices").scrollTop;
  find("choices").replaceChildren(...names.map((name, key) => row(name, {key, ticked: ticked(name)})), ...page.several ? [none] : [], ...names.length ? [] : [hint]);
  find("choices").scrollTop = scrolled;
}

function drawTile(tile, place) {
  const text = tile.isLeftOut ? "Left out" : tile.isTakenOut ? "Taken out" : tile.label === null ? "?" : written(tile.label);
  const select = () => { if (!page.busy) isGroup() || cursor === place ? takeOut(place) : moveTo(place); };
  const face = make("button", {className: "face", tabIndex: -1, onclick: select}, tile.picture, make("b", {title: text}, text));
  const flips = tile.other !== null && !tile.isLeftOut && !tile.isTakenOut;
  const other = flips && make("button", {className: "flip", tabIndex: -1, title: written(tile.other), onclick: () => page.busy || flip(place)}, `or ${written(tile.other)}`);
  const className = `tile${tile.isLeftOut || tile.isTakenOut ? " out" : ""}${tile.isChanged ? " changed" : ""}`;
  return make("div", {className, ariaCurrent: place === cursor}, face, other || "");
}

// A class goes to the whole of a group, and otherwise to the selected tile.
const targets = () => isGroup() ? screen.tiles.filter(tile => !tile.isTakenOut) : screen.tiles.slice(cursor, cursor + 1);
const needsTile = () => cursor < 0 && (say("Select an image first, with a click or the arrow keys."), true);

function change(label) {
  finder.close();
  if (page.busy || (!isGroup() && needsTile())) return;
  for (const tile of isGroup() ? screen.tiles : targets()) {
    Object.assign(tile, {label, other: null}, isGroup() ? {} : {isChanged: true, isTakenOut: false, isLeftOut: false});
  }
  screen.kind === "random" && !page.several ? moveTo(cursor + 1) : draw();
}

function moveTo(place) {
  if (cursor < 0) say("");
  cursor = Math.max(0, Math.min(screen.tiles.length - 1, place));
  draw();
}

function takeOut(place) {
  const tile = screen.tiles[place];
  Object.assign(tile, {isTakenOut: !tile.isTakenOut && !tile.isLeftOut, isLeftOut: false});
  moveTo(place);
}

function flip(place) {
  const tile = screen.tiles[place];
  if (tile.other !== null) Object.assign(tile, {label: tile.other, other: tile.label, isChanged: !tile.isChanged});
  moveTo(place);
}

// What is taken out of a group waits for another. On other screens, it is skipped.
const finish = (tiles, insist = false) => act(async () => {
  const before = screen, choices = tiles.map(tile => ({item: tile.item, label: tile.isLeftOut ? null : tile.label}));
  let saved = [];
  try {
    if (choices.length) saved = await save(choices, insist);
  } catch (error) {
    const added = [...new Set(choices.flatMap(({label}) => classesIn(label)))].filter(name => !page.classes.get(name)?.length);
    if (error.kind === "similar") return warn(error.message, added, () => finish(tiles, true));
    throw error;
  }
  finder.close();
  const skipped = isGroup() && tiles.length ? [] : before.tiles.filter(tile => !tiles.includes(tile)).map(tile => tile.item.digest);
  record({saved, skipped, restore(items) {
    items.forEach((item, place) => { tiles[place].item = item; });
    show(before);
  }});
  say(saved.length ? `Saved ${saved.length} of ${before.tiles.length}.` : "Skipped");
  turn += 1;
  await open();
});

const keys = {
  arrowleft: () => moveTo(cursor - 1),
  arrowright: () => moveTo(cursor + 1),
  arrowup: () => moveTo(cursor - columns),
  arrowdown: () => moveTo(cursor < 0 ? 0 : cursor + columns),
  " ": () => needsTile() || takeOut(cursor),
  f: () => needsTile() || flip(cursor),
  0: () => page.several && change([]),
};

export const view = {
  open,
  // Back from another tab, with any corrections, unless something was decided there.
  resume: () => screen && steps === done.length ? show(screen) : open(),
  key: key => screen && keys[key],
  take(typed) {
    const name = page.classes.has(typed) ? typed : [...page.classes.keys()].find(known => plain(known) === plain(typed)) ?? typed;
    if (!page.classes.has(name)) page.classes.set(name, []);
    const toggled = names => names.includes(name) && !finder.open ? names.filter(other => other !== name) : [...new Set([...names, name])];
    const names = toggled(classesIn(targets()[0]?.label ?? null)).sort();
    change(page.several ? names : name);
  },
  accept: () => finish(screen.tiles.filter(isDecided)),
  leave() {
    if (page.busy || needsTile()) return;
    screen.tiles[cursor].isLeftOut = !screen.tiles[cursor].isLeftOut;
    moveTo(cursor + (screen.kind === "random"));
  },
  skip: () => finish([]),
  enlarge() {
    if (needsTile()) return;
    find("large").querySelector("img")?.remove();
    find("large").append(make("img", {src: `pictures/${screen.tiles[cursor].item.digest}`, alt: "The selected image"}));
    find("large").showModal();
  },
};
addEventListener("resize", () => page.view === view && screen && draw());
