"""Histories whose opening gets folded, and an independent reading of the record that results."""

import itertools
import json
import re

import ctxfold
from ctxfold.formats import FORMATS
from tests.chats import assistant, call, prose, result, system, text_of, user
from tests.core.promises import METER

ids = itertools.count()
LINE_START = re.compile(r"^(?=m\d+ |→ m\d+|…$|\[(?:\d{4}-\d\d-\d\d|undated|日期不详)\]$)", re.MULTILINE)
SPEECH = re.compile(r"(m\d+) (user|assistant|system|notice|用户|助手|系统|通知)(?: \([^\n]*?\))?: (.*)", re.DOTALL)
RESULT = re.compile(r"(?:^| )→ (m\d+(?:\.\d+)?)(?: (?:exit|退出码) (-?\d+)| (is_error))?: ")
MARKS = re.compile(r"\[(?:in full below|全文见下|no output|无输出)\]")


def step(name, output, **arguments):
    call_id = f"r{next(ids)}"
    return [call(call_id, name, **arguments), result(call_id, output)]


def said(*texts):
    return [message for text in texts for message in (user(text), assistant("As you wish."))]


def long_answers(turns=12):
    return [m for n in range(turns) for m in (user(f"Tell me of walk {n}."), assistant(prose(n, 45)))]


def after_chat(*messages):
    return [system(), *messages, *long_answers(), user("Thank you.")]


def after_work(*messages):
    rounds = (step("sync", "\n".join(f"batch {n}.{k}: ok" for k in range(90)), batch=n) for n in range(10))
    closing = [assistant("All batches are in step."), user("Thank you.")]
    return [system(), user("Bring the mirror up to date."), *messages, *itertools.chain(*rounds), *closing]


def record_in(messages):
    found = re.search(r"<folded_history>\n[^\n]*\n(.*?)\n?</folded_history>", text_of(messages), re.DOTALL)
    return found[1] if found else ""


def record_of(history, budget=4000, **settings):
    return record_in(ctxfold.fit(history, budget=budget, **settings).messages)


def line_with(record, words):
    return next(line for line in LINE_START.split(record) if words in line)


def false_lines(fitted, history, format_name):
    """The lines of the record that are not, apart from its marks, text of the message that their ref names."""
    by_ref = {
        fate.ref: FORMATS[format_name].read(message, METER)
        for fate, message in zip(fitted.report.messages, history, strict=True)
    }
    lines = (line.rstrip("\n") for line in LINE_START.split(record_in(fitted.messages)) if line.startswith(("m", "→")))
    return [line for line in lines if not _is_true(line, by_ref)]


def _is_true(line, by_ref):
    if speech := SPEECH.fullmatch(line):
        message = by_ref[speech[1]]
        role = {"用户": "user", "助手": "assistant", "系统": "system", "notice": "user", "通知": "user"}.get(
            speech[2], speech[2]
        )
        return message.role == role and _stands_in(speech[3], message.text, message.attachments)
    answer = RESULT.search(line)
    asking = line[: answer.start()] if answer else line
    if asking:
        ref, name, arguments = re.fullmatch(r"(m\d+) ([^(]*)\((.*)\)", asking, re.DOTALL).groups()
        message = by_ref[ref]
        calls = [_decoded(call.arguments) for call in message.calls if " ".join(call.name.split()) == name]
        command, _, remark = arguments.rpartition(" # ")  # a command is followed by what it is for
        ways = ([arguments], [command, remark], arguments.split("…"))
        if not any(all(_stands_in(part, text) for part in way) for text in calls or [message.text] for way in ways):
            return False
    return not answer or _is_true_of_result(answer, line[answer.end() :], by_ref)


def _is_true_of_result(answer, quoted, by_ref):
    ref, _, index = answer[1].partition(".")
    results = by_ref[ref].results
    quoted = re.sub(r"×\d+ ", "", quoted)  # how many lines of a log are alike
    given = results[int(index or 1) - 1] if results else by_ref[ref]
    if (answer[2] and answer[2] not in given.text) or (answer[3] and not given.is_error):
        return False
    for name in given.attachments:
        quoted = quoted.replace(f"[{name}]", "")
    if _is_json(given.text) and _stands_in(re.sub(r"\\[nrt]", " ", quoted), _decoded(given.text)):
        return True
    return any(_stands_in(quoted, text, given.attachments) for text in (given.text, _decoded(given.text))) or (
        _is_json(given.text)
        and set(_words(quoted.replace("…", " "))) - set(_words(_decoded(given.text))) <= _cut(quoted)
    )


def _stands_in(quoted, text, attachments=()):
    """Whether the pieces between the cuts stand in the text, in order. Only spaces and punctuation may differ."""
    for name in attachments:
        quoted = quoted.replace(f"[{' '.join(name[:200].split())}]", "")
    whole, position = "".join(_words(text)), 0
    for piece in MARKS.sub("", quoted).replace("&lt;", "<").split("…"):
        if (position := whole.find("".join(_words(piece)), position)) < 0:
            return False
    return True


def _cut(quoted):
    """The words that a cut has shortened."""
    return set(re.findall(r"([^\W_]+)\W*…", quoted))


def _words(text):
    return re.findall(r"[^\W_]+", text)


def _is_json(text):
    return _decoded(text) != text


def _decoded(text):
    def flat(value):
        if isinstance(value, dict):
            return " ".join(f"{key} {flat(inner)}" for key, inner in value.items())
        if isinstance(value, list):
            return " ".join(map(flat, value))
        return value if isinstance(value, str) else json.dumps(value)

    try:
        return flat(json.loads(text, parse_float=str))
    except ValueError:
        return text
