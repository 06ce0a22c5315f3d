import subprocess
import sys

SCRIPT = """
import re, sys
compiled = []
compile = re.compile
re.compile = lambda source, flags=0: compiled.append(str(source)) or compile(source, flags)
from ctxfold.folding.pins import instructions_in
assert instructions_in("What is the capital of France?", {}) == []
knows_allergies = lambda: any("allerg" in source and len(source) > 500 for source in compiled)
print(knows_allergies(), "ctxfold.folding.pins.chinese" in sys.modules)
assert instructions_in("I am allergic to nuts.", {})
print(knows_allergies())
"""


def test_only_the_language_and_the_forms_in_use_are_compiled():
    run = subprocess.run([sys.executable, "-c", SCRIPT], capture_output=True, text=True, check=True)
    assert run.stdout.split() == ["False", "False", "True"]
