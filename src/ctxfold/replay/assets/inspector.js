// One request, as rows: what the history held on the left, and what the model would have seen on the right.

const OPEN_AT_THE_END = 3; // unchanged messages that are shown without a click
const LONGEST_OPEN_RUN = 2; // more messages with one fate are grouped
const MOST_MARKS = 200; // in one text
const MOST_OPENED = 20; // messages of a group that are shown because they hold what is looked for
const AROUND_A_MISS = 60; // characters
const FATES = ["kept", "reduced", "dropped", "folded", "recalled", "written", "reply"];
const ORDINARY = ["fits", "system prompt"]; // reasons that go without saying
// Inside its own blocks ctxfold escapes these tags, so the first closing tag is the real one.
const BLOCK = /^<(standing_instructions|agent_instructions|folded_history|working_set|recalled)(?: ref="\w+")?>\n[^]*?\n<\/\1>$/gm;

const callOf = (piece) => piece.role !== "assistant" && piece.calls[0];

// Messages that were sent unchanged are the anchors. Between two of them, what left stands beside what came instead.
function align(history, sent) {
  const rows = [];
  const places = new Map();
  for (const message of history.filter(({ action }) => action === "kept")) {
    if (!places.has(message.id)) places.set(message.id, []);
    places.get(message.id).push(message.index);
  }
  for (const message of history.filter(({ action, piece }) => action === "reduced" && callOf(piece))) {
    places.set(`call ${callOf(message.piece)}`, [message.index]);
  }
  let end = history.length;
  let instead = [];
  const closeGap = (start) => {
    if (start < end || instead.length) rows.push({ left: history.slice(start, end), right: instead.reverse() });
    instead = [];
  };
  for (const id of [...sent].reverse()) {
    const piece = pieces[id];
    const candidates = places.get(id) ?? places.get(`call ${callOf(piece)}`) ?? [];
    while (candidates.at(-1) >= end) candidates.pop();
    if (!candidates.length) {
      instead.push(piece);
      continue;
    }
    const message = history[candidates.pop()];
    closeGap(message.index + 1);
    rows.push({ left: [message], right: [piece], unchanged: message.piece === piece && message.action === "kept" });
    end = message.index;
  }
  closeGap(0);
  return rows.reverse();
}

function runsOf(items, keyOf) {
  const runs = [];
  for (const item of items) {
    if (runs.length && keyOf(runs.at(-1)[0]) === keyOf(item)) runs.at(-1).push(item);
    else runs.push([item]);
  }
  return runs;
}

// A miss is marked first, and what is searched for in the text that is left.
function marked(text, { miss, search }) {
  const pattern = miss || search;
  const between = (part) => (miss ? marked(part, { search }) : [part]);
  const parts = [];
  let [end, count] = [0, 0];
  for (const match of pattern ? text.matchAll(pattern) : []) {
    parts.push(...between(text.slice(end, match.index)), element("mark", miss && "miss", match[0]));
    end = match.index + match[0].length;
    if (++count > MOST_MARKS) break;
  }
  return [...parts, ...between(text.slice(end))];
}

function textBlock(text, wanted) {
  const block = element("pre", "", ...(text ? marked(text, wanted) : [say("noText")]));
  block.tabIndex = 0; // it scrolls
  return block;
}

const fateName = (action) => say(action === "recalled" ? "broughtBack" : action);
const badge = (action) => element("span", "badge", fateName(action));
const why = (reason) => reason && !ORDINARY.includes(reason) && element("span", "why", explain(reason));

// A message that ctxfold wrote, with each of its blocks under its own title.
function blocksOf(text, wanted) {
  const blocks = [];
  const add = (name, part) =>
    part.trim() && blocks.push(element("section", `block ${name}`, element("h4", "", say(`block_${name}`)), textBlock(part, wanted)));
  let end = 0;
  for (const match of text.matchAll(BLOCK)) {
    add("own", text.slice(end, match.index).trim());
    add(match[1], match[0]);
    end = match.index + match[0].length;
  }
  if (!end) return [textBlock(text, wanted)];
  add("own", text.slice(end).trim());
  return blocks;
}

function card(piece, { ref, action, reason, wanted }) {
  const heading = element(
    "h3",
    "",
    element("b", "", [ref, say(`role_${piece.role}`)].filter(Boolean).join(" · ")),
    badge(action),
    element("span", "size", say("tokenCount", whole(piece.tokens))),
    why(reason),
    wanted.search && hasSearchedCall(piece) && element("span", "why", say("callId"), element("mark", "", state.find.trim())),
  );
  const body = action === "written" ? blocksOf(textOf(piece), wanted) : [textBlock(textOf(piece), wanted)];
  const node = fill(element("article", `message ${action}`), [heading, ...body]);
  if (ref) node.dataset.ref = ref;
  return node;
}

function frameRow([name, id]) {
  const piece = pieces[id];
  const size = element("span", "", say("tokenCount", whole(piece.tokens)));
  const summary = element("summary", "", element("b", "", say(`frame_${name}`)), badge("kept"), size);
  return element("details", "group kept", summary, textBlock(textOf(piece), { search: searchPattern() }));
}

const originalCard = (message) => card(message.piece, message);

// Its content is built when it is first opened: a long run has thousands of messages.
function originalGroup(messages) {
  const [first, last] = [messages[0], messages.at(-1)];
  const tokens = messages.reduce((sum, message) => sum + message.piece.tokens, 0);
  const summary = element(
    "summary",
    "",
    element("b", "", [...new Set([first.ref, last.ref].map((ref) => ref || say("role_system")))].join("–")),
    badge(first.action),
    element("span", "", `${say("messageCount", messages.length)} · ${say("tokenCount", whole(tokens))}`),
    messages.every(({ reason }) => reason === first.reason) && why(first.reason),
  );
  const node = element("details", `group ${first.action}`, summary);
  const showAll = () => node.replaceChildren(summary, fill(element("div", "stack"), messages.map(originalCard)));
  node.addEventListener("toggle", () => node.children.length > 1 || showAll());
  const searched = messages.filter(({ wanted }) => wanted.search).slice(-MOST_OPENED);
  const found = messages.filter((message) => message.wanted.miss || searched.includes(message));
  if (found.length) {
    const showRest = () => {
      showAll();
      revealMarks(node);
      node.querySelector("pre").focus();
    };
    const rest = found.length < messages.length && element("div", "controls", button(showRest, say("showAll", messages.length)));
    node.append(element("div", "stack", ...found.map(originalCard), rest));
    node.open = true;
  }
  return node;
}

function side(name, nodes) {
  const node = fill(element("div", "stack"), nodes.length ? nodes : [element("p", "nothing", say(`nothing_${name}`))]);
  node.dataset.side = say(name);
  return node;
}

function pair({ left, right }, wanted) {
  const originals = runsOf(left, (message) => message.action).flatMap((run) =>
    run.length > LONGEST_OPEN_RUN || run[0].action === "folded" ? originalGroup(run) : run.map(originalCard),
  );
  const standIn = left.length === 1 && left[0].action === "reduced" && right.length === 1;
  const sent = right.map((piece) => card(piece, { wanted, action: standIn ? left[0].action : "written" }));
  return element("div", "pair", side("original", originals), side("sent", sent));
}

function unchangedRows(rows, isLast) {
  const messages = rows.map((row) => row.left[0]);
  const shown = messages.splice(isLast ? -OPEN_AT_THE_END : messages.length > LONGEST_OPEN_RUN ? messages.length : 0);
  const hidden = messages.length ? [originalGroup(messages)] : [];
  return [...hidden, ...shown.map(originalCard)];
}

function drawRows(need) {
  const log = currentLog();
  const { end, replyEnd } = log.steps[state.request];
  if (currentRun().requests[state.request].error) return byId("rows").replaceChildren();
  const { sent, fates } = viewAt(currentRun(), state.request);
  const [miss, search] = [need && needPattern(need.text), searchPattern()];
  const holds = search ? piecesWith(search) : [];
  const history = log.pieces.slice(0, end).map((id, index) => {
    const [action, reason] = fates[index];
    const wanted = { miss: need?.source === index && miss, search: holds[id] && search };
    return { id, index, action, reason, wanted, ref: log.refs[index], piece: pieces[id] };
  });
  const runs = runsOf(align(history, sent), (row) => Boolean(row.unchanged));
  const rows = runs.flatMap((run) => (run[0].unchanged ? unchangedRows(run, run === runs.at(-1)) : run.map((row) => pair(row, { search }))));
  const reply = log.pieces.slice(end, replyEnd).map((id) => pieces[id]);
  const said = reply.filter(textOf).map((piece) => card(piece, { action: "reply", wanted: { miss, search } }));
  fill(byId("rows"), [...Object.entries(log.frame).map(frameRow), ...rows, ...said]);
}

function drawFacts() {
  const { tokens, cached_tokens, cost, folded, error } = currentRun().requests[state.request];
  const facts = [
    say("requestOf", whole(state.request + 1), whole(currentLog().requests)),
    say("sentOf", whole(tokens), whole(currentLog().steps[state.request].tokens)),
    say("cachedCount", whole(cached_tokens)),
    priced && money(cost),
    folded && say("foldedHere"),
    tokens > currentOutcome().budget && say("over"),
  ];
  const refusal = error && element("span", "bad", ` ${say("refused")} ${explain(error)}`);
  fill(byId("facts"), [facts.filter(Boolean).join(" · "), refusal || ""]);
}

// The missed words where they stood, with a little of what is around them.
function inContext(need) {
  const text = textOf(pieces[currentLog().pieces[need.source]]);
  const [match] = text.matchAll(needPattern(need.text));
  if (!match) return [element("mark", "", need.text)];
  const end = match.index + match[0].length;
  const before = text.slice(0, match.index).split("\n").at(-1);
  const after = text.slice(end).split("\n", 1)[0];
  return [
    before.length > AROUND_A_MISS ? `…${before.slice(-AROUND_A_MISS).replace(/^\w+ /, " ")}` : before,
    element("mark", "", match[0]),
    after.length > AROUND_A_MISS ? `${after.slice(0, AROUND_A_MISS).replace(/ \w+$/, " ")}…` : after,
  ];
}

function drawMissed(needs) {
  const item = (need, index) =>
    element(
      "li",
      "",
      button(() => followMiss(index, `[data-ref="${need.ref}"]`), need.ref || say("role_system")),
      button(() => followMiss(index, ".reply"), say("inTheReply")),
      element("code", "", ...inContext(need)),
    );
  const list = [element("b", "", say("missedHere")), fill(element("ul"), needs.map(item))];
  oneTabStop(fill(byId("missed"), needs.length ? list : []));
}

// Scrolls each text to its miss, or else to its first mark.
function revealMarks(node = byId("rows")) {
  const marks = [...node.querySelectorAll("pre")].flatMap((text) => text.querySelector(".miss") ?? text.querySelector("mark") ?? []);
  const tops = marks.map((mark) => mark.offsetTop - mark.parentNode.clientHeight / 3);
  marks.forEach((mark, index) => (mark.parentNode.scrollTop = tops[index]));
}

// Marks what was missed, in the message that held it and in the reply, and goes to one of the two.
function followMiss(index, selector) {
  chooseRequest(state.request, index);
  const place = byId("rows").querySelector(`${selector} .miss`) ?? byId("rows").querySelector(`${selector} pre`);
  place?.closest("pre").focus({ preventScroll: true });
  place?.scrollIntoView({ block: "center" });
}

function drawFatesLegend() {
  const key = (action) => element("li", "", element("span", `swatch ${action}`), fateName(action), `about_${action}` in LABELS && say(`about_${action}`));
  fill(byId("fates-legend"), FATES.map(key));
}

function drawInspector() {
  const run = currentRun();
  for (const input of [byId("number"), byId("slider")]) {
    input.max = run.requests.length;
    input.value = state.request + 1;
  }
  byId("previous-fold").disabled = byId("next-fold").disabled = !run.folds.length;
  byId("next-miss").disabled = !run.misses.size;
  byId("no-further").textContent = "";
  drawFacts();
  drawMissed(currentMisses());
  drawRows(currentMisses()[state.miss]);
  revealMarks();
}
