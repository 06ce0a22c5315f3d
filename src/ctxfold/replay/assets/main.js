// The page's state, its address and its controls.

const darkness = matchMedia("(prefers-color-scheme: dark)");
const state = {
  language: navigator.language.startsWith("zh") ? "zh" : "en",
  dark: darkness.matches,
  outcome: advised ?? data.results.length - 1,
  log: 0,
  request: 0,
  miss: 0, // which of the request's misses is marked
  find: "",
  from: "", // the ref of the message that `find` is a line of
};

const currentLog = () => data.logs[state.log];
const currentOutcome = () => data.results[state.outcome];
const runOf = (outcome) => data.results[outcome].logs[state.log];
const currentRun = () => runOf(state.outcome);
const currentMisses = () => currentRun().misses.get(state.request) ?? [];
const nameOf = (outcome) => `${outcome.strategy} · ${whole(outcome.budget)}`;
// Left out of the list of logs, where it would push their names off a small screen.
const sharedFolder = data.logs.reduce((folder, { name }) => {
  while (!name.startsWith(folder)) folder = folder.replace(/[^/\\]*[/\\]$/, "");
  return folder;
}, data.logs[0].name.replace(/[^/\\]*$/, ""));
const shortName = (log) => log.name.slice(sharedFolder.length);

const within = (index, length) => Math.max(0, Math.min(Math.trunc(index) || 0, length - 1));

function chooseRequest(request, miss = 0) {
  state.request = within(request, currentLog().requests);
  state.miss = within(miss, currentMisses().length);
  drawInspector();
  moveCursors();
  writeAddress();
}

// At the last fold or miss in a direction, it stays and says so.
function stepTo(request, label) {
  if (request === undefined) byId("no-further").textContent = say(label);
  else chooseRequest(request);
}

function goTo(id) {
  byId(id).focus({ preventScroll: true });
  byId(id).closest(".card").scrollIntoView();
}

function find(text, from = "") {
  Object.assign(state, { find: text, from });
  byId("find").value = text;
  drawSearch();
  chooseRequest(state.request, state.miss);
}

function placeShown() {
  const { strategy, budget } = currentOutcome();
  const { find, from } = state;
  return { strategy, budget, log: state.log + 1, request: state.request + 1, miss: state.miss + 1, find, from };
}

// The address names what is shown, so that a reload keeps it and a colleague can be sent to it.
let addressTimer;
function writeAddress() {
  const place = new URLSearchParams(Object.entries(placeShown()).filter(([key, value]) => (key === "miss" ? value > 1 : value)));
  byId("misfit").textContent = "";
  clearTimeout(addressTimer); // Safari refuses to change it as often as a slider moves
  addressTimer = setTimeout(() => history.replaceState(null, "", `#${place}`), 150);
}

function readAddress() {
  const place = new URLSearchParams(location.hash.slice(1));
  let fitting = [currentOutcome(), ...data.results];
  for (const key of ["strategy", "budget"]) {
    const agreeing = fitting.filter((outcome) => place.get(key) === `${outcome[key]}`);
    if (agreeing.length) fitting = agreeing;
  }
  state.outcome = data.results.indexOf(fitting[0]);
  openLog(data.logs[place.get("log") - 1] ? place.get("log") - 1 : logWithMostToSee());
  byId("find").value = state.find = place.get("find") ?? "";
  if (currentLog().refs.includes(place.get("from"))) state.from = place.get("from");
  if (place.has("request")) state.request = place.get("request") - 1;
  state.miss = place.get("miss") - 1;
  drawPage();
  clearTimeout(addressTimer); // until the reader chooses something, the address stays as it was given
  const misfits = [...place].filter(([key, value]) => value !== `${placeShown()[key]}`).map((pair) => pair.join("="));
  if (misfits.length) byId("misfit").textContent = say("misfit", misfits.join(say("comma")), nameOf(currentOutcome()), state.request + 1);
  if (place.has("request")) goTo(state.find && !currentMisses().length ? "find" : "inspector");
}

function logWithMostToSee() {
  const counts = currentOutcome().logs.map((run) => [run.misses.size, run.missed_user_messages.length, run.folds.length]);
  const isBefore = (one, other) => one.map((count, index) => count - other[index]).find(Boolean) > 0;
  return counts.reduce((best, count, index) => (isBefore(count, counts[best]) ? index : best), 0);
}

function chooseOutcome(index) {
  state.outcome = index;
  byId("run").value = index;
  for (const [position, row] of [...byId("outcomes").tBodies[0].rows].entries()) {
    row.classList.toggle("chosen", position === index);
    row.querySelector("button").setAttribute("aria-pressed", position === index);
  }
  oneTabStop(byId("outcomes"), byId("outcomes").querySelector(".chosen button"));
  const logName = (log, position) => say("logWithMisses", shortName(log), whole(currentOutcome().logs[position].misses.size));
  fill(byId("log"), data.logs.map((log, position) => new Option(logName(log, position), position))).value = state.log;
  drawTokens();
  drawCost();
  drawBill();
  drawMisses();
  drawQuiz();
  drawSearch();
  chooseRequest(state.request, state.miss);
}

function drawPage() {
  document.documentElement.lang = state.language === "zh" ? "zh-Hans" : "en";
  document.documentElement.dataset.theme = state.dark ? "dark" : "light";
  for (const node of document.querySelectorAll("[data-label]")) node.textContent = say(node.dataset.label);
  for (const node of document.querySelectorAll("[data-name]")) node.ariaLabel = say(node.dataset.name);
  const subject = data.logs.length > 1 ? say("logCount", data.logs.length) : data.logs[0].name;
  const models = new Set(data.logs.map((log) => log.model).filter(Boolean));
  byId("subject").textContent = [subject, say("requestCount", whole(requestCount)), ...models].join(" · ");
  byId("language").textContent = say("otherLanguage");
  byId("theme").textContent = say(state.dark ? "light" : "dark");
  const rates = data.logs.map((log) => say("prices", ...["input", "cache_read", "cache_write"].map((key) => price(log.prices.tiers[0][key]))));
  const prices = priced ? new Set(rates).size === 1 && rates[0] : say("unpriced");
  byId("caveat").textContent = sentences(say("caveat"), prices, data.logs.some((log) => log.agent) && say("lacksFrame"));
  byId("warnings").hidden = !data.warnings.length;
  byId("warnings").firstChild.textContent = say("warningCount", data.warnings.reduce((sum, [, more]) => sum + 1 + more, 0));
  fill(byId("warnings").lastChild, data.warnings.map(([first, more]) => element("li", "", explain(first), more > 0 && say("moreLikeIt", more))));
  byId("find").placeholder = say("searchHint");
  drawFatesLegend();
  fill(byId("run"), data.results.map((outcome, index) => new Option(nameOf(outcome), index)));
  drawAdvice();
  drawOutcomes();
  chooseOutcome(state.outcome);
}

function openLog(index) {
  Object.assign(state, { log: index, miss: 0, from: "" });
  const [firstMiss] = currentRun().misses.keys();
  state.request = firstMiss ?? currentRun().folds[0] ?? currentLog().requests - 1;
}

function chooseLog(index) {
  openLog(index);
  chooseOutcome(state.outcome);
}

function listen(id, event, action) {
  byId(id).addEventListener(event, ({ target }) => action(Number(target.value)));
}

function change(changes) {
  Object.assign(state, changes);
  drawPage();
}

listen("language", "click", () => change({ language: state.language === "zh" ? "en" : "zh" }));
listen("theme", "click", () => change({ dark: !state.dark }));
darkness.addEventListener("change", () => change({ dark: darkness.matches }));
listen("run", "change", chooseOutcome);
listen("log", "change", chooseLog);
listen("previous", "click", () => chooseRequest(state.request - 1));
listen("next", "click", () => chooseRequest(state.request + 1));
listen("number", "change", (number) => chooseRequest(number - 1));
listen("slider", "input", (number) => chooseRequest(number - 1));
listen("skip", "click", () => goTo("inspector"));
listen("previous-fold", "click", () => stepTo(currentRun().folds.findLast((request) => request < state.request), "noEarlierFold"));
listen("next-fold", "click", () => stepTo(currentRun().folds.find((request) => request > state.request), "noLaterFold"));
listen("next-miss", "click", () => stepTo([...currentRun().misses.keys()].find((request) => request > state.request), "noLaterMiss"));
let typingTimer;
listen("find", "input", () => {
  clearTimeout(typingTimer);
  typingTimer = setTimeout(() => find(byId("find").value), 120);
});
addEventListener("keydown", (event) => {
  if (event.key !== "/" || event.target === byId("find")) return;
  event.preventDefault();
  goTo("find");
});
addEventListener("hashchange", readAddress);

byId("log-choice").hidden = data.logs.length < 2;
readAddress();
