"""The ledger: the exact values of folded history, each under the message or call that it came from."""

from ctxfold.folding.ledger.ledger import Ledger

__all__ = ["Ledger"]
