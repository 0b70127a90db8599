import pytest

from kernelmed.tissue.phantom import head_phantom


@pytest.fixture(scope="session")
def phantom():
    return head_phantom(spacing=2.0)


@pytest.fixture(scope="session")
def t2_phantom():
    return head_phantom(spacing=2.0, contrast="t2")
