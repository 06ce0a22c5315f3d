// The advice, the table of outcomes and the lists of misses.

function settingsToCopy(code) {
  const shown = element("code", "", code);
  const copy = button(async () => {
    try {
      await navigator.clipboard.writeText(code);
      copy.textContent = say("copied");
    } catch {
      getSelection().selectAllChildren(shown); // a page that is served over plain HTTP has no clipboard
      copy.textContent = say("copyByHand");
    }
  }, say("copy"));
  copy.ariaLive = "polite";
  return element("div", "settings controls", shown, copy);
}

function figuresOf(outcome) {
  const misses = say("adviceFigures", percent(outcome.cost_share), whole(outcome.misses), whole(data.requests));
  return sentences(misses, outcome.user_misses > 0 && say("adviceUser", whole(outcome.user_misses)));
}

function drawAdvice() {
  const { advice, larger } = data;
  const best = data.outcomes[advice?.outcome];
  const parts = [element("h2", "", best ? say("advice", best.strategy, whole(best.budget)) : say("noAdvice"))];
  if (best) {
    const reason = sentences(advice.basis !== "fits" && figuresOf(best), say(`by_${advice.basis}`));
    parts.push(element("p", "", reason), settingsToCopy(advice.code));
  }
  if (larger) {
    const cure = element("b", "", say(best ? "cure" : "cureToFit", whole(larger.budget), larger.strategy));
    parts.push(element("div", "cure", element("p", "", cure, " ", figuresOf(larger)), settingsToCopy(larger.code)));
  } else if (!best || advice.missesMuch) {
    parts.push(element("div", "cure", element("p", "", say("tryLarger"))));
  }
  fill(byId("advice"), parts);
}

function drawOutcomes() {
  const columns = ["strategy", "cost", "share", "misses", "user", "retention", "budget", "peak", "total", "over", "folds"];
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
      ...cells(percent(outcome.cost_share), whole(outcome.misses), whole(outcome.user_misses), percent(outcome.retention)),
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
  const { misses, userMisses } = currentRun();
  const item = (action, title, text, where) =>
    element("li", "", button(action, element("b", "", title), element("code", "", text), element("span", "", where)));
  const ofReply = ([request, missed]) => {
    const needs = missed.map(needOf);
    const follow = () => {
      chooseRequest(request, needs[0]);
      goTo("inspector");
    };
    const where = say(needs.length > 1 ? "wasInAndMore" : "wasIn", needs[0].ref, needs.length - 1);
    return item(follow, say("requestNumber", request + 1), needs[0].text, where);
  };
  const ofUser = ({ text, ref }) => {
    const follow = () => {
      find(text);
      goTo("find");
    };
    return item(follow, `${ref} · ${say("role_user")}`, text, say("followIt"));
  };
  byId("misses-note").textContent = say(misses.length ? "missesNote" : "noMisses");
  byId("user-misses-note").textContent = say(userMisses.length ? "userMissesNote" : "noUserMisses");
  oneTabStop(fill(byId("misses"), misses.map(ofReply)));
  oneTabStop(fill(byId("user-misses"), userMisses.map(needOf).map(ofUser)));
}
