"""Sharing PyTorch's one set of precision flags among modules, models and threads.

Code that needs other flags than the process has makes a claim, and a thread's latest claim counts.

- A loose claim covers a whole module. It never waits, so it can be held across any code. Where
  threads differ, the latest one wins.
- A firm claim covers one product. It waits until no product runs under other flags, and then wins
  over every loose one.

So loose claims are exact on one thread. With more, is_contested tells callers to add firm ones.
"""

import collections
import threading
import weakref
from collections.abc import Callable

from mixprec.torch._state import torch_flags
from mixprec.torch._state.torch_flags import Wanted

switching: "weakref.WeakSet[object]" = weakref.WeakSet()
"""The models that need other flags than the process has, somewhere."""


class Claim:
    """As a context manager, the flags in `wanted`. Nothing wanted means the process's own."""

    def __init__(self, wanted: Wanted, is_firm: bool = False, model: object = None) -> None:
        self.wanted, self.is_firm, self.model = wanted, is_firm, model
        self.room: object = wanted
        """Firm claims with equal rooms run together."""

    def __enter__(self) -> None:
        self.thread = threading.get_ident()
        try:
            with _flags.lock:
                _flags.claims.append(self)
                _flags.update(self.thread)
        except BaseException:
            self.__exit__()
            raise

    def __exit__(self, *exception: object) -> None:
        """Any thread may call it, any number of times."""
        with _flags.lock:
            if self in _flags.claims:
                _flags.claims.remove(self)
                _flags.update(self.thread)


class _Flags:
    def __init__(self) -> None:
        self.lock = threading.RLock()
        self.turn = threading.Condition(self.lock)
        self.claims: list[Claim] = []
        self.running: dict[int, Claim] = {}
        self.waiting: collections.deque[Claim] = collections.deque()
        self.jobs: list[Callable[[], None]] = []
        self.written: Wanted = ()
        self.undo: Wanted = ()
        self.is_writing = False

    def update(self, thread: int) -> None:
        """Puts the thread's latest claim in force."""
        self.running.pop(thread, None)
        own = [one for one in self.claims if one.thread == thread]
        if own and own[-1].is_firm:
            self._wait_for_turn(own[-1])
            self.running[thread] = own[-1]
        self.write()
        if self.waiting:
            self.turn.notify_all()

    def _wait_for_turn(self, claim: Claim) -> None:
        self.waiting.append(claim)
        try:
            self.turn.notify_all()
            self.turn.wait_for(
                lambda: (
                    self.waiting[0] is claim
                    and all(one.room == claim.room for one in self.running.values())
                )
            )
        finally:
            self.waiting.remove(claim)

    def write(self) -> None:
        # The garbage collector can run a finalizer in the middle of this.
        if self.is_writing:
            return
        self.is_writing = True
        try:
            while self.jobs and not self.running:
                self._switch(())
                self.jobs.pop()()
            loose = [one for one in self.claims if not one.is_firm]
            winners = list(self.running.values()) or loose
            self._switch(winners[-1].wanted if winners else ())
            if self.undo and winners[-1].model is not None:
                switching.add(winners[-1].model)
        finally:
            self.is_writing = False

    def _switch(self, wanted: Wanted) -> None:
        if wanted != self.written:
            torch_flags.switch_back(self.undo)
            self.written = self.undo = ()
            self.written, self.undo = wanted, torch_flags.switch(wanted)


_flags = _Flags()


def is_quiet() -> bool:
    """Whether the process has its own flags, so that code which finds its own needs no claim."""
    return not _flags.claims


def is_contested() -> bool:
    """Whether another thread might switch the flags under a running product."""
    return threading.active_count() > 1 and len(switching) > 0


def alone() -> Claim:
    """A claim under which the process's own flags can be read and written."""
    claim = Claim((), is_firm=True)
    claim.room = claim
    return claim


def when_alone(job: Callable[[], None]) -> None:
    """For a finalizer, which must not wait for a product: `job` runs now, or after those."""
    with _flags.lock:
        _flags.jobs.append(job)
        _flags.write()
