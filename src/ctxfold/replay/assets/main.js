// The page's state, its overview and its controls.

const data = JSON.parse(byId("data").textContent);
const darkness = matchMedia("(prefers-color-scheme: dark)");
const state = {
  language: navigator.language.startsWith("zh") ? "zh" : "en",
  dark: darkness.matches,
  outcome: data.advice?.outcome ?? data.outcomes.length - 1,
  log: 0,
  request: 0,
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

function needOf([line, source]) {
  return { text: data.lines[line], source, ref: currentLog().refs[source] };
}

function drawAdvice() {
  if (!data.advice) return byId("advice").replaceChildren(element("h2", "", say("noAdvice")));
  const best = data.outcomes[data.advice.outcome];
  const title = element("h2", "", say("advice", best.strategy, whole(best.budget)));
  const figures = say("adviceFigures", percent(best.cost_share), whole(best.misses), whole(data.requests));
  const reason = element("p", "", sentences(data.advice.basis !== "fits" && figures, say(`by_${data.advice.basis}`)));
  byId("advice").replaceChildren(title, reason, element("code", "", data.advice.code));
}

function drawOutcomes() {
  const columns = ["strategy", "cost", "share", "misses", "retention", "budget", "peak", "total", "over", "folds"];
  const dearest = Math.max(...data.outcomes.map((outcome) => outcome.cost));
  const cells = (...texts) => texts.map((text) => element("td", "", text));
  const row = (outcome, index) => {
    const bar = painted(element("i"), outcome.strategy);
    bar.style.width = `${(100 * outcome.cost) / (dearest || 1)}%`;
    const cost = [element("span", "bar", bar), element("span", "amount", money(outcome.cost, dearest < 1 ? 4 : 2))];
    const star = index === data.advice?.outcome && element("span", "star", "★");
    const node = element(
      "tr",
      "",
      element("th", "", button(() => chooseOutcome(index), swatch(outcome.strategy), outcome.strategy), star),
      element("td", "", ...cost),
      ...cells(percent(outcome.cost_share), whole(outcome.misses), percent(outcome.retention)),
      ...cells(...[outcome.budget, outcome.peak_tokens, outcome.total_tokens].map(whole)),
      element("td", outcome.over_budget ? "bad" : "", whole(outcome.over_budget)),
      element("td", "", whole(outcome.folds)),
    );
    node.addEventListener("click", (event) => event.target.closest("button") || chooseOutcome(index));
    return node;
  };
  const head = element("thead", "", element("tr", "", ...columns.map((key) => element("th", "", say(`column_${key}`)))));
  byId("outcomes").replaceChildren(head, element("tbody", "", ...data.outcomes.map(row)));
}

function drawMisses() {
  const { misses } = currentRun();
  const item = ([request, missed]) => {
    const needs = missed.map(needOf);
    const follow = () => {
      chooseRequest(request, needs[0]);
      byId("inspector").focus({ preventScroll: true });
      byId("inspector").scrollIntoView();
    };
    const where = say(needs.length > 1 ? "wasInAndMore" : "wasIn", needs[0].ref, needs.length - 1);
    const parts = [element("b", "", say("requestNumber", request + 1)), element("code", "", needs[0].text)];
    return element("li", "", button(follow, ...parts, element("span", "", where)));
  };
  byId("misses-note").textContent = say(misses.length ? "missesNote" : "noMisses");
  fill(byId("misses"), misses.map(item));
}

function chooseRequest(request, need) {
  state.request = Math.max(0, Math.min(Math.trunc(request) || 0, currentLog().ends.length - 1));
  drawInspector(need);
  moveCursors();
  writeAddress();
}

// The address names what is shown, so that a reload keeps it and a colleague can be sent to it.
let addressTimer;
function writeAddress() {
  const { strategy, budget } = currentOutcome();
  const place = new URLSearchParams({ strategy, budget, log: state.log + 1, request: state.request + 1 });
  clearTimeout(addressTimer); // Safari refuses to change it as often as a slider moves
  addressTimer = setTimeout(() => history.replaceState(null, "", `#${place}`), 150);
}

function readAddress() {
  const place = new URLSearchParams(location.hash.slice(1));
  const agrees = (outcome) => ["strategy", "budget"].every((key) => !place.has(key) || place.get(key) === `${outcome[key]}`);
  if (!agrees(currentOutcome()) && data.outcomes.some(agrees)) state.outcome = data.outcomes.findIndex(agrees);
  openLog(data.logs[place.get("log") - 1] ? place.get("log") - 1 : 0);
  if (place.has("request")) state.request = place.get("request") - 1;
  drawPage();
}

function chooseOutcome(index) {
  state.outcome = index;
  byId("run").value = index;
  for (const [position, row] of [...byId("outcomes").tBodies[0].rows].entries()) {
    row.classList.toggle("chosen", position === index);
    row.querySelector("button").setAttribute("aria-pressed", position === index);
  }
  const logName = (log) => say("logWithMisses", log.name.slice(sharedFolder.length), whole(log.runs[currentOutcome().run].misses.length));
  fill(byId("log"), data.logs.map((log, position) => new Option(logName(log), position))).value = state.log;
  drawTokens();
  drawCost();
  drawMisses();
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
  byId("warnings").firstChild.textContent = say("warningCount", data.warnings.length);
  fill(byId("warnings").lastChild, data.warnings.map((warning) => element("li", "", warning)));
  fill(byId("run"), data.outcomes.map((outcome, index) => new Option(nameOf(outcome), index)));
  drawAdvice();
  drawOutcomes();
  chooseOutcome(state.outcome);
}

function openLog(index) {
  state.log = index;
  state.request = currentRun().folds[0] ?? currentLog().ends.length - 1;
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
listen("log", "change", (index) => {
  openLog(index);
  chooseOutcome(state.outcome);
});
listen("previous", "click", () => chooseRequest(state.request - 1));
listen("next", "click", () => chooseRequest(state.request + 1));
listen("number", "change", (number) => chooseRequest(number - 1));
listen("slider", "input", (number) => chooseRequest(number - 1));
listen("next-fold", "click", () => {
  const { folds } = currentRun();
  chooseRequest(folds.find((request) => request > state.request) ?? folds[0]);
});
listen("next-miss", "click", () => {
  const { misses } = currentRun();
  const [request, missed] = misses.find(([request]) => request > state.request) ?? misses[0];
  chooseRequest(request, needOf(missed[0]));
});
addEventListener("hashchange", readAddress);

byId("log-choice").hidden = data.logs.length < 2;
readAddress();
