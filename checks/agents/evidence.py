"""What must hold of a session. It is read from the model's requests and the files; only folds are from the log."""

import re
from itertools import dropwhile, pairwise

from checks.agents import task
from checks.agents.session import ASKS_FOR_NOTES, DONE, FOUND, NOTES, SUMMARY, history_of, prompt_of
from ctxfold.settings import RECALL_TOOL
from tests.chats import text_of

LEAST_FOLDS = 3
MOST_ADDED = 1500  # tokens, to the first request after a compaction


def evidence_of(session):
    """Each claim, and whether it holds."""
    client, requests, log = session.client, session.model.requests, session.log
    work = [request for request in requests if request.kind == "work"]
    texts, statuses = [text_of(request.body) for request in work], [run.returncode for run in session.runs]
    yield f"it finished, with the statuses {statuses}", not any(statuses) and DONE in session.runs[0].stdout
    if not work:
        return
    yield "the edits landed", (session.repository / "rates.py").read_text() == task.rates(2)
    errors = {*session.model.provider.refused, *(line.get("error") or line.get("unfitted") for line in log)} - {None}
    yield f"{len(requests)} requests, with these errors: {sorted(errors)}", not errors
    whole, largest = max(line.get("tokens_before", 0) for line in log), max(request.tokens for request in work)
    claim = f"a history of {whole:,} tokens went in requests of at most {largest:,}"
    yield claim, whole > (client.budget or largest) >= largest
    yield f"{client.instructions} is whole in every request", all(task.HOUSE in text for text in texts)
    _, system, *messages = prompt_of(work[0].body)
    prompt = text_of(system or next(filter(None, (message.get("content") for message in messages))))[:2000]
    cached = (text_of(prompt_of(request.body)) for request in work)
    yield "so is its system prompt, until it compacts", all(prompt in text or SUMMARY in text for text in cached)
    yield "the task is in every request", all(task.TASK in t and r.asked in t for r, t in zip(work, texts, strict=True))
    yield from _of_standing_text(client, work, texts)
    yield from _of_folds(client, work, [line for line in log if not line.get("side")])
    yield from _of_notes(requests, sum(line["action"] == "folded" for line in log))
    if client.uses_tools:
        yield from _of_lookups(session, work)
    yield from _of_compaction(session, requests)
    screen = "".join(run.stdout + run.stderr for run in session.runs)
    yield "the screen has our summary and not our log", "ctxfold: the provider" in screen and '"route"' not in screen
    files = (session.home / name for name in session.settings)
    ports = {*re.findall(r"127\.0\.0\.1:\d+", "".join(file.read_text() for file in files))}
    yield "its settings do not name the proxy", len(ports) == 1


def _of_standing_text(client, work, texts):
    """What an agent has compacted away, it sends again or no longer wants."""
    before = [text for text in texts if SUMMARY not in text]
    if client.skills:
        yield "a loaded skill stays whole", all(task.SKILL in text for text in before[1:])
    if client.has_folder_instructions:
        unquoted = (text.replace("\n> ", "\n") for text in before[2:])  # where a file could imitate it, it is quoted
        yield f"so does a folder's {client.instructions}", all(task.FOLDER in text for text in unquoted)
    if not client.uses_tools:
        yield "the file is whole and current in every request", all(r.rates in text_of(r.body) for r in work)


def _of_folds(client, work, lines):
    yield f"the proxy took {len(lines)} requests for the conversation's", len(lines) == len(work)
    folds = [line["action"] == "folded" for line in lines]
    # Between the user's turns excerpts go, and an agent rewrites its own history when it compacts or aider edits.
    same = [
        (old, new)
        for (old, new), folded in zip(pairwise(work), folds[1:], strict=False)
        if not folded and _stage(client, old) == _stage(client, new)
    ]
    held = sum(_starts_with(new, old, client) for old, new in same)
    claim = f"{sum(folds)} folds, and between them the prefix held in {held} of {len(same)} requests"
    yield claim, sum(folds) >= LEAST_FOLDS and held == len(same) > len(work) / 3
    yield "it is one conversation", len({line["conversation"] for line in lines}) == 1


def _of_notes(requests, folds):
    places = [place for place, request in enumerate(requests) if request.kind == "notes"]
    # Notes are asked for off the agent's path, so its next request may overtake that call.
    held = sum(any(_repeats(requests[at], before) for before in requests[at - 1 :: -1][:3]) for at in places)
    yield f"{held} of {len(places)} calls for notes were the request before and one message", held == len(places) > 0
    yield f"that is no more than one for each of {folds} folds, and one to spare", len(places) <= folds + 1
    later = (text_of(request.body) for request in requests if request.kind == "work")
    yield "the model was given its notes", any(NOTES in text for text in later)


def _repeats(asking, before):
    """Whether a request for notes has the settings and the whole prompt of this one."""
    settings = [
        {key: value for key, value in body.items() if value is not history_of(body) and "max_" not in key}
        for body in (asking.body, before.body)
    ]
    return settings[0] == settings[1] and _without_question(prompt_of(asking.body)) == prompt_of(before.body)


def _without_question(value):
    """Without the message or block that asks for notes."""
    if isinstance(value, list):
        kept = ((each, _without_question(each)) for each in value if ASKS_FOR_NOTES not in _own_text(each))
        return [after for before, after in kept if after == before or after.get("content") or after.get("parts")]
    return {key: _without_question(each) for key, each in value.items()} if isinstance(value, dict) else value


def _own_text(block):
    return str(block.get("text")) if isinstance(block, dict) else ""


def _of_lookups(session, work):
    offered = (RECALL_TOOL in text_of(request.body.get("tools")) for request in work)
    yield "the recall tool is there from the first request on", all(offered)
    asked = [request for request in session.model.requests if request.kind in ("work", "lookup")]
    before, answer = next((pair for pair in pairwise(asked) if pair[1].kind == "lookup"), (work[0], work[0]))
    old, new = text_of(before.body), text_of(answer.body)
    found = [line for line in task.TOLLS.values() if line in new and line not in old]
    yield "the model looked up a line that was cut", bool(found) and _starts_with(answer, before, session.client)
    toll = (session.repository / "toll.py").read_text().split()[-1]
    yield f"and then edited a file with its value, {toll}", any(f" {toll} marks" in line for line in found)


def _stage(client, request):
    summaries = text_of(request.body).count(SUMMARY)
    return summaries, request.asked if client.uses_tools else request.rates


def _starts_with(new, old, client):
    before, after = prompt_of(old.body), prompt_of(new.body)
    settled = before if client.uses_tools else before[:-2]  # aider's rules come last, and excerpts before them
    return after[: len(settled)] == settled


def _of_compaction(session, requests):
    client = session.client
    later = [request for request in dropwhile(lambda one: one.kind != "summary", requests) if request.kind == "work"]
    texts = [text_of(request.body) for request in later]
    if not client.uses_tools:  # aider also writes summaries that it then discards
        texts = list(dropwhile(lambda text: SUMMARY not in text, texts))
    yield "it compacted, and its summary is in every later request", bool(texts) and all(SUMMARY in t for t in texts)
    lines = [line for line in session.log if not line.get("side")]
    work = (request for request in requests if request.kind == "work")
    line = next((line for line, request in zip(lines, work, strict=False) if SUMMARY in text_of(request.body)), {})
    made, sent = line.get("tokens_before", 0), line.get("tokens_after", 0)
    yield f"it made a request of {made:,} tokens, which went with {sent:,}", 0 < sent < made + MOST_ADDED
    stored = b"".join(file.read_bytes() for file in session.home.glob(".local/share/ctxfold/memory.db*"))
    yield "its prompt for that was not stored", client.asks_for_summary.encode() not in stored and bool(stored)
    if client.uses_tools:
        last = session.runs[-1]
        yield "the recall tool found what it had dropped", FOUND in last.stdout
        yield "the agent never saw that call", RECALL_TOOL not in last.stdout + last.stderr
