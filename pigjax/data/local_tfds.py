"""TFDS for data that is only on this machine: it asks no server, and prints no download notices."""

import shutil
from pathlib import Path

import filelock
import tensorflow_datasets as tfds


class LocalInfo(tfds.core.DatasetInfo):
    def initialize_from_bucket(self) -> None:
        """TFDS would send the dataset's name to Google's catalogue."""


class LocalBuilder(tfds.core.ShardBasedBuilder, skip_registration=True):  # type: ignore[call-arg]
    """Shard by shard, because the usual builder needs TensorFlow past 1000 MiB."""

    def __init__(self, config_name: str, data_dir: Path) -> None:
        self._own_config = tfds.core.BuilderConfig(name=config_name)
        super().__init__(data_dir=data_dir, config=self._own_config, file_format="array_record")

    def prepare(self) -> None:
        """Writes the dataset unless it exists. It appears whole or not at all."""
        folder = Path(self.data_dir).parent
        folder.mkdir(parents=True, exist_ok=True)
        with filelock.FileLock(folder / ".lock"):
            for abandoned in folder.glob("*incomplete*"):
                shutil.rmtree(abandoned)
            offline = tfds.download.DownloadConfig(try_download_gcs=False)
            self.download_and_prepare(download_config=offline)
        self.info.read_from_directory(self.data_dir)  # Another process may have written it.

    def get_builder_config(self, name: str, version: object = None) -> tfds.core.BuilderConfig:
        return self._own_config

    def _log_download_bytes(self) -> None:
        """Standard output is for results."""

    _log_download_done = _log_download_bytes
