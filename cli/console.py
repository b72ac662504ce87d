"""The terminal. Users' text is printed as it is, never read as markup."""

from rich.console import Console

console = Console(markup=False, highlight=False, emoji=False)
_errors = Console(markup=False, highlight=False, emoji=False, stderr=True)


def say(text: str = "") -> None:
    """Never wrapped, so that a printed command can be pasted."""
    console.print(text, soft_wrap=True)


def warn(text: str) -> None:
    """On standard error, so that standard output holds only results."""
    _errors.print(text, soft_wrap=True)
