"""TFDS for data that is only on this machine: it asks no server, and prints no download notices."""

import shutil
from pathlib import Path

import filelock
import tensorflow_datasets as tfds
from google.protobuf.json_format import ParseError

from pigjax.errors import UserError

DAMAGE = (ValueError, ParseError)  # What TFDS raises on a dataset's damaged description.


def damaged_cache(folder: Path, cause: Exception) -> UserError:
    return UserError(
        f"{folder} is damaged ({str(cause)[:200]}). Delete it, and it is prepared again."
    )


class LocalInfo(tfds.core.DatasetInfo):
    def initialize_from_bucket(self) -> None:
        """TFDS would send the dataset's name to Google's catalogue."""


class LocalBuilder(tfds.core.ShardBasedBuilder, skip_registration=True):  # type: ignore[call-arg]
    """Shard by shard, because the usual builder needs TensorFlow past 1000 MiB."""

    def __init__(self, config_name: str, data_dir: Path) -> None:
        self._own_config = tfds.core.BuilderConfig(name=config_name)
        try:
            super().__init__(data_dir=data_dir, config=self._own_config, file_format="array_record")
        except DAMAGE as error:
            raise damaged_cache(data_dir / self.name / config_name, error) from error

    @property
    def scratch(self) -> Path:
        """For work that outlasts an unfinished preparation."""
        return Path(self.data_dir).with_name("scratch")

    def prepare(self) -> None:
        """Writes the dataset unless it exists. It appears whole or not at all."""
        folder = Path(self.data_dir).parent
        folder.mkdir(parents=True, exist_ok=True)
        with filelock.FileLock(folder / ".lock"):
            for abandoned in folder.glob("*incomplete*"):
                shutil.rmtree(abandoned)
            offline = tfds.download.DownloadConfig(try_download_gcs=False)
            try:
                self.download_and_prepare(download_config=offline)
            except (OSError, RuntimeError) as error:  # The latter is ArrayRecord's failed write.
                raise UserError(f"The clips cannot be prepared in {folder}: {error}") from error
            shutil.rmtree(self.scratch, ignore_errors=True)
        self.info.read_from_directory(self.data_dir)  # Another process may have written it.

    def get_builder_config(self, name: str, version: object = None) -> tfds.core.BuilderConfig:
        return self._own_config

    def _log_download_bytes(self) -> None:
        """Standard output is for results."""

    _log_download_done = _log_download_bytes
