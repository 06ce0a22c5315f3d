// The two charts. A click on either chooses a request.

const LAYERS = ["system", "tools", "documents", "warm", "hot", "recalled"];
const charts = {};

const color = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();
const points = (values) => values.map((y, index) => ({ x: index + 1, y }));

const cursor = {
  id: "cursor",
  afterDatasetsDraw({ ctx, chartArea, scales }) {
    ctx.save();
    ctx.fillStyle = `${color("ink")}70`;
    ctx.fillRect(scales.x.getPixelForValue(state.request + 1) - 0.5, chartArea.top, 1, chartArea.height);
    ctx.restore();
  },
};

function drawChart(id, datasets, format, stacked) {
  const count = currentLog().requests;
  const axis = { border: { display: false }, grid: { color: color("line"), drawTicks: false } };
  const ticks = { color: color("soft"), padding: 8, maxTicksLimit: 7, maxRotation: 0 };
  Chart.defaults.font.family = getComputedStyle(document.body).fontFamily;
  charts[id]?.destroy();
  charts[id] = new Chart(byId(id), {
    type: "line",
    data: { datasets },
    plugins: [cursor],
    options: {
      animation: false,
      maintainAspectRatio: false,
      interaction: { mode: "nearest", axis: "x", intersect: false },
      elements: { point: { radius: count > 1 ? 0 : 4 } },
      onClick: (event, _, chart) => chooseRequest(Math.round(chart.scales.x.getValueForPixel(event.x)) - 1),
      scales: {
        x: {
          ...axis, type: "linear", min: 1, max: Math.max(count, 2), grid: { display: false },
          ticks: { ...ticks, precision: 0, includeBounds: count < 10 },
          title: { display: true, text: say("request"), color: color("soft"), padding: 0 },
        },
        y: { ...axis, stacked, beginAtZero: true, grace: "3%", ticks: { ...ticks, callback: format.axis } },
      },
      plugins: {
        legend: { display: false },
        tooltip: {
          boxPadding: 4,
          filter: (item) => item.parsed.y > 0,
          callbacks: {
            title: ([item]) => (item ? say("requestNumber", item.parsed.x) : ""),
            label: ({ dataset, parsed }) => dataset.label + (dataset.showLine === false ? "" : `  ${format.exact(parsed.y)}`),
          },
        },
      },
    },
  });
  const entry = (set) => element("li", "", swatch(set.paint, set.shape), set.label);
  byId(`${id}-legend`).replaceChildren(...datasets.map(entry));
}

function series(label, paint, data, more) {
  return { label, paint, data, borderColor: color(paint), backgroundColor: color(paint), stack: label, ...more };
}

function drawTokens() {
  const run = currentRun();
  const areas = LAYERS.filter((layer) => run.views.some(({ layers }) => layers[layer])).map((layer, index) =>
    series(say(layer), layer, points(run.views.map(({ layers }) => layers[layer] ?? 0)), {
      stack: "layers", fill: index ? "-1" : "origin", borderWidth: 0, order: 2, backgroundColor: `${color(layer)}d9`,
    }),
  );
  const hasBudget = data.recommendation?.basis !== "run";
  const level = points(run.requests.map(() => currentOutcome().budget));
  const budget = series(say("budget"), "soft", level, { shape: "dash", borderDash: [5, 4], borderWidth: 1.5, order: 1 });
  const marks = (label, paint, requests, height, more) =>
    series(say(label), paint, requests.map((index) => ({ x: index + 1, y: height(index) })), { showLine: false, clip: false, ...more });
  const folds = marks("fold", "ink", run.folds, () => (hasBudget ? currentOutcome().budget : currentOutcome().peak_tokens), {
    shape: "triangle", pointStyle: "triangle", pointRotation: 180, pointRadius: 4.5, borderWidth: 0,
  });
  const misses = marks("miss", "bad", [...run.misses.keys()], (index) => run.requests[index].tokens, {
    shape: "dot", pointRadius: 3.5, borderColor: color("card"), borderWidth: 1,
  });
  // Where the budget is only the model's window, it is so far above that it would flatten the rest.
  const datasets = [...areas, ...(hasBudget ? [budget] : []), folds, misses].filter((set) => set.data.length);
  drawChart("tokens", datasets, { axis: compact, exact: whole }, true);
}

function drawCost() {
  const datasets = data.results.flatMap((outcome, index) => {
    if (outcome.budget !== currentOutcome().budget) return [];
    let sum = 0;
    const costs = points(runOf(index).requests.map(({ cost }) => (sum += cost)));
    const reference = outcome.strategy === "full" ? { shape: "dash", borderDash: [5, 4] } : {};
    return series(outcome.strategy, outcome.strategy, costs, { borderWidth: index === state.outcome ? 3 : 1.5, ...reference });
  });
  drawChart("cost", datasets, { axis: roughMoney, exact: (cost) => money(cost) }, false);
}

function moveCursors() {
  for (const chart of Object.values(charts)) chart.draw();
}
