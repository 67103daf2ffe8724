"""Notifies subscribers which runs changed. A listener that lags costs one entry for each run."""

import asyncio
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager


class Subscription:
    def __init__(self) -> None:
        self.wakeup = asyncio.Event()
        self.changed: set[str] = set()
        """Runs that were made, deleted or changed in more than their progress."""
        self.progressed: set[str] = set()
        """Runs with new records."""


class ChangeFeed:
    def __init__(self) -> None:
        self._subscriptions: set[Subscription] = set()
        self.listeners: list[Callable[[], None]] = []
        """Called during each `publish`, so they must defer any change to a run."""
        self.change_counts: Counter[str] = Counter()
        """How often each run has been published, for caches."""

    def __len__(self) -> int:
        return len(self._subscriptions)

    @contextmanager
    def subscribe(self) -> Iterator[Subscription]:
        subscription = Subscription()
        self._subscriptions.add(subscription)
        try:
            yield subscription
        finally:
            self._subscriptions.remove(subscription)

    def publish(self, run_id: str, progress_only: bool = False) -> None:
        self.change_counts[run_id] += 1
        for subscription in self._subscriptions:
            (subscription.progressed if progress_only else subscription.changed).add(run_id)
            subscription.wakeup.set()
        for listener in self.listeners:
            listener()
