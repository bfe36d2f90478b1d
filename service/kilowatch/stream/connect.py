"""Opening the store that the settings name."""

import json
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from kilowatch.errors import KilowatchError
from kilowatch.gw.store import EventStore
from kilowatch.lightcurves.database import Database
from kilowatch.lightcurves.recent import RecentAlerts
from kilowatch.lightcurves.store import CurveStore
from kilowatch.settings import Settings
from kilowatch.stream.embedded_store import EmbeddedStore

# Of every key's name and value. A change to one needs a new version and a migration.
FORMAT_VERSION = 1
FORMAT_KEY = "kilowatch-format"


class Store:
    def __init__(self, settings: Settings, url: str, embedded: EmbeddedStore | None) -> None:
        cluster = settings.store.cluster and not embedded
        self.database = Database(url, cluster=cluster, prefix=settings.output.prefix)
        self.curves = CurveStore(self.database, settings.store)
        self.recent = RecentAlerts(self.database, settings.store)
        self.events = EventStore(self.database, settings.gw)
        self.embedded = embedded
        self._programids = sorted(settings.alerts.programids)

    def check_format(self, *, claim: bool) -> None:
        """Refuse a store of a newer release or of other programmes. `claim` marks an empty one."""
        stored = self.database.call("GET", FORMAT_KEY)
        if claim and not stored:
            ours = json.dumps({"version": FORMAT_VERSION, "programids": self._programids})
            stored = self.database.run([("SET", FORMAT_KEY, ours, "NX"), ("GET", FORMAT_KEY)])[1]
        if not stored:
            return
        theirs = json.loads(stored)
        if theirs["version"] > FORMAT_VERSION:
            raise KilowatchError(
                f"the store has format version {theirs['version']}, and this release reads up to "
                f"{FORMAT_VERSION}: upgrade Kilowatch, or use another store"
            )
        if theirs["programids"] != self._programids:
            raise KilowatchError(
                f"the store holds programids {theirs['programids']}, but alerts.programids is "
                f"{self._programids}: private and public data never share a store, so set "
                "another store.url or store.folder"
            )


@contextmanager
def connect_store(settings: Settings, *, temporary: bool = False) -> Iterator[Store]:
    """The store, not yet contacted or checked. A temporary one is embedded, and starts empty."""
    with ExitStack() as stack:
        embedded = None
        if settings.store.url and not temporary:
            url = settings.store.url.get_secret_value()
        else:
            folder = settings.store.folder
            if temporary:
                folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="kilowatch-")))
            memory_mb = settings.store.embedded_max_memory_mb
            embedded = EmbeddedStore(folder, max_memory_mb=memory_mb, persistent=not temporary)
            url = stack.enter_context(embedded).url
        store = Store(settings, url, embedded)
        stack.enter_context(closing(store.database))
        yield store


@contextmanager
def open_store(settings: Settings) -> Iterator[Store]:
    """The store, for a command that would rather fail than wait for it."""
    with connect_store(settings) as store:
        store.check_format(claim=False)
        yield store
