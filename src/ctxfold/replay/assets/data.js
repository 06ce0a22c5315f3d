// The figures of --json, with the texts that the page adds to them.

const data = JSON.parse(document.getElementById("data").textContent);
const priced = data.cost_unit === "USD";
const requestCount = data.logs.reduce((sum, log) => sum + log.requests, 0);
const pieces = data.pieces.map(([role, calls, lines], id) => ({ role, calls, lines, tokens: data.sizes[id] }));

const textOf = (piece) => piece.lines.map((line) => data.lines[line]).join("\n");
const outcomeNamed = ({ strategy, budget }) => data.results.findIndex((one) => one.strategy === strategy && one.budget === budget);
const advised = data.recommendation && outcomeNamed(data.recommendation.settings);

for (const log of data.logs) {
  log.steps = log.steps.map(([end, replyEnd, tokens]) => ({ end, replyEnd, tokens }));
}

// A run is one strategy on one log. Here its requests count from 0, and each miss knows the message that held it.
for (const outcome of data.results) {
  outcome.logs.forEach((run, position) => {
    const sources = new Map(data.logs[position].refs.map((ref, index) => [ref, index]));
    const misses = new Map();
    for (const need of run.missed) {
      if (!misses.has(need.request - 1)) misses.set(need.request - 1, []);
      misses.get(need.request - 1).push({ ...need, source: sources.get(need.ref) });
    }
    const folds = run.requests.flatMap((request, index) => (request.folded ? [index] : []));
    const views = outcome.views[position].map(([shared, added, fates, layers]) => ({ shared, added, fates, layers }));
    Object.assign(run, { misses, folds, views });
  });
}

// A run stores only how each request differs from the one before it.
function viewAt(run, request) {
  const sent = [];
  const fates = [];
  for (const view of run.views.slice(0, request + 1)) {
    sent.length = view.shared;
    for (const id of view.added) sent.push(id);
    for (const [index, fate] of view.fates) fates[index] = data.fates[fate];
  }
  return { sent, fates };
}
