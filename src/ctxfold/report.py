"""What a fit returns. The details of a report are worked out when they are first read."""

from __future__ import annotations

import math
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, dataclass, field
from functools import cached_property
from typing import Any, Literal

from ctxfold.errors import InputError, RefError
from ctxfold.explain import Explanation, FittedRequest, explain
from ctxfold.folding import refs
from ctxfold.folding.essentials import TOO_LARGE
from ctxfold.folding.layout import text_in_view
from ctxfold.folding.pins import detected_pins
from ctxfold.folding.plan import PlanInput
from ctxfold.folding.planner import Outcome
from ctxfold.folding.retention import NOT_COUNTED, Missing, measure_retention, users_messages
from ctxfold.history import Entry, Json
from ctxfold.models.usage import SummarizerUsage

MOST_LISTED = 10
_PICKLED = ("_retention", "_users", "_originals")
_QUOTED_REF = re.compile(r"(?:^|→ )(m\d+)[ .:]", re.MULTILINE)


@dataclass(frozen=True, slots=True)
class Fate:
    """What happened to one message of the history."""

    ref: str  # empty for a system message at the front
    role: str
    action: Literal["kept", "reduced", "dropped", "folded", "recalled"]
    reason: str
    tokens_before: int
    tokens_after: int


class Report:
    """Tokens are the model's: our count, times the margin or the ratio learned from reported usage."""

    def __init__(
        self,
        inputs: PlanInput,
        outcome: Outcome,
        system: Any,
        warnings: Sequence[str],
        summarizer: SummarizerUsage | None = None,
        tools: Any = None,
        expand_elsewhere: Callable[[str], str] | None = None,
    ) -> None:
        self._expand_elsewhere = expand_elsewhere  # for the refs of the user's other chats
        self._inputs, self._plan, self._request, log = inputs, outcome.plan, outcome.request, inputs.log
        # The log moves on, and the report must not.
        moment = log.line, len(log.line), log.dropped, log.count, inputs.remembered
        self._fitted = FittedRequest(inputs, outcome.plan, outcome.request, *moment, system, tools)
        self._pins, self._warnings = list(log.given.values()), warnings
        self.budget: int = inputs.limits.stated_budget
        self.folded: bool = outcome.folded
        self.folded_tools: tuple[str, ...] = inputs.tools_folded.names  # those that are sent by name alone
        self.summarizer = summarizer
        self.tokens_after: int = self._scaled(outcome.tokens)

    @cached_property
    def tokens_before(self) -> int:
        return self._scaled(sum(self._parts_before.values()))

    @property
    def compression_ratio(self) -> float:
        """The share of tokens saved."""
        return max(1 - self.tokens_after / self.tokens_before, 0.0) if self.tokens_before else 0.0

    @cached_property
    def layers(self) -> dict[str, int]:
        """The tokens of the request, by layer. They add up to `tokens_after`."""
        inputs, request = self._inputs, self._request
        layers = {
            "system": self._scaled(inputs.system_tokens),
            "tools": self._scaled(inputs.tool_tokens),
            "documents": self._scaled(request.document_tokens),
            "warm": self._scaled(request.warm_tokens),
            "hot": 0,
            "recalled": self._scaled(request.recalled_tokens),
            **({"context": self._scaled(inputs.context_tokens)} if inputs.context else {}),
        }
        rest = self.tokens_after - sum(layers.values())
        layers["hot" if rest >= 0 else max(layers, key=layers.__getitem__)] += rest
        return layers

    @cached_property
    def layers_before(self) -> dict[str, int]:
        return {name: self._scaled(tokens) for name, tokens in self._parts_before.items()}

    @cached_property
    def messages(self) -> list[Fate]:
        """One for each message of the history, in order."""
        sizes = (self._scaled(message.tokens) for message in self._inputs.opening)
        opening = [Fate("", "system", "kept", "system prompt", size, size) for size in sizes]
        recalled = {ref.partition(".")[0] for excerpts in self._plan.recalled.values() for ref in excerpts.refs}
        return opening + [self._fate(entry, recalled) for entry in self._history()]

    @property
    def information_retention(self) -> float:
        """The share of the history's exact values, standing instructions and findings that the request still shows."""
        return self._retention[0]

    @property
    def missing(self) -> list[Missing]:
        """Those that it does not show."""
        return self._retention[1]

    @property
    def not_counted(self) -> str:
        """What `information_retention` does not look at, and so may be gone when it reads 1."""
        return NOT_COUNTED

    @property
    def user_retention(self) -> float:
        """The share of the user's own messages that the request shows whole."""
        return sum(self._users.values()) / len(self._users) if self._users else 1.0

    @property
    def missing_user_messages(self) -> list[str]:
        """The refs of the others."""
        return [ref for ref, in_view in self._users.items() if not in_view]

    @cached_property
    def warnings(self) -> list[str]:
        found = [*self._warnings, *(f"the history was mended: {reason}" for reason in self._request.mended)]
        found += self._too_large()
        fitted, fold = self._fitted, self._plan.fold
        if fold.cut == fitted.end > fitted.dropped and fitted.branch[fitted.end - 1] not in fold.kept:
            found.append(f"the latest round was folded: it is {TOO_LARGE}, and its calls cannot be shortened")
        return list(dict.fromkeys(found))

    def explain(self, text: str) -> Explanation:
        """Where the request has this text, or else which message holds it, why it is left out and what would help."""
        if "_inputs" not in vars(self):
            raise InputError("a report that was pickled or copied has no history to explain; ask the original")
        return explain(self._fitted, text)

    def to_dict(self) -> dict[str, Any]:
        """All of it, as plain values."""
        return {
            "budget": self.budget,
            "tokens_before": self.tokens_before,
            "tokens_after": self.tokens_after,
            "compression_ratio": self.compression_ratio,
            "information_retention": self.information_retention,
            "not_counted": self.not_counted,
            "user_retention": self.user_retention,
            "missing_user_messages": self.missing_user_messages,
            "folded": self.folded,
            "folded_tools": list(self.folded_tools),
            "layers_before": self.layers_before,
            "layers": self.layers,
            "summarizer": asdict(self.summarizer) if self.summarizer else None,
            "warnings": self.warnings,
            "messages": [asdict(fate) for fate in self.messages],
            "missing": [asdict(missing) for missing in self.missing],
        }

    def __getstate__(self) -> dict[str, Any]:
        """Pickled, it has all its details and the originals of its history, and nothing of the conversation."""
        self.to_dict()
        state = {name: value for name, value in vars(self).items() if name in _PICKLED or not name.startswith("_")}
        if "_originals" not in state:
            entries = (*self._inputs.documents, *map(self._inputs.log.entry, self._fitted.line))
            names = [ref for e in entries for ref in (e.ref, *map(e.result_ref, range(len(e.message.results))))]
            names += (*(refs.pin_ref(pin.number) for pin in self._pins), *(missing.ref for missing in self.missing))
            state["_originals"] = {ref: self._expand(ref) for ref in names}
        return state

    def _expand(self, ref: str) -> str:
        if (originals := vars(self).get("_originals")) is None:
            if self._expand_elsewhere and "c" in str(ref).lower():
                return self._expand_elsewhere(ref)
            return refs.expand(ref, self._inputs.log, self._fitted.branch)
        if refs.bare(ref) not in originals:
            raise RefError(f"{ref.strip()} names nothing in this conversation")
        return str(originals[refs.bare(ref)])

    def __repr__(self) -> str:
        return f"Report(tokens_before={self.tokens_before}, tokens_after={self.tokens_after}, budget={self.budget})"

    @cached_property
    def _parts_before(self) -> dict[str, int]:
        inputs, branch, ends = self._inputs, self._fitted.branch, (self._fitted.dropped, self._fitted.end)
        before, through = (inputs.log.tokens_through(branch[end - 1]) if end else 0 for end in ends)
        return {
            **({"context": inputs.context_tokens} if inputs.context else {}),
            "system": inputs.system_tokens,
            "tools": inputs.tools_folded.tokens if self.folded_tools else inputs.tool_tokens,
            "documents": sum(entry.message.tokens for entry in inputs.documents),
            "messages": through - before,
        }

    @cached_property
    def _retention(self) -> tuple[float, list[Missing]]:
        pins = [Missing(pin.text, refs.pin_ref(pin.number), "pin") for pin in self._pins]
        pins += (Missing(pin.text, pin.ref, "pin") for pin in detected_pins(self._inputs.log, self._fitted.line))
        return measure_retention(self._inputs.documents, list(self._history()), pins, self._shown)

    @cached_property
    def _users(self) -> dict[str, bool]:
        return users_messages(list(self._history()), self._shown)

    @cached_property
    def _shown(self) -> str:
        return f"{self._fitted.system or ''}\n{text_in_view(self._request.messages)}"

    def _too_large(self) -> Iterator[str]:
        inputs, reduced = self._inputs, defaultdict[str, dict[str, None]](dict)
        for short in self._plan.fold.shortened:
            entry = inputs.log.entry(short.entry)
            if short.reason != TOO_LARGE or (entry.depth < 0 and entry not in inputs.documents):
                continue
            if entry is inputs.request and short.result is None:
                yield f"the request ({entry.ref}) was reduced: it is {TOO_LARGE}"
            else:
                reduced["document" if entry.depth < 0 else "message"][entry.ref] = None
        for noun, names in reduced.items():
            if len(names) == 1:
                yield f"a {noun} ({_listed([*names])}) was reduced: it is {TOO_LARGE}"
            else:
                yield f"{len(names)} {noun}s ({_listed([*names])}) were reduced: together they are {TOO_LARGE}"

    @cached_property
    def _quoted(self) -> set[str]:
        return set(_QUOTED_REF.findall(self._plan.fold.warm))

    def _history(self) -> Iterator[Entry]:
        return map(self._inputs.log.entry, self._fitted.line[self._fitted.dropped :])

    def _fate(self, entry: Entry, recalled: set[str]) -> Fate:
        fold, message = self._plan.fold, entry.message
        shortened = self._plan.shortened.get(entry.number, {})
        role, before = message.role.value, self._scaled(message.tokens)
        if entry.depth < fold.cut and entry.number not in fold.kept:
            note = "; the record quotes from it" if entry.ref in self._quoted else ""
            if entry.ref in recalled:
                return Fate(entry.ref, role, "recalled", f"folded, and bears on the request{note}", before, 0)
            return Fate(entry.ref, role, "folded", f"among the oldest rounds{note}", before, 0)
        if entry.number in fold.dropped:
            return Fate(entry.ref, role, "dropped", "carries nothing", before, 0)
        if shortened:
            count = self._inputs.tokenizer.count
            whole = (count(message.text) if i is None else message.results[i].tokens for i in shortened)
            after = message.tokens - sum(whole) + sum(count(short.text) for short in shortened.values())
            reason = "; ".join(dict.fromkeys(short.reason for short in shortened.values()))
            return Fate(entry.ref, role, "reduced", reason, before, self._scaled(after))
        reason = "needed for the work under way" if entry.number in fold.kept else "fits"
        return Fate(entry.ref, role, "kept", reason, before, before)

    def _scaled(self, tokens: int) -> int:
        return math.ceil(tokens * self._inputs.limits.ratio - 1e-6)


def fitted_request(report: Report) -> FittedRequest:
    return report._fitted


def _listed(names: Sequence[str]) -> str:
    return ", ".join(names[:MOST_LISTED]) + ", …" * (len(names) > MOST_LISTED)


@dataclass(frozen=True)
class Result:
    """The request to send, as plain values in the format that came in."""

    messages: list[Json] = field(repr=False)
    system: Any = field(repr=False)
    tools: list[Json] | None = field(repr=False)
    report: Report

    def expand(self, ref: str) -> str:
        """The original of anything that was shortened or left out."""
        return self.report._expand(ref)
