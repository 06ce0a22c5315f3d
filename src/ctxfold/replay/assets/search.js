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

// Between two characters of a search: any spacing for a space, and beside Chinese any or none.
function gapBetween(before, space, after) {
  if (/[\p{Script=Han}\u3000-\u303f\uff00-\uffef]/u.test(before + after)) return "\\s*";
  return space ? "\\s+" : "";
}

// As a person searches: in any case and spacing, but a number is no part of a longer one, nor of a ref such as m280.
// Only the start of a long text is looked for. A line that is followed from a message is looked for as it stands.
function searchPattern() {
  const text = state.find.trim().slice(0, 500);
  if (!text) return null;
  if (state.from) return new RegExp(formsOf(text), "g");
  const spaced = (form) => form.replace(/(\S)(\s*)(?=(\S?))/gu, (_, one, space, next) => escaped(one) + (next && gapBetween(one, space, next)));
  const forms = [...new Set([text, JSON.stringify(text).slice(1, -1)])].map(spaced).join("|");
  return new RegExp(`${/^\d/.test(text) ? "(?<!\\d|\\bm)" : ""}(?:${forms})${/\d$/.test(text) ? "(?!\\d)" : ""}`, "gi");
}

// An id is random, so a part of one is no match.
const hasSearchedCall = (piece) => piece.calls.includes(state.find.trim());

function piecesWith(pattern) {
  const lines = data.lines.map((line) => line.search(pattern) >= 0);
  return pieces.map((piece) => hasSearchedCall(piece) || piece.lines.some((line) => lines[line]));
}

// The messages that hold it, from the one that is followed on.
function holdersOf(holds) {
  const log = currentLog();
  const start = state.from ? log.refs.indexOf(state.from) : 0;
  return log.pieces.flatMap((id, index) => (index >= start && holds[id] ? [index] : []));
}

// For each request: "unsaid" before its history holds the text, then "seen" or "lost"; or "refused".
function trailOf(run, holds) {
  const log = currentLog();
  const inFrame = Object.values(log.frame).some((id) => holds[id]);
  const [source] = holdersOf(holds);
  let first = Infinity; // the first of the request's messages that holds it
  return run.views.map(({ shared, added }, request) => {
    if (first >= shared) {
      const at = added.findIndex((id) => holds[id]);
      first = at < 0 ? Infinity : shared + at;
    }
    if (run.requests[request].error) return "refused";
    if (inFrame) return "seen";
    if (source >= log.steps[request].end) return "unsaid";
    if (first < Infinity) return "seen";
    return source === undefined ? "unsaid" : "lost"; // with no source, only ctxfold's own words can hold it
  });
}

function stretchesOf(trail) {
  const requests = trail.map((_, request) => request);
  return runsOf(requests, (request) => trail[request]).map((run) => ({ kind: trail[run[0]], first: run[0], last: run.at(-1) }));
}

const rangeOf = ({ first, last }) => (first === last ? `${first + 1}` : `${first + 1}–${last + 1}`);

const nameOfMessage = (index) => currentLog().refs[index] || say(`role_${pieces[currentLog().pieces[index]].role}`);

function storyOf(stretches, holders) {
  const seen = stretches.filter((stretch) => stretch.kind === "seen");
  if (!holders.length && !seen.length) return say("notFound");
  const ranges = seen.slice(0, MOST_NAMED).map(rangeOf).join(say("comma")) + (seen.length > MOST_NAMED ? "…" : "");
  return sentences(
    holders.length > 0 && say(state.from ? "followedFrom" : "firstSaid", nameOfMessage(holders[0])),
    seen.length ? say("seenIn", ranges) : say("neverSeen"),
    holders.length > 0 && seen.length > 0 && !stretches.some((stretch) => stretch.kind === "lost") && say("neverLost"),
  );
}

// Why a stretch without the text begins: by the message whose fate changed there, or else the latest that holds it.
function lossAt(request, wasSeen, holders) {
  const [before, now] = [request - 1, request].map((at) => viewAt(currentRun(), at).fates);
  const earlier = holders.filter((index) => index < currentLog().steps[request].end);
  const holder = earlier.findLast((index) => before[index]?.[0] !== now[index][0]) ?? earlier.at(-1);
  const wasQuoted = now[holder][0] === "folded" && ["folded", "recalled"].includes(before[holder]?.[0]);
  const kind = wasSeen ? (wasQuoted ? "unquotedAt" : "lostAt") : "unshownAt";
  return say(kind, request + 1, nameOfMessage(holder), now[holder][0] === "recalled" ? say("recalledInPart") : fateName(now[holder][0]));
}

function drawLosses(stretches, holders) {
  const firstSeen = stretches.findIndex((stretch) => stretch.kind === "seen");
  const item = ({ kind, first }, index) => {
    if (kind !== "lost") return [];
    const follow = () => {
      chooseRequest(first);
      goTo("inspector");
    };
    return element("li", "", button(follow, lossAt(first, firstSeen >= 0 && firstSeen < index, holders)));
  };
  oneTabStop(fill(byId("losses"), stretches.flatMap(item)));
}

function trailRow(outcome, index, stretches) {
  const part = (stretch) => {
    const node = button(() => {
      Object.assign(state, { request: stretch.first, miss: 0 });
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
  const open = (index) => {
    chooseLog(index);
    goTo("find"); // the button that was pressed is gone
  };
  const link = (index) => button(() => open(index), shortName(data.logs[index]));
  const more = others.length > MOST_NAMED ? ["…"] : [];
  oneTabStop(fill(byId("elsewhere"), others.length ? [say("alsoIn"), ...others.slice(0, MOST_NAMED).map(link), ...more] : []));
}

function drawSearch() {
  const pattern = searchPattern();
  for (const id of ["found", "losses", "trails", "elsewhere"]) byId(id).replaceChildren();
  if (!pattern) return;
  const holds = piecesWith(pattern);
  const stretchesFor = (index) => stretchesOf(trailOf(runOf(index), holds));
  const own = stretchesFor(state.outcome);
  byId("found").textContent = storyOf(own, holdersOf(holds));
  drawLosses(own, holdersOf(holds));
  drawElsewhere(holds);
  if (own.every((stretch) => stretch.kind === "unsaid")) return;
  const rows = data.results.flatMap((outcome, index) =>
    outcome.budget === currentOutcome().budget ? trailRow(outcome, index, stretchesFor(index)) : [],
  );
  const ends = element("div", "ends", element("span", "", say("requestNumber", 1)), element("span", "", whole(currentLog().requests)));
  const key = (kind) => element("li", "", element("span", `swatch ${kind}`), say(`trail_${kind}`));
  const legend = element("ul", "legend", ...["unsaid", "seen", "lost"].map(key));
  oneTabStop(fill(byId("trails"), [legend, ...rows, element("div", "trail", element("span"), ends)]));
}
