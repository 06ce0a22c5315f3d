// The page's state, its address and its controls.

const data = JSON.parse(byId("data").textContent);
const darkness = matchMedia("(prefers-color-scheme: dark)");
const state = {
  language: navigator.language.startsWith("zh") ? "zh" : "en",
  dark: darkness.matches,
  outcome: data.advice?.outcome ?? data.outcomes.length - 1,
  log: 0,
  request: 0,
  find: "",
};

const currentLog = () => data.logs[state.log];
const currentOutcome = () => data.outcomes[state.outcome];
const runOf = (outcome) => currentLog().runs[data.outcomes[outcome].run];
const currentRun = () => runOf(state.outcome);
const nameOf = (outcome) => `${outcome.strategy} · ${whole(outcome.budget)}`;
// Left out of the list of logs, where it would push their names off a small screen.
const sharedFolder = data.logs.reduce((folder, { name }) => {
  while (!name.startsWith(folder)) folder = folder.replace(/[^/\\]*[/\\]$/, "");
  return folder;
}, data.logs[0].name.replace(/[^/\\]*$/, ""));
const shortName = (log) => log.name.slice(sharedFolder.length);

function needOf([line, source]) {
  return { text: data.lines[line], source, ref: currentLog().refs[source] };
}

function chooseRequest(request, need) {
  state.request = Math.max(0, Math.min(Math.trunc(request) || 0, currentLog().ends.length - 1));
  drawInspector(need);
  moveCursors();
  writeAddress();
}

function goTo(id) {
  byId(id).focus({ preventScroll: true });
  byId(id).closest(".card").scrollIntoView();
}

function find(text) {
  byId("find").value = state.find = text;
  drawSearch();
  chooseRequest(state.request);
}

// The address names what is shown, so that a reload keeps it and a colleague can be sent to it.
let addressTimer;
function writeAddress() {
  const { strategy, budget } = currentOutcome();
  const place = new URLSearchParams({ strategy, budget, log: state.log + 1, request: state.request + 1 });
  if (state.find) place.set("find", state.find);
  clearTimeout(addressTimer); // Safari refuses to change it as often as a slider moves
  addressTimer = setTimeout(() => history.replaceState(null, "", `#${place}`), 150);
}

function readAddress() {
  const place = new URLSearchParams(location.hash.slice(1));
  const agrees = (outcome) => ["strategy", "budget"].every((key) => !place.has(key) || place.get(key) === `${outcome[key]}`);
  if (!agrees(currentOutcome()) && data.outcomes.some(agrees)) state.outcome = data.outcomes.findIndex(agrees);
  byId("find").value = state.find = place.get("find") ?? "";
  openLog(data.logs[place.get("log") - 1] ? place.get("log") - 1 : logWithMostToSee());
  if (place.has("request")) state.request = place.get("request") - 1;
  drawPage();
  clearTimeout(addressTimer); // until the reader chooses something, the address stays as it was given
  if (place.has("request")) goTo(state.find ? "find" : "inspector");
}

function logWithMostToSee() {
  const runs = data.logs.map((log) => log.runs[currentOutcome().run]);
  const isBefore = (one, other) => ["misses", "userMisses", "folds"].map((key) => one[key].length - other[key].length).find(Boolean) > 0;
  return runs.reduce((best, run, index) => (isBefore(run, runs[best]) ? index : best), 0);
}

function chooseOutcome(index) {
  state.outcome = index;
  byId("run").value = index;
  for (const [position, row] of [...byId("outcomes").tBodies[0].rows].entries()) {
    row.classList.toggle("chosen", position === index);
    row.querySelector("button").setAttribute("aria-pressed", position === index);
  }
  oneTabStop(byId("outcomes"), byId("outcomes").querySelector(".chosen button"));
  const logName = (log) => say("logWithMisses", shortName(log), whole(log.runs[currentOutcome().run].misses.length));
  fill(byId("log"), data.logs.map((log, position) => new Option(logName(log), position))).value = state.log;
  drawTokens();
  drawCost();
  drawMisses();
  drawSearch();
  chooseRequest(state.request);
}

function drawPage() {
  document.documentElement.lang = state.language === "zh" ? "zh-Hans" : "en";
  document.documentElement.dataset.theme = state.dark ? "dark" : "light";
  for (const node of document.querySelectorAll("[data-label]")) node.textContent = say(node.dataset.label);
  for (const node of document.querySelectorAll("[data-name]")) node.ariaLabel = say(node.dataset.name);
  const subject = data.logs.length > 1 ? say("logCount", data.logs.length) : data.logs[0].name;
  byId("subject").textContent = [subject, say("requestCount", whole(data.requests)), ...data.models].join(" · ");
  byId("language").textContent = say("otherLanguage");
  byId("theme").textContent = say(state.dark ? "light" : "dark");
  const rates = data.prices && ["input", "cache_read", "cache_write"].map((key) => price(data.prices[key]));
  const prices = data.priced ? rates && say("prices", ...rates) : say("unpriced");
  byId("caveat").textContent = sentences(say("caveat"), prices, data.lacksFrame && say("lacksFrame"));
  byId("warnings").hidden = !data.warnings.length;
  byId("warnings").firstChild.textContent = say("warningCount", data.warnings.reduce((sum, [, more]) => sum + 1 + more, 0));
  fill(byId("warnings").lastChild, data.warnings.map(([first, more]) => element("li", "", explain(first), more > 0 && say("moreLikeIt", more))));
  byId("find").placeholder = say("searchHint");
  drawFatesLegend();
  fill(byId("run"), data.outcomes.map((outcome, index) => new Option(nameOf(outcome), index)));
  drawAdvice();
  drawOutcomes();
  chooseOutcome(state.outcome);
}

function openLog(index) {
  state.log = index;
  state.request = currentRun().misses[0]?.[0] ?? currentRun().folds[0] ?? currentLog().ends.length - 1;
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
listen("previous-fold", "click", () => {
  const { folds } = currentRun();
  chooseRequest(folds.findLast((request) => request < state.request) ?? folds.at(-1));
});
listen("next-fold", "click", () => {
  const { folds } = currentRun();
  chooseRequest(folds.find((request) => request > state.request) ?? folds[0]);
});
listen("next-miss", "click", () => {
  const { misses } = currentRun();
  const [request, missed] = misses.find(([request]) => request > state.request) ?? misses[0];
  chooseRequest(request, needOf(missed[0]));
});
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
