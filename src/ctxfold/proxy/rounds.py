"""Sending a fitted request and relaying its reply, in as many rounds with the upstream as that takes."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator, Iterable
from dataclasses import replace
from functools import partial
from urllib.parse import quote

import httpx

from ctxfold.errors import ModelError
from ctxfold.formats.streams import EventStream, load_object
from ctxfold.formats.tools import StreamedCalls, unwrap_calls
from ctxfold.formats.usage import request_tokens
from ctxfold.history import Json
from ctxfold.models.usage import Reply, least_output
from ctxfold.proxy.exchange import BODY_HEADERS, Exchange, content_type_of
from ctxfold.proxy.kept_replies import note_ending
from ctxfold.proxy.learned_limits import store_limit
from ctxfold.proxy.overflow import STATUSES, complaints_in
from ctxfold.proxy.turn import MOST_RECALL_ROUNDS, Attempt, Turn
from ctxfold.proxy.upstream import RawHeaders, as_refusal, end_to_end
from ctxfold.proxy.usage import reply_in
from ctxfold.text.json_codec import encode_json

_QUOTED_BYTES = 500


class UpstreamRounds:
    """The calls to the upstream for one request. A method that takes a response says if another follows."""

    def __init__(self, exchange: Exchange, turn: Turn, attempt: Attempt) -> None:
        self._exchange, self._turn, self._client = exchange, turn, exchange.client
        self._api, self._attempt = turn.request.api, attempt
        self._splice = self._api.splice(hides=turn.request.hides)
        # Only a splice that hides recall calls puts a stream's reply together. If ours does not, a second one listens.
        self._listener = self._api.splice(hides=True) if turn.keeps_reply and not turn.request.hides else None
        self._stream = EventStream()
        self._replies: list[Json] = []
        self._shown_id: str | None = None  # of the reply, if the provider keeps it

    async def run(self) -> None:
        again, usages = True, list[tuple[object, Attempt]]()
        try:
            while again:
                sent, self._splice.usage = self._attempt, {}
                try:
                    async with self._exchange.send(sent.content, is_further=bool(usages)) as response:
                        again = await self._take(response)
                finally:
                    usages.append((self._splice.usage, sent))
        finally:  # last, so that no reply waits for the store
            await self._exchange.record_usage(usages, self._turn.place.settings.model or "")

    async def _take(self, response: httpx.Response) -> bool:
        if self._turn.request.route.counts:
            await self._exchange.relay(response, self._own_headers())
            return False
        kind = content_type_of(response)
        streamed = response.is_success and self._turn.request.streams
        if response.is_success and (stream := self._api.stream(kind, streamed)):
            self._stream = self._stream if self._client.started else stream
            return await self._take_stream(response)
        if streamed and kind != "application/json" and not self._client.started:  # no stream that we can read
            await self._exchange.relay(response, self._own_headers())
            return False
        return await self._take_body(response)

    async def _take_body(self, response: httpx.Response) -> bool:
        turn, content = self._turn, await response.aread()
        reply = load_object(content) or {}
        if not response.is_success or reply.get("error"):
            if await self._prepare_retry(response.status_code, self._api.error_in(reply) or content):
                return True
        elif reply and not self._client.started:
            names = self._attempt.fitted.callable_tools
            if names and unwrap_calls(self._api.wire, self._api.messages(reply), names):
                content = encode_json(reply)
            self._replies.append(reply)
            self._splice.usage = self._api.usage(reply)
            if await self._act_on_reply(reply, cut_short=self._api.is_cut_short(reply)):
                return True
            if turn.request.hides and (joined := self._api.joined(self._replies)) != reply:
                content = encode_json(joined)
        if self._client.started:
            said = f"the upstream answered {response.status_code}: {content[:_QUOTED_BYTES].decode(errors='replace')}"
            error = reply if reply.get("error") else self._api.error("api_error", said)
            await self._client.finish(self._stream.end(self._api.error_event(error)))
        else:
            await self._client.whole(response.status_code, self._headers(response), content)
        return False

    async def _take_stream(self, response: httpx.Response) -> bool:
        splice, stream = self._splice, self._stream
        stream.start_round()
        splice.next_round(may_go_on=self._attempt.draft.rounds < MOST_RECALL_ROUNDS)
        if self._listener:
            self._listener.next_round(may_go_on=False)
        whole = self._listener or splice
        if not self._client.started:
            await self._client.start(response.status_code, self._headers(response))
            self._client.in_events = stream.is_sse
        again: bool | None = None  # until the reply has ended
        async for events in self._events(response):
            shown: list[bytes] = []
            for event, text in events:
                data = load_object(text)
                if data and not splice.began and (error := self._api.error_in(data)):
                    if await self._prepare_retry(200, error):
                        await self._client.write(b"".join(shown))
                        splice.usage = {}
                        return True
                    splice.began = True  # the client gets this error, and so no later one is retried
                event = self._shown(event, text, data)
                if splice.ended and again is None:  # first, since the client's next request may follow at once
                    await self._client.write(b"".join(shown))
                    shown, again = [], await self._act_on_reply(whole.reply(), cut_short=splice.cut_short)
                shown.append(b"" if again else stream.framed(event))
            await self._client.write(b"".join(shown))
            self._client.answered = again is False
        if again is None:  # some servers send no last event
            again = await self._act_on_reply(whole.reply(), cut_short=splice.cut_short)
        if not again:
            await self._client.finish(stream.end())
        return again

    async def _events(self, response: httpx.Response) -> AsyncIterator[Iterable[tuple[bytes, bytes]]]:
        """The events of each chunk, each with its data. Calls of folded tools come unwrapped, at the end."""
        stream, names = self._stream, self._attempt.fitted.callable_tools
        calls = StreamedCalls[tuple[bytes, bytes]](self._api, names)

        def passes(event: tuple[bytes, bytes]) -> bool:
            return not (names and event[1] and calls.holds(event, load_object(event[1]) or {}))

        async for chunk in response.aiter_bytes():
            yield filter(passes, stream.read(chunk))
        yield calls.released(lambda _, data: (stream.event(data), encode_json(data)))

    def _shown(self, event: bytes, text: bytes, data: Json | None) -> bytes:
        if data is None:
            self._splice.ended |= text == b"[DONE]"
            return event
        if self._listener:
            self._listener.take(data)
        shown = self._splice.take(data)
        if self._attempt.asks_for_usage and self._api.is_only_usage(data):
            return b""
        return event if shown is data else b"" if shown is None else self._stream.event(shown)

    async def _prepare_retry(self, status: int, error: bytes) -> bool:
        """Changes the request so that it may not get this error again. False if nothing changed."""
        refused, again = self._attempt, None
        if status in STATUSES or complaints_in(status, error):
            step = partial(self._turn.after_error, refused=refused, status=status, error=error)
            again = await self._exchange.attempt(self._turn, step)
        if not again or again.content == refused.content:
            self._attempt = replace(refused, guess=None)
            return False
        self._attempt = again
        self._exchange.line.retries += 1
        return True

    async def _act_on_reply(self, reply: Json, *, cut_short: bool) -> bool:
        """Learns from a reply, and stores it or answers its recall calls."""
        exchange, turn, sent, api = self._exchange, self._turn, self._attempt, self._api
        tokens = request_tokens(api.usage_of_request(reply))
        if tokens and sent.is_as_fitted and sent.fitted.is_corrected_by(tokens):
            await exchange.work(turn, lambda chat: chat.learn(tokens, sent.fitted))
        if guess := sent.guess:
            await exchange.work(turn, lambda chat: store_limit(turn.lessons, most_input=guess))
        if sent.fitted.wants_notes:
            ask, loop = partial(self._ask_for_notes, sent.content), asyncio.get_running_loop()
            await exchange.work(turn, lambda chat: chat.take_notes(sent.fitted, ask, loop))
        if turn.keeps_reply:
            await exchange.work(turn, lambda chat: turn.store_reply(chat, sent, reply))
        goes_on = turn.request.hides and await self._answer_calls(reply, cut_short=cut_short)
        if turn.request.hides and (kept := api.kept_id(turn.request.body, reply)):
            shown = self._shown_id = (self._client.started and self._shown_id) or kept
            if not goes_on and ((unanswered := api.recall_calls(reply)) or shown != kept):
                await exchange.with_store(lambda store: note_ending(store, shown, kept, unanswered))
        return goes_on

    async def _ask_for_notes(self, sent: bytes, prompt: str) -> Reply:
        """Sends the request again with one more message, so the provider reads it from its cache.

        It has the caller's own headers, which are never stored. An error quotes nothing of the upstream's, since that
        may repeat a key or the conversation in the log.
        """
        api, least = self._api, least_output(self._turn.place.settings.model)
        asking = encode_json(api.followed_by(load_object(sent) or {}, prompt, least))
        try:
            async with self._exchange.send(asking, is_further=True) as response:
                content = await response.aread()
        except httpx.HTTPError as error:
            raise ModelError(str(as_refusal(error))) from None
        if not response.is_success:
            raise ModelError(f"the upstream answered {response.status_code}")
        reply, cut_short = reply_in(api, content_type_of(response), content)
        return Reply(api.text(reply), cut_short, usage=api.usage(reply), calls_a_tool=bool(api.calls(reply)))

    async def _answer_calls(self, reply: Json, *, cut_short: bool) -> bool:
        exchange, turn, sent, api = self._exchange, self._turn, self._attempt, self._api
        if cut_short or not api.recall_calls(reply):
            return False
        calls_client = api.calls_client(reply)
        if sent.draft.rounds >= MOST_RECALL_ROUNDS and not calls_client:
            return False
        answered = await exchange.attempt(turn, lambda chat: turn.with_answers(chat, sent, reply))
        self._attempt = answered or turn.with_failed_lookup(sent, reply)
        exchange.line.recall_rounds = self._attempt.draft.rounds
        return not calls_client  # if so, the answers wait in the log for the client's own

    def _headers(self, response: httpx.Response) -> RawHeaders:
        return end_to_end(response.headers.raw, BODY_HEADERS) + self._own_headers()

    def _own_headers(self) -> RawHeaders:
        report, conversation = self._attempt.fitted.result.report, self._turn.place.conversation
        fields = {"tokens-before": report.tokens_before, "tokens-after": report.tokens_after, "id": conversation}
        fields["unfitted"] = self._exchange.line.unfitted
        return [(f"x-ctxfold-{name}".encode(), quote(str(value)).encode()) for name, value in fields.items() if value]
