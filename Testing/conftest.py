import os
import tarfile
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("quick", max_examples=40, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def data():
    """The folder of public test data, which is not part of the repository."""
    folder = Path(os.environ.get("KERNELMED_DATA") or Path(__file__).parents[2] / "shared" / "data")
    if not folder.is_dir():
        pytest.skip("the public test data is absent (set KERNELMED_DATA)")
    return folder


@pytest.fixture(scope="session")
def unpacked(data, tmp_path_factory):
    """Unpacks an archive of the test data, once, and gives its folder."""
    folders = {}

    def unpack(name):
        if name not in folders:
            folders[name] = tmp_path_factory.mktemp("unpacked")
            with tarfile.open(data / name) as archive:
                archive.extractall(folders[name], filter="data")
        return folders[name]

    return unpack
