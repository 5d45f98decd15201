"""What the user sees while a stage runs."""

from collections.abc import Iterable, Sequence

from rich.console import Console
from rich.progress import track

# Without markup, a file or channel called "[red]" is shown as it is.
console = Console(markup=False, highlight=False, emoji=False)


def say(message: str) -> None:
    console.print(message, soft_wrap=True)


def progress[T](items: Sequence[T], description: str, show: bool = True) -> Iterable[T]:
    return track(
        items,
        description,
        console=console,
        transient=True,
        disable=not (show and console.is_terminal),
    )
