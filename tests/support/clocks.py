"""Putting the machine to sleep, as far as the product can tell."""

import time

from os_sdlc.system import clock


class Machine:
    """The clocks of the commands that run in the test's own process."""

    def __init__(self, project, monkeypatch):
        self._project = project
        self.lead = 0.0
        self.boot = "first"
        real = time.time() - time.monotonic()
        monkeypatch.setattr(clock, "read", lambda: clock.Reading(self.boot, real + self.lead))

    def sleep(self, **length):
        """A negative length sets the clock back."""
        before = self._project.ahead
        self._project.advance(**length)
        self.lead += (self._project.ahead - before).total_seconds()


# Not libfaketime: while it leaves the monotonic clock alone, Python's `time.sleep` raises EINVAL.
_SITECUSTOMIZE = """
import datetime as dates, os, time

def _shifted(real=time.time):
    with open(os.path.join(os.path.dirname(__file__), "hours")) as file:
        return real() + 3600 * int(file.read())

class datetime(dates.datetime):
    @classmethod
    def now(cls, tz=None):
        return cls.fromtimestamp(_shifted(), tz)

time.time, dates.datetime = _shifted, datetime
"""


class WallClock:
    """The wall clock of real Python processes that are given `environment`.

    To have the hosts and the files agree with it after a sleep, begin behind, and wake at 0.
    """

    def __init__(self, tmp_path, hours):
        self._folder = tmp_path / "wall-clock"
        self._folder.mkdir()
        (self._folder / "sitecustomize.py").write_text(_SITECUSTOMIZE)
        self.environment = {"PYTHONPATH": str(self._folder)}
        self.set(hours)

    def set(self, hours):
        (self._folder / "draft").write_text(str(hours))
        (self._folder / "draft").replace(self._folder / "hours")
