// Following any text through a run: which requests show it, and where it drops out.

const MOST_NAMED = 8; // stretches of requests, or other logs

const escaped = (text) => text.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&");
// A tool's result may hold the text as JSON does, with escapes.
const formsOf = (text) => `(?:${[...new Set([text, JSON.stringify(text).slice(1, -1)])].map(escaped).join("|")})`;

// As a miss is counted: in its own case, and not inside a longer word.
function needPattern(text) {
  const before = /^\w/.test(text) ? "(?:(?<!\\w)|(?<=\\\\[nt]))" : "";
  return new RegExp(before + formsOf(text) + (/\w$/.test(text) ? "(?!\\w)" : ""), "g");
}

// As a person searches: in any case, and with any spacing. Only the start of a long text is looked for.
function searchPattern() {
  const text = state.find.trim().slice(0, 500);
  return text ? new RegExp(formsOf(text).replace(/\s+/g, "\\s+"), "gi") : null;
}

function piecesWith(pattern) {
  const lines = data.lines.map((line) => line.search(pattern) >= 0);
  return data.pieces.map((piece) => piece.lines.some((line) => lines[line]));
}

// For each request: "seen", "lost" if only its history holds the text, "refused", or "unsaid".
function trailOf(run, holds) {
  const log = currentLog();
  const inFrame = Object.values(log.frame).some((id) => holds[id]);
  const source = log.pieces.findIndex((id) => holds[id]);
  let first = Infinity; // the first of the request's messages that holds it
  return run.views.map(([shared, added], request) => {
    if (first >= shared) {
      const at = added.findIndex((id) => holds[id]);
      first = at < 0 ? Infinity : shared + at;
    }
    if (run.refusals[request]) return "refused";
    if (inFrame || first < Infinity) return "seen";
    return source >= 0 && source < log.ends[request] ? "lost" : "unsaid";
  });
}

function stretchesOf(trail) {
  const requests = trail.map((_, request) => request);
  return runsOf(requests, (request) => trail[request]).map((run) => ({ kind: trail[run[0]], first: run[0], last: run.at(-1) }));
}

const rangeOf = ({ first, last }) => (first === last ? `${first + 1}` : `${first + 1}–${last + 1}`);

function storyOf(stretches, holds) {
  const log = currentLog();
  const source = log.pieces.findIndex((id) => holds[id]);
  const [seen, lost] = ["seen", "lost"].map((kind) => stretches.filter((stretch) => stretch.kind === kind));
  if (source < 0 && !seen.length) return say("notFound");
  const named = (ref, index) => ref || say(`role_${data.pieces[log.pieces[index]].role}`);
  const ranges = seen.slice(0, MOST_NAMED).map(rangeOf).join(say("comma")) + (seen.length > MOST_NAMED ? "…" : "");
  const parts = [source >= 0 && say("firstSaid", named(log.refs[source], source)), seen.length ? say("seenIn", ranges) : say("neverSeen")];
  if (!lost.length) return sentences(...parts, seen.length > 0 && say("neverLost"));
  const { first } = lost[0];
  const holder = log.pieces.findLastIndex((id, index) => index < log.ends[first] && holds[id]);
  const [before, action] = [first - 1, first].map((request) => viewAt(currentRun(), request).fates[holder]?.[0]);
  const wasQuoted = action === "folded" && ["folded", "recalled"].includes(before);
  return sentences(...parts, say(wasQuoted ? "unquotedAt" : "lostAt", first + 1, named(log.refs[holder], holder), fateName(action)));
}

function trailRow(outcome, index, stretches) {
  const part = (stretch) => {
    const node = button(() => {
      state.request = stretch.first;
      chooseOutcome(index);
      goTo("inspector");
    });
    node.className = stretch.kind;
    node.style.flexGrow = stretch.last - stretch.first + 1;
    node.title = node.ariaLabel = say("stretch", outcome.strategy, rangeOf(stretch), say(`trail_${stretch.kind}`));
    return node;
  };
  const name = element(index === state.outcome ? "b" : "span", "", outcome.strategy);
  return element("div", "trail", name, fill(element("div"), stretches.map(part)));
}

function drawElsewhere(holds) {
  const others = data.logs.flatMap((log, index) => (index !== state.log && log.pieces.some((id) => holds[id]) ? [index] : []));
  const link = (index) => button(() => chooseLog(index), shortName(data.logs[index]));
  const more = others.length > MOST_NAMED ? ["…"] : [];
  oneTabStop(fill(byId("elsewhere"), others.length ? [say("alsoIn"), ...others.slice(0, MOST_NAMED).map(link), ...more] : []));
}

function drawSearch() {
  const pattern = searchPattern();
  for (const id of ["found", "trails", "elsewhere"]) byId(id).replaceChildren();
  if (!pattern) return;
  const holds = piecesWith(pattern);
  const stretchesFor = (index) => stretchesOf(trailOf(runOf(index), holds));
  const own = stretchesFor(state.outcome);
  byId("found").textContent = storyOf(own, holds);
  drawElsewhere(holds);
  if (own.every((stretch) => stretch.kind === "unsaid")) return;
  const rows = data.outcomes.flatMap((outcome, index) =>
    outcome.budget === currentOutcome().budget ? trailRow(outcome, index, stretchesFor(index)) : [],
  );
  const ends = element("div", "ends", element("span", "", say("requestNumber", 1)), element("span", "", whole(currentLog().ends.length)));
  const key = (kind) => element("li", "", element("span", `swatch ${kind}`), say(`trail_${kind}`));
  const legend = element("ul", "legend", ...["unsaid", "seen", "lost"].map(key));
  oneTabStop(fill(byId("trails"), [legend, ...rows, element("div", "trail", element("span"), ends)]));
}
