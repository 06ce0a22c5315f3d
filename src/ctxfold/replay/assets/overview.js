// The advice, the table of outcomes, the lists of misses and the quiz.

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
  const misses = say("adviceFigures", percent(outcome.cost_share), whole(outcome.misses), whole(requestCount));
  return sentences(misses, outcome.user_misses > 0 && say("adviceUser", whole(outcome.user_misses)));
}

// What the provider reported stands apart from what is estimated.
function drawBill() {
  const outcome = currentOutcome();
  const { with_ctxfold: ours, without_ctxfold: theirs, notes } = outcome.bill;
  const change = theirs ? Math.round(100 * (ours / theirs - 1)) : 0;
  const verdict = element("b", change > 0 ? "bad" : "", say(change > 0 ? "costsMore" : "saves", Math.abs(change)));
  const estimate = element("p", "", say("bill", outcome.strategy, money(ours), notes ? say("forNotes", money(notes, ours < 1 ? 4 : 2)) : "", money(theirs)), verdict);
  const paid = data.reported && element("p", "", say("reported", whole(data.reported.input_tokens), whole(data.reported.output_tokens), money(data.reported.cost)));
  fill(byId("bill"), [outcome.strategy !== "full" && estimate, paid].filter(Boolean));
}

function drawAdvice() {
  const { recommendation: advice, larger_budget: larger } = data;
  const best = data.results[advised];
  const asRun = advice?.basis === "run";
  const parts = [element("h2", "", best ? say(asRun ? "asRun" : "advice", best.strategy, whole(best.budget)) : say("noAdvice"))];
  if (best) {
    const reason = sentences(advice.basis !== "fits" && figuresOf(best), say(`by_${advice.basis}`));
    parts.push(element("p", "", reason), settingsToCopy(advice.code));
  }
  if (larger) {
    const cure = element("b", "", say(best ? "cure" : "cureToFit", whole(larger.budget), larger.strategy));
    parts.push(element("div", "cure", element("p", "", cure, " ", figuresOf(larger)), settingsToCopy(larger.code)));
  } else if (!best || (best.misses_much && !asRun)) {
    parts.push(element("div", "cure", element("p", "", say("tryLarger"))));
  }
  fill(byId("advice"), parts);
}

const cells = (...texts) => texts.map((text) => element("td", "", text));
const headOf = (columns) => element("thead", "", element("tr", "", ...columns.map((key) => element("th", "", say(`column_${key}`)))));

function barOf(share, paint) {
  const bar = painted(element("i"), paint);
  bar.style.width = `${100 * share}%`;
  return element("span", "bar", bar);
}

function drawOutcomes() {
  const columns = ["strategy", "budget", "cost", "share", "misses", "user", "retention", "peak", "total", "over", "folds"];
  const dearest = Math.max(...data.results.map((outcome) => outcome.cost));
  const row = (outcome, index) => {
    const cost = [barOf(outcome.cost / (dearest || 1), outcome.strategy), element("span", "amount", money(outcome.cost, dearest < 1 ? 4 : 2))];
    const star = index === advised && element("span", "star", "★");
    const node = element(
      "tr",
      "",
      element("th", "", button(() => chooseOutcome(index), swatch(outcome.strategy), outcome.strategy), star),
      element("td", "", whole(outcome.budget)),
      element("td", "", ...cost),
      ...cells(percent(outcome.cost_share), whole(outcome.misses), whole(outcome.user_misses), percent(outcome.retention)),
      ...cells(...[outcome.peak_tokens, outcome.total_tokens].map(whole)),
      element("td", outcome.over_budget ? "bad" : "", whole(outcome.over_budget)),
      element("td", "", whole(outcome.folds)),
    );
    node.addEventListener("click", (event) => event.target.closest("button") || chooseOutcome(index));
    return node;
  };
  byId("outcomes").replaceChildren(headOf(columns), element("tbody", "", ...data.results.map(row)));
  const about = (name) => element("li", "", swatch(name), element("b", "", name), say(`strategy_${name}`));
  fill(byId("strategies"), [...new Set(data.results.map(({ strategy }) => strategy))].map(about));
}

const finding = (action, title, ...rest) => element("li", "", button(action, element("b", "", title), ...rest));

function drawMisses() {
  const { misses, missed_user_messages: ofUser } = currentRun();
  const reply = ([request, needs]) => {
    const follow = () => {
      chooseRequest(request);
      goTo("inspector");
    };
    const where = say(needs.length > 1 ? "wasInAndMore" : "wasIn", needs[0].ref, needs.length - 1);
    return finding(follow, say("requestNumber", request + 1), element("code", "", needs[0].text), element("span", "", where));
  };
  const message = ({ text, ref }) => {
    const follow = () => {
      find(text, ref);
      goTo("find");
    };
    return finding(follow, `${ref} · ${say("role_user")}`, element("code", "", text), element("span", "", say("followIt")));
  };
  byId("misses-note").textContent = say(misses.size ? "missesNote" : "noMisses");
  byId("user-misses-note").textContent = say(ofUser.length ? "userMissesNote" : "noUserMisses");
  oneTabStop(fill(byId("misses"), [...misses].map(reply)));
  oneTabStop(fill(byId("user-misses"), ofUser.map(message)));
}

function drawQuiz() {
  byId("quiz").hidden = !data.quiz.length;
  if (!data.quiz.length) return;
  const { strategy, budget } = currentOutcome();
  const own = data.quiz.find((one) => one.strategy === strategy && [null, budget].includes(one.budget));
  const row = (one) => {
    const [name, paint] = one.budget || one.strategy === "full" ? [one.strategy, one.strategy] : [say("plainSummary"), "documents"];
    const score = element("td", "", barOf(one.score, paint), `${one.score.toFixed(2)} ± ${one.error.toFixed(2)}`);
    const sizes = cells(one.budget ? whole(one.budget) : "–", whole(one.tokens));
    return element("tr", one === own && "chosen", element("th", "", swatch(paint), name), ...sizes, score);
  };
  const question = ({ log, request, question, expected, given, mark }) => {
    const follow = () => {
      if (log - 1 !== state.log) chooseLog(log - 1);
      chooseRequest(request - 1);
      goTo("inspector");
    };
    const line = (label, text) => element("small", "", say(label), text);
    const where = data.logs.length > 1 && line("inLog", shortName(data.logs[log - 1]));
    const asked = element("i", "", question, line("expected", expected), line("given", given), where);
    return finding(follow, say("requestNumber", request), asked, element("span", "", say(mark ? "halfRight" : "wrong")));
  };
  byId("quiz-note").textContent = say("quizNote", own.questions);
  byId("scores").replaceChildren(headOf(["reader", "budget", "read", "right"]), element("tbody", "", ...data.quiz.map(row)));
  byId("questions-note").textContent = say(own.missed.length ? "missedQuestions" : "noMissedQuestions", strategy);
  oneTabStop(fill(byId("questions"), own.missed.map(question)));
}
