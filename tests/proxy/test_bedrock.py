"""boto3 through the proxy, to a Bedrock on loopback that verifies signatures."""

import json
import subprocess
from itertools import pairwise

import boto3
import httpx
import pytest
from botocore.config import Config
from botocore.exceptions import ClientError
from click.testing import CliRunner

from ctxfold.cli import main
from ctxfold.proxy.signing import Signer
from ctxfold.settings import RECALL_TOOL
from tests.chats import prose
from tests.conftest import NO_CLOUD
from tests.proxy.bedrock_provider import API_KEY, KEY_ID, REGION, SECRET, BedrockProvider
from tests.proxy.provider import Say
from tests.proxy.servers import PATIENCE, eventually, running, served
from tests.proxy.test_run import ctxfold_run

MODEL, TOKEN = "eu.anthropic.claude-opus-5-5", "dummy-token"
KEYS = {"AWS_ACCESS_KEY_ID": KEY_ID, "AWS_SECRET_ACCESS_KEY": SECRET, "AWS_REGION": REGION}
FACT = "the heron nests by the old sluice"
everywhere = pytest.mark.parametrize(("api", "stream"), [(a, s) for a in ("converse", "invoke") for s in (False, True)])


@pytest.fixture
def provider():
    provider = BedrockProvider()
    with running(provider) as provider.url:
        yield provider


@pytest.fixture
def signing(proxy, provider):
    """Starts a proxy that signs, and gives its URL with the token."""

    def start(variables=KEYS, **keywords):
        signers = {provider.url: Signer(httpx.URL(provider.url), variables)}
        return f"{proxy(signers=signers, access_token=TOKEN, **keywords)}/token/{TOKEN}"

    return start


class Agent:
    """Its own key is one that Bedrock does not know."""

    def __init__(self, url, api="converse", stream=False, key="AKIDDUMMYCLIENT"):
        keys = {"aws_access_key_id": key, "aws_secret_access_key": "dummy-secret-of-the-client"}
        config = Config(retries={"total_max_attempts": 1}, proxies={}, parameter_validation=False)
        self.client = boto3.Session(**keys).client("bedrock-runtime", REGION, endpoint_url=url, config=config)
        self.api, self.stream, self.history, self.model = api, stream, [], MODEL

    def says(self, role, text):
        self.history.append({"role": role, "content": [{"text": text}] if self.api == "converse" else text})

    def ask(self, text):
        """The text of the last reply, after any calls."""
        self.says("user", text)
        while True:
            content, results = getattr(self, f"_{self.api}")()
            self.history.append({"role": "assistant", "content": content})
            if not results:
                return " ".join(block["text"] for block in content if "text" in block)
            self.history.append({"role": "user", "content": results})

    def _converse(self):
        tools = {"tools": [{"toolSpec": {"name": "read", "inputSchema": {"json": {"type": "object"}}}}]}
        request = {
            "modelId": self.model,
            "messages": self.history,
            "system": [{"text": "Be exact."}],
            "toolConfig": tools,
        }
        if self.stream:
            content = _converse_content(self.client.converse_stream(**request)["stream"])
        else:
            content = self.client.converse(**request)["output"]["message"]["content"]
        calls = [block["toolUse"] for block in content if "toolUse" in block]
        return content, [
            {"toolResult": {"toolUseId": call["toolUseId"], "content": [{"text": prose(str(call["input"]), 4)}]}}
            for call in calls
        ]

    def _invoke(self):
        body = {"anthropic_version": "bedrock-2023-05-31", "max_tokens": 99, "messages": self.history}
        request = {"modelId": self.model, "body": json.dumps(body | {"tools": [{"name": "read", "input_schema": {}}]})}
        if self.stream:
            chunks = self.client.invoke_model_with_response_stream(**request)["body"]
            content = _claudes_content(json.loads(each["chunk"]["bytes"]) for each in chunks)
        else:
            content = json.load(self.client.invoke_model(**request)["body"])["content"]
        calls = [block for block in content if block["type"] == "tool_use"]
        return content, [
            {"type": "tool_result", "tool_use_id": call["id"], "content": prose(str(call["input"]), 4)}
            for call in calls
        ]


def _converse_content(events):
    content = []
    for fields in (fields for event in events for fields in event.values() if "contentBlockIndex" in fields):
        if fields["contentBlockIndex"] == len(content):
            content.append(fields.get("start", {}))
        block, delta = content[fields["contentBlockIndex"]], fields.get("delta", {})
        if "reasoningContent" in delta:
            block = block.setdefault("reasoningContent", {}).setdefault("reasoningText", {})
        for key, piece in (delta.get("reasoningContent") or delta.get("toolUse") or delta).items():
            holder = block.get("toolUse", block)
            holder[key] = holder.get(key, "") + piece
    for call in (block["toolUse"] for block in content if "toolUse" in block):
        call["input"] = json.loads(call["input"])
    return content


def _claudes_content(events):
    content = []
    for event in events:
        if event["type"] == "content_block_start":
            content.append(event["content_block"])
        elif event["type"] == "content_block_delta":
            block = content[event["index"]]
            block |= {key: block.get(key, "") + piece for key, piece in event["delta"].items() if key != "type"}
    for call in (block for block in content if "partial_json" in block):
        call["input"] = json.loads(call.pop("partial_json"))
    return content


def with_past(agent):
    agent.says("user", "Tell me a story.")
    agent.says("assistant", f"{prose(1, 9)} Then {FACT}. {prose(2, 9)}")
    for number in range(30):
        agent.says("user", f"Tell me of day {number}.")
        agent.says("assistant", prose(number + 3, 9))
    return agent


def in_turn(provider, replies):
    remaining = iter(replies)
    provider.script = lambda seen: next(remaining, Say("Done.", thinking="Fine."))


def continues(later, earlier):
    return later.messages[: len(earlier.messages)] == earlier.messages


@pytest.mark.parametrize("stream", [False, True])
def test_two_hundred_tool_turns(signing, provider, lines, stream):
    in_turn(provider, (Say(calls=[("read", {"page": page})], thinking="The next.") for page in range(200)))
    agent = Agent(signing(budget=6000), stream=stream)

    assert agent.ask("Read all pages, and never skip one.") == "Done."
    assert (len(agent.history), len(provider.seen), provider.refused) == (402, 201, [])
    assert max(seen.tokens for seen in provider.seen) <= 6000
    assert all(b"never skip one" in seen.content for seen in provider.seen)
    eventually(lambda: len(lines()) == 201)
    folds = sum(line["action"] == "folded" for line in lines())
    assert 3 <= folds == sum(not continues(new, old) for old, new in pairwise(provider.seen)) < 30
    assert len({(line["namespace"], line["conversation"]) for line in lines()}) == 1


@everywhere
def test_an_overflow_is_folded_and_sent_again(signing, provider, api, stream):
    provider.window = 4000
    assert with_past(Agent(signing(), api, stream)).ask("Go on.") == "Noted."
    assert set(provider.refused) == {"overflow"}


@everywhere
def test_the_recall_tool_is_answered_out_of_the_clients_sight(signing, provider, api, stream):
    agent = with_past(Agent(signing(budget=3000, recall_tool=True), api, stream))
    in_turn(provider, [Say("Let me look.", [(RECALL_TOOL, {"query": "heron"})], "Hm."), Say("There.", thinking="Ah.")])

    assert agent.ask("Go on.") == "Let me look. There."
    assert FACT in provider.seen[1].last and RECALL_TOOL not in json.dumps(agent.history)
    assert agent.ask("Good.") == "Done."
    assert continues(provider.seen[2], provider.seen[1]) and provider.refused == []


@pytest.mark.parametrize(("model", "points"), [(MODEL, 2), ("us.meta.llama4-scout-17b-instruct-v1:0", 0)])
def test_cache_points_are_added_only_for_claude(signing, provider, model, points):
    agent = Agent(signing(cache_markers=True))
    agent.model = model
    assert agent.ask("Hello.") == "Noted." and provider.seen[0].content.count(b'"cachePoint"') == points


def test_an_arn_is_signed_as_it_is_sent(signing, provider):
    agent = with_past(Agent(signing(budget=3000)))
    agent.model = "arn:aws:bedrock:eu-west-1:123456789012:application-inference-profile/abc"
    assert agent.ask("Go on.") == "Noted." and provider.seen[0].tokens < 3500


def test_callers_are_told_apart_by_their_key_ids(signing, lines):
    url = signing()
    for number, key in enumerate(("AKIDDUMMYANN", "AKIDDUMMYANN", "AKIDDUMMYBOB")):
        Agent(url, key=key).ask(f"Hello {number}.")
    eventually(lambda: len(lines()) == 3)
    assert len({line["namespace"] for line in lines()}) == 2


@pytest.mark.parametrize("path", ["", "/token/wrong"])
def test_nothing_is_signed_without_the_token(signing, provider, path):
    with pytest.raises(ClientError, match=r"UnrecognizedClientException.*access token"):
        Agent(signing().partition("/token/")[0] + path).ask("Hello.")
    assert provider.seen == []


def test_missing_credentials_are_named(signing, provider):
    with pytest.raises(ClientError, match="no credentials for AWS"):
        Agent(signing({"AWS_REGION": REGION})).ask("Hello.")
    assert provider.seen == []


def test_an_api_key_is_passed_on(proxy, provider):
    body = {"messages": [{"role": "user", "content": [{"text": "Hello."}]}]}
    headers = {"authorization": f"Bearer {API_KEY}"}
    response = httpx.post(f"{proxy(budget=3000)}/model/{MODEL}/converse", json=body, headers=headers, trust_env=False)
    assert response.status_code == 200 and "x-ctxfold-tokens-after" in response.headers


def test_serve_signs_only_when_asked_and_behind_a_token(provider, monkeypatch):
    refused = CliRunner().invoke(main, ["serve", "--sign-aws", "--upstream", provider.url])
    assert refused.exit_code and "--sign-aws needs an access token" in refused.output
    for name, value in {**KEYS, "CTXFOLD_ACCESS_TOKEN": TOKEN}.items():
        monkeypatch.setenv(name, value)
    with served(provider.url, "--sign-aws") as server:
        assert Agent(f"{server.url}/token/{TOKEN}").ask("Hello.") == "Noted."
    assert TOKEN not in provider.seen[0].target + str(provider.seen[0].headers)


def test_run_signs_for_its_child(provider, tmp_path):
    program = f"""
import json, os, urllib.request
body = {{"anthropic_version": "1", "max_tokens": 9, "messages": [{{"role": "user", "content": "Hello."}}]}}
url = os.environ["ANTHROPIC_BEDROCK_BASE_URL"] + "/model/{MODEL}/invoke"
request = urllib.request.Request(url, json.dumps(body).encode(), {{"content-type": "application/json"}})
print(json.load(urllib.request.urlopen(request))["content"][0]["text"])"""
    variables = KEYS | NO_CLOUD | {"CLAUDE_CODE_USE_BEDROCK": "1", "ANTHROPIC_BEDROCK_BASE_URL": provider.url}
    ended = subprocess.run(**ctxfold_run(tmp_path, program, **variables), capture_output=True, timeout=PATIENCE)
    assert (ended.stdout, provider.refused) == ("Noted.\n", [])
