"""Keep a model's state at the end of a store's log, from its file, a snapshot and the records."""

import contextlib
import logging
import threading
from collections.abc import Callable, Sequence
from pathlib import Path

from dayzero.base import model_file
from dayzero.base.files import PathLike, scratch_folder
from dayzero.bundle import ModelBundle
from dayzero.bundle.shared import SharedBundle
from dayzero.data.times import clock
from dayzero.errors import InputError, StoreError
from dayzero.store import log, served, snapshots
from dayzero.store.drift import Drift
from dayzero.store.folding import RecordFolder
from dayzero.store.log import SLOW_SECONDS, Store
from dayzero.store.recipe import Recipe, remember
from dayzero.store.records import Record
from dayzero.store.served import ServedModel
from dayzero.store.succession import check_not_refused, check_successor, note_refusal

logger = logging.getLogger(__name__)


class Follower:
    def __init__(
        self,
        path: PathLike,
        location: PathLike,
        prepare: Callable[[ModelBundle], None],
        replaces: ModelBundle | None,
        force: bool,
    ) -> None:
        """`prepare` sets up each bundle that is read from the model file or from a snapshot.

        `force` takes a file that a swap has refused.
        """
        self._path = Path(path).absolute()
        self._prepare = prepare
        self._following = threading.RLock()
        fingerprint, bundle = _load(path)
        if replaces is not None:
            try:
                check_successor(replaces, bundle, str(path))
            except InputError:
                with Store(location) as store:
                    note_refusal(store, fingerprint)
                raise
        self.store = Store(location, bundle.task)
        try:
            check_not_refused(self.store, fingerprint, str(path), overrule=force or replaces is not None)
            self.shared = SharedBundle(self._caught_up(fingerprint, bundle))
        except BaseException:
            self.store.close()
            raise
        self.drift = Drift(bundle)

    @property
    def unsaved(self) -> int:
        """How many records a restart would replay."""
        return max(self.shared.bundle.position - self.saved_at, 0)

    def follow(self, own: Sequence[Record] = (), after: log.Place | None = None) -> None:
        """Fold every record that has been committed.

        This process's `own` latest ones, which came `after` a record, are not read back if they come next.
        """
        with self._following:
            bundle = self.shared.bundle
            folder = RecordFolder(self.shared, self.served.attached, self.drift)
            if own and after == (bundle.position, bundle.stamp):
                folder.fold(own)
            elif not _fold_all(self.store, bundle, folder):
                self._rebuild()

    def paused(self) -> contextlib.AbstractContextManager[object]:
        """Meanwhile nothing is folded, and so no write is acknowledged."""
        return self._following

    def snapshot(self) -> None:
        """Keep State in the store, unless it is there. Folding waits while State is written to a scratch file."""
        self.note_snapshots()
        if not self.unsaved:
            return
        try:
            with scratch_folder() as folder:
                with self.shared.unchanging() as bundle:
                    position = bundle.position
                    model_file.write_draft(folder / "snapshot", *bundle.pack())
                snapshots.keep(self.store, self.served.model, position, folder / "snapshot")
        except OSError as error:
            raise StoreError(f"A snapshot cannot be written to the temporary folder: {error}.") from None
        self.note_snapshots()

    def note_snapshots(self) -> None:
        """Find where a restart would begin, which other replicas and `forget` change too."""
        self.saved_at = max(self._file_position, snapshots.latest_position(self.store.reader, self.served.model))

    def mark_seen(self, now: int) -> None:
        """A write that also tests the store. After a failure it is a large one, which a full disk would refuse."""
        heavy = not self.store.is_writable
        with self.store.writing(wait=SLOW_SECONDS) as database:
            served.mark_seen(database, self.served, now, heavy)

    def _caught_up(self, fingerprint: str, bundle: ModelBundle) -> ModelBundle:
        """The state at the end of the log, from a bundle that was just read from the model file."""
        store = self.store
        if bundle.store != store.id or not log.holds(store.reader, bundle.position, bundle.stamp):
            bundle.meet_store(store.id)
        attached = served.attached_at(store.reader, fingerprint)
        self.served = ServedModel(fingerprint, attached, bundle.kind, bundle.summary["events"], bundle.newest)
        with contextlib.suppress(StoreError):  # a store that cannot be written can still be followed
            self.mark_seen(clock())
            self.served = self.served._replace(attached=served.attached_at(store.reader, fingerprint))
            with store.writing(wait=SLOW_SECONDS) as database:
                remember(database, Recipe.of(bundle))

        self._file_position = bundle.position
        bundle = snapshots.restore(store, fingerprint, bundle.position) or bundle
        self.saved_at = bundle.position
        self._prepare(bundle)
        if not _fold_all(store, bundle, RecordFolder(SharedBundle(bundle), self.served.attached)):
            raise StoreError(f"The store {store.name} was restored while it was being read.")
        return bundle

    def _rebuild(self) -> None:
        """Do what a restart would. The old state serves queries until the new one is ready."""
        logger.warning(
            f"{self.store.name} has lost records that were folded, as after a restore or a fail-over. "
            "State is being rebuilt from the model file and the records that it has now."
        )
        fingerprint, bundle = _load(self._path)
        try:
            check_successor(self.shared.bundle, bundle, str(self._path))
        except InputError as error:
            raise StoreError(f"State cannot be rebuilt: {error}") from None
        self.store.identify(bundle.task)
        self.shared.replace(self._caught_up(fingerprint, bundle))


def _load(path: PathLike) -> tuple[str, ModelBundle]:
    file = model_file.read(path)
    return file.fingerprint, ModelBundle.unpack(*file.contents)


def _fold_all(store: Store, bundle: ModelBundle, folder: RecordFolder) -> bool:
    """False if the log no longer holds the last record that was folded."""
    while page := log.page_after(store.reader, bundle.position, bundle.stamp):
        folder.fold(page)
        if len(page) < log.PAGE:
            break
    return page is not None
