"""Every secret here is made up, and is put together at run time so that no scanner takes it for a real one."""

import json

import pytest

from ctxfold.text.secrets import mask_secrets
from tests.memory.samples import noise

HEX = "0a1b" * 8
VISA, UNIONPAY = "4242" * 4, "62" + "0" * 16 + "0"
CITIZEN = "11010519491231" + "002X"


def grouped(digits, by=" "):
    return by.join(digits[start : start + 4] for start in range(0, len(digits), 4))


NAMED_KEYS = [
    "ENCRYPTION_KEY={}", "export JWT_SECRET_V2='{}'", "signingKey: {}", 'os.environ["MAPS_KEY"] = "{}"',
    "deploy --api-token {} --force", "aws configure set aws_secret_access_key {}", "<apiKey>{}</apiKey>",
    'token: str = "{}"', "| Webhook secret | {} |", "**API key:** `{}`", "The token for staging is {}.", "API key:\n{}",
    '{{"auths": {{"hub": {{"auth": "{}"}}}}}}', "接口密钥是{}，别外传", "Cookie: sid={}", 'setenv("SHOP_TOKEN", "{}")',
    "- name: SHOP_TOKEN\n  value: {}\n", '<add key="ShopApiKey" value="{}"/>', "AccountKey={};Suffix=core",
]  # fmt: skip
NAMED_PASSWORDS = [
    "DB_PASS={}", "PGPASSWORD={} psql", "DB_PASSWORD_PROD={}", "login --password {} --user ann", "--db-pass={}",
    "- name: DB_PASSWORD\n  value: {}\n", '{{"name": "DB_PASS", "value": "{}"}}', "password: {}\nport: 5432",
    "mysql -u root -p{} shop", "curl -s -u ann:{} /v1", "sshpass -p '{}' ssh db", "docker login -u ann -p {} hub",
    "CREATE USER ann IDENTIFIED BY '{}';", "ALTER ROLE ann PASSWORD '{}';", 'connect(pwd="{}")',
    "<password>{}</password>",
    "My wifi password is {}.", "The password for the router is {}", "数据库口令：{}。",
]  # fmt: skip


@pytest.mark.parametrize(
    ("frame", "secret"),
    [
        *((frame, secret) for frame in NAMED_KEYS for secret in (HEX, noise(30))),
        *((frame, secret) for frame in NAMED_PASSWORDS for secret in ("hunter2", "swordfish", "K9#mv!2x")),
        ("AWS_SECRET_ACCESS_KEY={}", f"/{noise(24)}/K7+{noise(9)}"),
        ("SECRET_KEY = '{}'", "dev-a8#k2$(x!0z&f@p1q+7m^w"),
        ("SECRET_KEY={} ./run", f"{noise(14)}!(,x"),
        ("DB_PASSWORD={}; make", "(ab,c;d9"),
        ("DB_PASSWORD={}", "Changed"),
        ("REDIS_AUTH={}", "s3cretpw"),
        ("app.datasource.password={}\n", "swordfish"),
        ("12→  - name: DB_PASS\n13→    value: {}", "hunter2"),
        ("git clone https://{}@hub.example/a.git", HEX),
        ("cc={}&go=1", VISA),
        ("刷{}吧", "４２" * 8),
        ("证件 {}", f"{CITIZEN[:6]} {CITIZEN[6:14]} {CITIZEN[14:]}"),
        ("我的PIN码是{}", "4821"),
        ("社保卡密码是{}", "１３５７９０"),
        ("İzmir: my password is {}", "Möwe1999"),
        ("Pay with {}", grouped(VISA, "\u00a0")),
        ("路由器密码我已经改成了{}", "hunter2"),
        ("邮箱密码我用的是{}", "hunter2"),
        ("The new PIN will be {}", "4821"),
        ("PIN - {}", "4821"),
        ("Remember, {} is my bank PIN.", "4821"),
        ("{}是我的邮箱密码", "hunter2"),
        ("Server=db;Uid=sa;Pwd={};", "hunter2"),
        ("machine hub login ann password {}", "hunter2"),
        ("I changed my password to {} today", "hunter2"),
        ('passphrase: "{}"', "seven tall green ladders"),
        ("Recovery phrase: {}.", " ".join(["apple", "river", "stone"] * 4)),
        ("see {} here", "acme" + "_" + noise(40)),
        ("see {} here", "acme" + "_pat_" + noise(20)),
        ("see {} here", "acme" + "_live_" + HEX),
        ("see {} here", f"{HEX}.{noise(16)}"),
        ("Pay with {}, please", VISA),
        ("Pay with {} 12/29", grouped(VISA)),
        ("用{}付款", grouped(VISA, "-")),
        ("转到{}", grouped(UNIONPAY)),
        ("卡号是{}", "6222" + "1" * 15),
        ("card_number={}", VISA),
        ("张三，{}，北京", CITIZEN),
        ("身份证号码：{}", CITIZEN[:-1] + "1"),
        ("CVV {}.", "737"),
        ("My PIN is {}, I think", "4821"),
        ("the pin for my debit card is {}", "4821"),
        ('{{"pin": {}}}', "4821"),
        ("支付密码{}别忘了", "135790"),
        ("密码改成了{}", "135790"),
        ("My SSN is {}.", "-".join(("078", "05", "1120"))),
    ],
)
def test_a_secret_is_masked_and_its_surroundings_stay(frame, secret):
    masked = mask_secrets(frame.format(secret))
    assert masked.replace("sid=", "") == frame.format("[secret]").replace("sid=", "")
    assert mask_secrets(masked) == masked


@pytest.mark.parametrize("write", [str, json.dumps, repr])
def test_colour_codes_hide_no_secret(write):
    key = "ghp" + "_" + noise(36)
    text = "\x1b[1mSHOP_KEY\x1b[0m=\x1b[32m{}\x1b[0m and \x1b[01;31m\x1b[K{}\x1b[m."
    assert mask_secrets(write(text.format(HEX, f"{key[:4]}\x1b[m{key[4:]}"))) == write(text.format(*["[secret]"] * 2))


@pytest.mark.parametrize(
    "text",
    [
        f'{{"key": "{HEX}", "cache_key": "{HEX}", "KeyId": "{HEX}", "idempotencyKey": "{HEX}", "token_hash": "{HEX}"}}',
        '{"sessionId": "123e4567-e89b-12d3-a456-426614174000"}',
        f'<a class="style--nav-link-{noise(22)}">',
        f"AUTHOR={HEX} monkey={HEX} KEYBOARD={HEX} resp_{HEX}{HEX[:16]} sha512-{noise(86)}==",
        f'{{"next_cursor": "page_{noise(40)}", "url": "https://docs.example/d/doc_{noise(40)}/edit"}}',
        f"out/build_{noise(30)}/main.js, chunk_{noise(30)}.js, test_parsesHeader2WhenTheValueIsVeryLongIndeed",
        "SSH_KEY=/home/ann/.ssh/id_ed25519 TLS_KEY=certs/site2026a.pem PWD=/srv/app1 PASSWORD_FILE=/run/db1",
        "--- PASS: TestParse2 (0.01s)\nPASS src/a1.test.js\npass: 1200, fail: 3, first_pass = compute_all",
        "password: string;\npassword = getpass()\nlogin(password=password)\npassword: ${{ secrets.DB }}",
        'The password is incorrect.\nUse the --password option. {"password": "Enter it here"} password_length = 1024',
        "- name: DB_PASSWORD\n  valueFrom:\n    secretKeyRef:\n      key: password\nmysql -p shop; mkdir -p out1",
        f"order {VISA}, 订单号：{VISA}, 0.{VISA}, /items/{VISA}, {VISA[:-1]}3, 1767225600000, 2023 2024 2025 2026",
        "Set pin 13 high, spin 1200 times. The locker code is 4417. 密码至少8位，验证码60秒后失效。",
        "tests/test_password:12345: ok\npin: 2024-05-01, STORAGE_KEY=user_prefs API_KEY=$SHOP_KEY TOKEN=read_token()",
        "max_tokens=128000, tokens: 1234567890123, token_endpoint=https://a1b2c3.example/t, key: ctrl+shift+f12",
    ],
)
def test_what_only_resembles_a_secret_stays(text):
    assert mask_secrets(text) == text
