import json
import subprocess
import sys

from click.testing import CliRunner

from ctxfold.cli import main


def invoke(*arguments, input=None):
    """An exception that would be a traceback fails the test."""
    return CliRunner().invoke(main, arguments, input=input, catch_exceptions=False)


def run(*arguments, input=None):
    result = invoke(*arguments, input=input)
    assert result.exit_code == 0, result.stderr
    return result


def output(*arguments, input=None):
    return json.loads(run(*arguments, input=input).stdout)


def refusal(*arguments, input=None):
    """The one line of a run that fails."""
    result = invoke(*arguments, input=input)
    assert (result.exit_code, result.stdout) == (1, "")
    [line] = result.stderr.splitlines()
    return line


def misuse(*arguments):
    result = invoke(*arguments)
    assert (result.exit_code, result.stdout) == (2, "")
    return result.stderr


def process(*arguments, python=(), **options):
    command = [sys.executable, *python, "-m", "ctxfold", *arguments]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.run(command, encoding="utf-8", check=False, **pipes | options)
