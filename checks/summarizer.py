"""Tries both of the summarizer's clients on a running model server.

Run: python checks/summarizer.py http://127.0.0.1:8080 --model NAME --window 2048
A key, if the server needs one, is read from CTXFOLD_SUMMARIZER_API_KEY.

It fails unless each client gets replies, and every request fits and has its pin. A rejected or
trimmed summary is no failure: those are counted, and say how the checks treat this model.
"""

import argparse
import json
import sys
from collections import Counter
from dataclasses import asdict

import ctxfold

BUDGET = 700
CONVERSATIONS = {
    "orders": (
        "Never refund more than $200 without asking me.",
        "What happened to order ORD-{id}?",
        "Order ORD-{id} left the depot with {n} cartons, and the courier has confirmed the delivery.",
    ),
    "code": (
        "Do not change anything under vendor/.",
        "Please fix the failing test in tests/test_part{n}.py.",
        "The cause was a missing check in src/part{n}.py. I added it, and all {id} tests pass now.",
    ),
    "trip": (
        "预算不要超过 5000 元。",
        "第 {n} 天的行程怎么安排？",
        "第 {n} 天上午游览西湖，下午参观博物馆，门票订单号是 HZ{id}，已经订好了。",
    ),
}


def history(rule, question, answer):
    messages = [{"role": "user", "content": rule}, {"role": "assistant", "content": "OK."}]
    for n in range(1, 22):
        for role, text in (("user", question), ("assistant", answer)):
            messages.append({"role": role, "content": text.format(n=n, id=4100 + 7 * n)})
    return messages[:-1]


def try_client(client, options):
    """The totals of the reports, and what went wrong."""
    totals, faults = Counter(), []
    for name, texts in CONVERSATIONS.items():
        fitted = ctxfold.fit(
            history(*texts),
            budget=BUDGET,
            summary_tokens=120,
            summarizer=f"{client}:{options.model}",
            summarizer_base_url=options.url.rstrip("/").removesuffix("/v1") + "/v1",
            summarizer_window=options.window,
            summarizer_extra_body=options.extra_body,
            summarizer_timeout=options.timeout,
            summarizer_wait=options.timeout,
        )
        report, sent = fitted.report, "\n".join(message["content"] for message in fitted.messages)
        spent = report.summarizer
        totals.update(asdict(spent))
        evidence = {
            "the server did not reply": spent.output_tokens > 0 and not any("failed" in w for w in report.warnings),
            "the summarizer ran out of time": not any("not done" in warning for warning in report.warnings),
            "the request is over its budget": report.tokens_after <= BUDGET,
            "the pin is missing": texts[0] in sent,
        }
        faults += [f"{client}, {name}: {fault}" for fault, holds in evidence.items() if not holds]
        if options.show:
            print(f"--- {client}, {name}\n{fitted.messages[0]['content']}", flush=True)
    return totals, faults


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("url")
    parser.add_argument("--model", default="default")
    parser.add_argument("--window", type=int, default=32_000, help="the model's context window")
    parser.add_argument("--timeout", type=float, default=300, help="seconds for each conversation")
    parser.add_argument("--extra-body", type=json.loads, help='more fields, such as {"max_tokens": 100}')
    parser.add_argument("--client", choices=["openai", "anthropic"], help="try only this one")
    parser.add_argument("--show", action="store_true", help="print the folded part of each request")
    options = parser.parse_args()
    results = {name: try_client(name, options) for name in ("openai", "anthropic") if options.client in (None, name)}
    columns = ["calls", "failed", "rejected", "trimmed", "input_tokens", "output_tokens", "seconds"]
    print(f"{'':<10}", *columns, sep="  ")
    for client, (totals, _) in results.items():
        print(f"{client:<10}", *(f"{totals[column]:>{len(column)}.0f}" for column in columns), sep="  ")
    sys.exit("\n".join(fault for _, faults in results.values() for fault in faults) or None)


if __name__ == "__main__":
    main()
