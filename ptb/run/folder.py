"""Reading and writing a run folder. Every write is atomic, and every read is checked."""

import errno
import logging
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Literal

from pydantic import ValidationError

from ptb.errors import DamagedError, PtbError
from ptb.files import PARTIAL_SUFFIX, PathLike, write_bytes, writing_to
from ptb.reader.vocabulary import Vocabulary
from ptb.run.archive import Arrays, Shapes, array_sizes, read_archive, read_hashes, write_archive
from ptb.run.records import OLD_FORMATS_KEYS, Epoch, Manifest, Progress, TextSeen

Checkpoint = Literal["best", "last"]
CARRIED = "carried_state"  # in a training state, beside the weights and the optimiser's slots

log = logging.getLogger(__name__)


class RunFolder:
    def __init__(self, path: PathLike) -> None:
        self.path = Path(path).expanduser()
        self.manifest_file = self.path / "run.json"
        self.config_file = self.path / "config.yaml"
        self.best_file = self.path / "best.npz"
        self.seen_file = self.path / "fingerprints.npz"
        self.metrics_file = self.path / "metrics.jsonl"
        self.curves_file = self.path / "curves.png"
        self.events_folder = self.path / "tensorboard"
        self._lock_file = self.path / ".lock"
        self.read_only = False  # found on trying to lock it

    def exists(self) -> bool:
        return self.manifest_file.is_file()

    def check_usable(self) -> None:
        """Refuse a place that is neither a run nor empty."""
        ours = (self._lock_file.name, PARTIAL_SUFFIX)
        if self.exists():
            Manifest.read(self.manifest_file)  # another program may use that name too
        elif self.path.is_file() or any(not f.name.endswith(ours) for f in self.path.glob("*")):
            raise PtbError(f"{self.path} holds other files and no run.json; choose another --out")

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Be the only writer. The system frees the lock when a process dies."""
        import filelock  # a command that only reads should not wait for it

        self.check_usable()
        if self._lock_file.is_symlink():
            raise PtbError(
                f"{self._lock_file} is a link, and training writes only inside its folder"
            )
        lock = filelock.FileLock(self._lock_file, blocking=False)
        with writing_to(self.path):
            self.path.mkdir(parents=True, exist_ok=True)
            try:
                lock.acquire()
            except filelock.Timeout:
                raise PtbError(
                    f"another process is training in {self.path}; stop it, or choose another --out"
                ) from None
            except (OSError, NotImplementedError) as error:
                cause = getattr(error, "errno", errno.ENOSYS)
                if cause in (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP):
                    log.warning("%s cannot be locked here, so run one trainer on it", self.path)
                elif cause in (errno.EACCES, errno.EROFS) and self.has_trained():
                    self.read_only = True
                else:
                    raise
        try:
            for leftover in [] if self.read_only else self.path.glob(f".*{PARTIAL_SUFFIX}"):
                leftover.unlink()
            yield
        finally:
            lock.release()

    # What the run is

    def read_manifest(self) -> Manifest:
        if not self.exists():
            reason = "it has no run.json" if self.path.exists() else "it does not exist"
            raise PtbError(f"{self.path} is not a run folder: {reason}; `ptb train` makes one")
        manifest = Manifest.read(self.manifest_file)
        if self.config_file.is_file():
            # An earlier release wrote fewer keys, and a migration may have added some.
            found = self.config_file.read_bytes().splitlines()
            written = {line.partition(b":")[0] for line in found}
            added = {key.encode() for key in OLD_FORMATS_KEYS} - written
            lines = manifest.config.to_yaml(given_keys_only=True).encode().splitlines()
            if found != [line for line in lines if line.partition(b":")[0] not in added]:
                log.warning("%s is damaged or was edited; run.json's copy counts", self.config_file)
        return manifest

    def write_manifest(self, manifest: Manifest) -> None:
        write_bytes(self.manifest_file, manifest.to_bytes())
        write_bytes(self.config_file, manifest.config.to_yaml().encode())

    def read_vocabulary(self, manifest: Manifest) -> Vocabulary:
        files = [self.path / "vocab.txt"]
        if manifest.config.tokenizer == "subwords":
            files.append(self.path / "tokenizer.model")
        with suppress(UnicodeError, KeyError, FileNotFoundError):
            words, *model = (file.read_bytes() for file in files)
            vocabulary = Vocabulary(words.decode().split(), *model)
            if vocabulary.sha256() == manifest.vocabulary_sha256:
                return vocabulary
        names = " or ".join(map(str, files))
        raise DamagedError(f"{names} is missing or damaged; restore it from a copy")

    def write_vocabulary(self, vocabulary: Vocabulary) -> None:
        for name, content in vocabulary.files().items():
            write_bytes(self.path / name, content)

    def write_seen(self, seen: TextSeen) -> None:
        write_archive(self.seen_file, seen.arrays(), {})

    def read_seen(self, manifest: Manifest) -> TextSeen:
        if manifest.fingerprints_sha256 is None:
            return TextSeen()
        with suppress(FileNotFoundError, DamagedError, KeyError):
            seen = TextSeen.of_arrays(read_hashes(self.seen_file))
            if seen.sha256() == manifest.fingerprints_sha256:
                return seen
        raise DamagedError(f"{self.seen_file} is missing or damaged; restore it from a copy")

    # Training states

    def state_files(self) -> list[Path]:
        """Newest first."""
        return sorted(self.path.glob("state-" + "[0-9]" * 10 + ".npz"), reverse=True)

    def has_trained(self) -> bool:
        return bool(self.state_files()) or self.best_file.exists() or self.metrics_file.exists()

    def write_state(self, arrays: Arrays, progress: Progress) -> None:
        """Keep this state and the one before it. A later one was damaged, and is stale now."""
        path = self.path / f"state-{progress.step:010d}.npz"
        write_archive(path, arrays, progress.model_dump())
        earlier = [file for file in self.state_files() if file < path]
        for file in set(self.state_files()) - {path, *earlier[:1]}:
            # On Windows, a reader may hold it. The next save tries again.
            with suppress(PermissionError):
                file.unlink()

    def read_state(self, shapes: Shapes) -> tuple[Arrays, Progress]:
        """The newest state that is whole."""
        faults = []
        for path in self.state_files():
            try:
                arrays, record = read_archive(path, shapes)
                progress = Progress.model_validate(record)
            except FileNotFoundError:
                if path not in self.state_files():  # a trainer has moved on since we looked
                    return self.read_state(shapes)
                faults.append(f"{path} is a broken link")
            except DamagedError as error:
                faults.append(str(error))
            except ValidationError:
                faults.append(f"{path} is damaged (its record is not a training state's)")
            else:
                for fault in faults:
                    log.warning("%s; going back to the state at step %d", fault, progress.step)
                return arrays, progress
        raise DamagedError(f"{self.path} has no whole training state. {'; '.join(faults)}".strip())

    # Weights for use

    def write_best(self, weights: Arrays, step: int, valid_perplexity: float | None) -> None:
        write_archive(self.best_file, weights, {"step": step, "valid_perplexity": valid_perplexity})

    def read_best(self, shapes: Shapes) -> tuple[Arrays, float | None]:
        """The best weights, and their validation perplexity unless they were imported."""
        try:
            weights, record = read_archive(self.best_file, shapes)
        except DamagedError as error:
            raise DamagedError(
                f"{error}\nRestore it from a copy, or delete it to go on with the latest weights."
            ) from error
        return weights, record["valid_perplexity"]

    def read_weights(self, shapes: Shapes, checkpoint: Checkpoint = "best") -> Arrays:
        """Before the first epoch ends, the best weights are the last; an import has only best."""
        if checkpoint not in ("best", "last"):
            raise PtbError(f"checkpoint is {checkpoint!r}, but should be 'best' or 'last'")
        if self.best_file.exists() and (checkpoint == "best" or not self.state_files()):
            weights, valid_perplexity = self.read_best(shapes)
            if checkpoint == "last" and valid_perplexity is not None:
                raise PtbError(f"{self.path} has no training state left, so no last weights")
            return weights
        weights, progress = self.read_state(shapes)
        if checkpoint == "best" and progress.epochs:
            log.warning("%s is missing; using the latest weights", self.best_file)
        return weights

    def count_parameters(self) -> int:
        """From the sizes in an archive, so that no weights are read."""
        sizes = array_sizes(self.best_file if self.best_file.exists() else self.state_files()[0])
        return sum(n for name, n in sizes.items() if "/" not in name and name != CARRIED)

    # Metrics

    def write_metrics(self, epochs: list[Epoch]) -> None:
        """Write the file anew from a saved state's record, so no line is lost or repeated."""
        content = "".join(f"{epoch.model_dump_json()}\n" for epoch in epochs).encode()
        found = self.metrics_file.read_bytes() if self.metrics_file.exists() else b""
        if found == content:
            return
        if found[-1:] not in b"\n" or not (content.startswith(found) or found.startswith(content)):
            log.warning("%s was damaged; writing it anew", self.metrics_file)
        write_bytes(self.metrics_file, content)

    def read_metrics(self) -> list[Epoch]:
        """From the training state, which has a checksum; from the text file if that is gone."""
        if self.state_files():
            return self.read_state({})[1].epochs
        lines = self.metrics_file.read_bytes().splitlines() if self.metrics_file.exists() else []
        try:
            return [Epoch.model_validate_json(line) for line in lines]
        except ValidationError:
            raise DamagedError(f"{self.metrics_file} is damaged") from None
