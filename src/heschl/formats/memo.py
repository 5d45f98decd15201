"""Keeping arrays that are read again and again, in bounded memory."""

from collections.abc import Callable, Hashable

from numpy.typing import NDArray


class Memo:
    """Keeps the first arrays that fit into `room` bytes.

    Clips recur in cycles or at random, so replacing old ones would find no more of them.
    """

    def __init__(self, room: int) -> None:
        self._room = room
        self._kept: dict[Hashable, NDArray] = {}

    def get(self, key: Hashable, make: Callable[[], NDArray]) -> NDArray:
        """The result is shared, and so read-only."""
        if (values := self._kept.get(key)) is None:
            values = make()
            values.flags.writeable = False
            if values.nbytes <= self._room:
                self._room -= values.nbytes
                self._kept[key] = values
        return values
