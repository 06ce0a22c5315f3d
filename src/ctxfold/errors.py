"""Errors, split by whose fault they are."""


class CtxfoldError(Exception):
    """The base of every error that ctxfold raises."""


class InputError(CtxfoldError, ValueError):
    """A history, message or file cannot be read."""


class ConfigError(CtxfoldError, ValueError):
    """A setting is unknown or out of range, or needs an extra that is not installed."""


class BudgetError(CtxfoldError):
    """What may not be touched is larger than the budget. `part` is the largest piece, `excess` the tokens over."""

    def __init__(self, message: str, part: str = "", excess: int = 0) -> None:
        super().__init__(message)
        self.part = part
        self.excess = excess


class RefError(CtxfoldError, LookupError):
    """A ref names nothing in this conversation."""


class StoreError(CtxfoldError):
    """The store cannot be opened, read or written."""


class ModelError(CtxfoldError):
    """A summarizer or embedder failed. A request carries on without it, so callers see this only as a warning."""


def missing_extra(extra: str, feature: str) -> ConfigError:
    return ConfigError(f"{feature} needs the '{extra}' extra. In a clone of ctxfold, run: pip install '.[{extra}]'")
