"""`--download`: IMDb and CIFAR-10 through TensorFlow Datasets; the release, and any mirror, through Pooch."""

import contextlib
import hashlib
import os
import re
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit

import filelock
import pooch
from rich.progress import Progress

from lra_bench.catalog import GENERATED_EXAMPLES, USUAL_SOURCES
from lra_bench.console import console
from lra_bench.errors import InputError
from lra_bench.tasks.drafts import DISK_FULL, Contents, Draft, Workspace
from lra_bench.tasks.readers import read_tasks, retrieval, tfds
from lra_bench.tasks.request import Request
from lra_bench.tasks.sources import DamagedFile, progress_bar

RELEASE_URL = "https://storage.googleapis.com/long-range-arena/lra_release.gz"
ARCHIVE_CHECKSUMS = {
    "text": "sha256:c40f74a18d3b61f90feba1e17730e0d38e8b97c05fde7008942e91923d1658fe",
    "image": "sha256:c4a38c50a1bc5f3a1c5537f2155ab9d68f9f25eb1ed8d9ddda3db29a59bca1dd",
}
FILE_CHECKSUMS = {
    "cifar-10-python.tar.gz": "md5:c58f30108f718f92721af3b95e74349a",
    retrieval.FILES["train"]: "sha256:0858d52d62320fa1aa07c2defb3124b86a5a6e1e5292a847f130356ea39d81d9",
    retrieval.FILES["validation"]: "sha256:53f7008370276e26b7f1c2f74b187de76f1c6edd089d978ace7b946918fd259c",
    retrieval.FILES["test"]: "sha256:fef3c879f83d3e5173331dacbdd9a812a6d2af245396a1365dcb3e4b249831c9",
}


class _Remote(NamedTuple):
    url: str
    name: str
    checksum: str | None


def download_tasks(
    requests: Sequence[Request], cache: Path, workspace: Workspace, url: str | None, sha256: str | None
) -> Iterator[list[tuple[Draft, Contents]]]:
    """The tasks of each download as it is read, so that a later failure does not cost the earlier ones."""
    through_tfds = [request for request in requests if request.name in tfds.DATASETS and not url]
    if through_tfds and sha256:
        raise InputError("--sha256 needs --url here: TensorFlow Datasets has its own checksums.")
    for request in through_tfds:
        yield read_tasks([request], _build_with_tfds(request.name, cache / "tfds"), workspace)
    if rest := [request for request in requests if request not in through_tfds]:
        yield _fetch_and_read(rest, cache, workspace, url or RELEASE_URL, sha256)


def _fetch_and_read(
    requests: Sequence[Request], cache: Path, workspace: Workspace, url: str, sha256: str | None
) -> list[tuple[Draft, Contents]]:
    task = requests[0].name if len(requests) == 1 else "all"
    folder = cache / hashlib.sha256(url.encode(errors="replace")).hexdigest()[:16]
    files = [_fetch(remote, folder, task) for remote in _remotes(task, url, sha256)]
    try:
        finished = read_tasks(requests, files[0] if len(files) == 1 else folder, workspace)
    except DamagedFile as error:
        # Without a checksum, Pooch would take the bad copy for good next time.
        for file in files:
            file.unlink(missing_ok=True)
        raise _failure(task, url, str(error)) from None
    console.print(f"The download is kept in {folder}. Training does not need it.")
    return finished


def _remotes(task: str, url: str, sha256: str | None) -> list[_Remote]:
    if not re.match(r"https?://[^/\[\]]|https?://\[[0-9a-f:]+\]", url, re.IGNORECASE):
        raise InputError(f"--url must be an http or https address, not {url!r}. For a file on this machine use --from.")
    if sha256 and not re.fullmatch("[0-9a-fA-F]{64}", sha256):
        raise InputError(f"--sha256 must be 64 hexadecimal digits, not {sha256!r}.")
    if task == "retrieval" and url.endswith("/") and not sha256:
        return [_Remote(url + name, name, FILE_CHECKSUMS[name]) for name in retrieval.FILES.values()]
    name = urlsplit(url).path.rpartition("/")[2]
    checksum = f"sha256:{sha256}" if sha256 else FILE_CHECKSUMS.get(name) or ARCHIVE_CHECKSUMS.get(task)
    return [_Remote(url, name if re.fullmatch(r"\w[\w.-]{0,99}", name) else "download", checksum)]


def _fetch(remote: _Remote, folder: Path, task: str) -> Path:
    pooch.get_logger().setLevel("WARNING")
    console.print(f"Fetching {remote.url}")
    try:
        with progress_bar() as progress:
            downloader = pooch.HTTPDownloader(progressbar=_Bar(progress, remote.name), chunk_size=1 << 20)
            return Path(pooch.retrieve(remote.url, remote.checksum, remote.name, folder, downloader=downloader))
    except OSError as error:  # Those of `requests` are OSErrors too.
        if error.errno in DISK_FULL:
            raise
        raise _failure(task, remote.url, f"{error}.") from None
    except ValueError as error:
        raise _failure(
            task, remote.url, f"wrong checksum. {error} To accept another copy, give its --sha256."
        ) from None


def _build_with_tfds(task: str, folder: Path) -> Path:
    os.environ.setdefault("NO_GCE_CHECK", "true")  # Else Google's client asks the network whether it is in their cloud.
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")
    dataset = tfds.DATASETS[task]
    try:
        import tensorflow  # noqa: F401 (TFDS imports it lazily, and would fail only after the download)
        import tensorflow_datasets
    except ImportError as error:
        raise _failure(task, dataset, f'{error}. Run pip install ".[tfds]" in the lra-bench checkout.') from None
    folder.mkdir(parents=True, exist_ok=True)
    try:
        with filelock.FileLock(folder / f"{dataset}.lock"), contextlib.redirect_stdout(sys.stderr):
            builder = tensorflow_datasets.builder(dataset, data_dir=folder, try_gcs=False)
            settings = tensorflow_datasets.download.DownloadConfig(try_download_gcs=False)
            builder.download_and_prepare(download_config=settings, file_format="tfrecord")
    except Exception as error:  # TFDS passes on whatever its downloader, its checks and TensorFlow raise.
        if getattr(error, "errno", None) in DISK_FULL:
            raise
        raise _failure(task, f"{dataset} through TensorFlow Datasets", str(error)) from None
    return Path(builder.data_dir)


def _failure(task: str, what: str, cause: str) -> InputError:
    routes = [f"--from {USUAL_SOURCES.get(task, 'lra_release.gz')}", "--download --url MIRROR"]
    routes += ["--generate"] * (task in ("all", *GENERATED_EXAMPLES))
    commands = "".join(f"\n  lra-bench data {task} {route}" for route in routes)
    return InputError(f"Could not download {what}: {cause}\nOther ways, which docs/data.md describes:{commands}")


class _Bar:
    """A Rich progress bar behind the part of tqdm's interface that Pooch calls."""

    def __init__(self, progress: Progress, name: str) -> None:
        self.total = 0
        self._progress, self._task = progress, progress.add_task(name, total=None)

    def update(self, size: int) -> None:
        self._progress.update(self._task, total=self.total or None, advance=size)

    def reset(self) -> None:
        self._progress.reset(self._task)

    def close(self) -> None:
        self._progress.remove_task(self._task)
