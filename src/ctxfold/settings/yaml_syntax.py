"""YAML, without the surprises of its 1.1 edition: `yes` and `no` are words, 010 is not octal, and no key repeats."""

from __future__ import annotations

import re
from typing import Any

import yaml

from ctxfold.text.files import UnreadableError, place


class _Loader(yaml.SafeLoader):
    yaml_implicit_resolvers: dict[Any, Any] = {}  # noqa: RUF012

    def flatten_mapping(self, node: yaml.MappingNode) -> None:
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode):
                if key.value in seen:
                    raise yaml.MarkedYAMLError(problem="this key is given twice", problem_mark=key.start_mark)
                seen.add(key.value)
        super().flatten_mapping(node)
        # Merges of merges would double in size at each step if their repeats stayed.
        node.value = list({_identity(key): (key, value) for key, value in node.value}.values())


def _identity(key: yaml.Node) -> object:
    return key.value if isinstance(key, yaml.ScalarNode) else id(key)


for _type, _pattern in {
    "null": r"~|null|Null|NULL|",
    "bool": r"true|True|TRUE|false|False|FALSE",
    "int": r"-?(?:0|[1-9][0-9]*)",
    "float": r"-?[0-9]+\.[0-9]+",
    "merge": r"<<",
}.items():
    _Loader.add_implicit_resolver(f"tag:yaml.org,2002:{_type}", re.compile(rf"(?:{_pattern})\Z"), None)


def parse_yaml(text: str) -> Any:
    try:
        return yaml.load(text, _Loader)
    except yaml.MarkedYAMLError as error:
        where = f"{place(text, error.problem_mark.index)}: " if error.problem_mark else ""
        cause = "a tab; indent with spaces" if "character '\\t'" in str(error.problem) else error.problem
        raise UnreadableError(f"{where}not valid YAML: {cause}") from None
    except yaml.reader.ReaderError as error:
        raise UnreadableError(f"{place(text, error.position)}: not valid YAML: a control character") from None
    except (ValueError, LookupError, AttributeError, TypeError, OverflowError):  # what PyYAML's constructors raise
        raise UnreadableError("not valid YAML: a value does not suit its type") from None
