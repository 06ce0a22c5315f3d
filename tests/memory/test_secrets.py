import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ctxfold import ConfigError, Conversation
from ctxfold.formats import FORMATS
from ctxfold.text.secrets import mask_secrets
from tests.chats import assistant, call, prose, result, small_talk, system, text_of, user
from tests.core.promises import METER
from tests.memory.samples import KEY, PEM, PEM_BODY, noise, stored
from tests.stores.make_fixture import embed

ISSUED = [
    KEY,
    PEM,
    "sk-" + "proj-" + noise(20) + "_-" + noise(40),
    "sk-" + "0a1b" * 8,
    "sk_" + "live_" + noise(24),
    "ghp" + "_" + noise(36),
    "github" + "_pat_" + noise(22) + "_" + noise(59),
    "glpat" + "-" + noise(20),
    "xoxb" + "-1234567890-1234567890123-" + noise(24),
    "AKIA" + noise(16).upper(),
    "AIza" + noise(35),
    "hf" + "_" + noise(34),
    "LTAI" + noise(20),
    "eyJ" + noise(20) + ".eyJ" + noise(40) + "." + noise(43),
]


@pytest.mark.parametrize("secret", ISSUED, ids=lambda secret: secret[:6])
@pytest.mark.parametrize("frame", ["{}", "Use {}.", "密钥{}别外传", "x\n{}\ny", "(`{}`)"])
def test_an_issued_key_is_masked_wherever_it_stands(secret, frame):
    assert mask_secrets(frame.format(secret)) == frame.format("[secret]")
    assert mask_secrets(json.dumps(f"a\n{secret}")) == json.dumps("a\n[secret]")


@pytest.mark.parametrize(
    ("frame", "secret"),
    [
        ("postgresql://app:{}@db.internal:5432/shop", "tr0ub4dor"),
        ("redis://:{}@cache", "p@ss%20word"),
        ("curl -H 'Authorization: Bearer {}' /v1", noise(40)),
        ("Authorization: Basic {}", noise(22) + "=="),
        ("AWS_SECRET_ACCESS_KEY={}", noise(20) + "/" + noise(19)),
        ('{{"client_secret": "{}"}}', noise(32)),
        ("My API key is {}.", "0a1b" * 8),
        ("/maps?key={}&q=1", noise(30)),
        ("DB_PASSWORD='{}'", "Winter2026!"),
        ("DB_PASSWORD={}", "Tr0ub4dor&3xyz"),
        ("password: {}", "ab&9Kq2xLm"),
        ("My password is {}.", "Summer.2024x"),
        ("PASSWORD={} make", "john.doe1985"),
        ("password: {}", "$ecret123"),
        ('{{"password": "{}"}}', "a(b;9,Kq:2x|"),
        ("/login?password={}&user=ann", "Winter2026"),
        ("mysql://root:{}@db/x", "$ecret123"),
        ("mysql://root:{}@db/x", "$uper!Man"),
        ("数据库密码：{}，别忘了", "Winter2026!"),
        ("{}", "\n".join(PEM.splitlines()[:5])),
    ],
)
def test_a_secret_is_known_by_its_place(frame, secret):
    assert mask_secrets(frame.format(secret)) == frame.format("[secret]")


@pytest.mark.parametrize(
    "text",
    [
        "commit 8e41d3e2b7c94f0aa1d5e6f7c8b9a0d1e2f3a4b5, sha256:" + "ab12" * 16,
        "id 123e4567-e89b-12d3-a456-426614174000, toolu_" + noise(24) + ", call_" + noise(24),
        "pip install sk-learn-model-selection-tools for task-" + noise(24),
        "secret: /run/secrets/db-credentials-2026 and private_key = ~/.ssh/id_ed25519_work_2026",
        '{"next_page_token": "' + noise(30) + '", "max_tokens": 4096, "primary_key": "' + noise(24) + '"}',
        'api_key = os.environ["OPENAI_API_KEY"]; token = self.lexer2.next_token(); password = hash_sha256(raw)',
        "https://example.com:8080/users/@ann, git@example.com:a/b.git, postgres://app:${PASSWORD}@db",
        "mysql://root:$DB2_PASSWORD@db, mysql://root:$pass@db, password=$DB2_PASSWORD, password: '${DB2_PASSWORD}'",
        "password = form.password1; connect(password=config.value,port=5432); password = self.db2.value",
        "if line == '-----BEGIN " + "PRIVATE KEY-----': return",
    ],
)
def test_ids_hashes_paths_and_code_are_no_secrets(text):
    assert mask_secrets(text) == text


@pytest.mark.fuzz
@given(st.lists(st.sampled_from([*ISSUED, "token=", "://", ":", "@", " ", "\n", "a1" * 9]) | st.text(max_size=4)))
def test_no_key_between_spaces_is_left_whatever_surrounds_it(pieces):
    masked = mask_secrets(" ".join(pieces))
    assert not [secret for secret in ISSUED if secret in masked]


def leaks(text):
    text = text if isinstance(text, str) else text.decode(errors="replace")
    return [secret for secret in (KEY[13:], *PEM_BODY) if secret.lower() in text.lower()]


HISTORY = [
    system(f"You bill with {KEY}."),
    user(f"Deploy with {KEY} please."),
    call("c1", "shell", command=f"export KEY={KEY}", api_key=noise(24, "named")),
    result("c1", f"{prose(1, 20)}\n{PEM}\n{prose(2, 20)}"),
    assistant("Deployed."),
]


def test_no_secret_reaches_a_summarizer_or_an_embedder():
    seen = []

    def summarize(prompt):
        seen.append(prompt)
        return "The user had something deployed."

    models = {"summarizer": summarize, "embedder": lambda texts: seen.extend(texts) or embed(texts)}
    with Conversation(budget=3000, summarizer_digests=True, **models) as chat:
        chat.fit([*HISTORY, *small_talk(30), user(f"What did I deploy with {KEY}?")])
        chat.search(KEY)
        assert KEY in chat.expand("m1")
    assert sum("Deploy with [secret] please" in text for text in seen) >= 2 and leaks("".join(seen)) == []


def test_redact_keeps_secrets_out_of_the_store_and_sends_hot_messages_as_given(chat, location):
    here, history = chat("a", store=location, redact="secrets", embedder=embed), [*HISTORY, user("Thanks.")]
    assert here.fit(history).messages == history
    assert chat("a", store=location, redact="secrets").fit(history).messages == history
    here.pin(f"Never print {KEY}.")
    history += [*small_talk(40), user("What did I deploy with, earlier?")]
    fitted = here.fit(history, documents=[f"The spare is {KEY}"])
    assert fitted.report.folded and fitted.messages[0] == history[0] and leaks(text_of(fitted.messages[1:])) == []
    assert here.expand(here.search("deploy please")[0].ref) == "Deploy with [secret] please."
    assert leaks(stored(location)) == [] and noise(24, "named").lower().encode() not in stored(location)


def test_appended_messages_and_a_request_that_is_passed_back_are_sent_as_given(chat, path):
    appended = chat(redact="secrets", user=None)
    for message in HISTORY:
        appended.append(message)
    assert appended.fit().messages == HISTORY
    looped = chat(redact="secrets", user=None, budget=2500)
    sent = looped.fit([*small_talk(30), *HISTORY[1:2]]).messages
    again = looped.fit([*sent, assistant("Deployed."), user("Thanks.")]).messages
    assert again[: len(sent)] == sent and KEY in text_of(again) and leaks(stored(path)) == []


@pytest.mark.parametrize("budget", [900, 1500, 2500])
def test_the_budget_holds_for_the_secrets_that_are_sent(budget):
    history = [user("Check these keys.")]
    with Conversation(budget=budget, redact="secrets") as chat:
        for turn in range(4):
            history += [call(f"c{turn}"), result(f"c{turn}", PEM), assistant("Fine."), user(f"And this? {PEM}")]
            fitted = chat.fit(history)
            assert sum(FORMATS["openai"].read(message, METER).tokens for message in fitted.messages) <= budget


def test_a_function_masks_texts_and_leaves_a_messages_structure(chat, path):
    image = {"type": "image_url", "image_url": {"url": "data:image/png;base64,user0000"}}
    history = [user([{"type": "text", "text": "The user is 王小明."}, image]), call("user1", "user", who="王小明")]
    history += [result("user1", "One user.")]
    history[1]["tool_calls"][0]["function"]["arguments"] = json.dumps({"who": "王小明"})  # as escapes
    here = chat("a", redact=lambda text: text.replace("user", "X").replace("王小明", "Y"))
    assert here.fit(history).messages == history
    expected = [user([{"type": "text", "text": "The X is Y."}, image]), call("user1", "user", who="Y")]
    assert chat("a").fit().messages == [*expected, result("user1", "One X.")]


def test_a_function_masks_a_speakers_name_and_the_keys_of_arguments(chat, path):
    roles = {"bo@x.org": 1, "cy@x.org": 2}
    history = [{**user("Share it."), "name": "ann@x.org"}, call("c1", "share", roles=roles), result("c1", "Done.")]
    assert chat("a", redact=lambda text: re.sub(r"\S+@\S+", "[email]", text)).fit(history).messages == history
    assert b"@x.org" not in stored(path)
    named, called, _ = chat("a").fit().messages
    assert named["name"] == "_email_" and called == call("c1", "share", roles={"[email]": 1, "[email] 2": 2})


def test_a_calls_arguments_are_masked_as_numbers_in_pairs_and_after_flags(chat, path):
    def arguments(card, pin, password):
        env = [{"name": "DB_PASS", "value": password}, {"name": "PORT", "value": 5432}]
        return {"card": card, "pin": pin, "password": password, "env": env, "argv": ["--password", password, "up"]}

    history = [user("Pay."), call("c1", "pay", **arguments(int("4242" * 4), 4821, "a(b; 9,K")), result("c1", "Paid.")]
    assert chat("a", redact="secrets").fit(history).messages == history
    assert chat("a").fit().messages[1] == call("c1", "pay", **arguments(*["[secret]"] * 3))


def test_a_card_and_its_codes_cross_to_no_other_chat(chat):
    chat("a").fit([user(f"I always pay with {' '.join(['4242'] * 4)}, CVC 913. 我的支付密码是135790。")])
    other = chat("b")
    crossed = text_of(other.fit([user("Which card do I always pay with?")]).messages) + other.expand("c1.m1")
    assert "always pay with [secret]" in crossed and not re.search("4242|913|135790", crossed)


@pytest.mark.parametrize("redact", [lambda text: None, lambda text: int(text)])
def test_a_function_that_fails_stores_nothing(chat, path, redact):
    with pytest.raises(ConfigError, match="nothing was stored") as caught:
        chat(redact=redact).fit([user(KEY)])
    assert leaks(str(caught.value)) == leaks(stored(path)) == []


def test_a_wrong_value_says_what_redact_takes():
    with pytest.raises(ConfigError, match="redact must be secrets, or a function"):
        Conversation(redact="emails")
