"""The one picker of units under a budget, and the one writer of quotations. Sources only say what is on offer."""
