import pytest

from kernelmed.cranio import classify_head
from kernelmed.cranio.phantom import head_phantom


@pytest.fixture(scope="session")
def phantom():
    """Flattened at the back on the right."""
    return head_phantom("control", flattening=7)


@pytest.fixture(scope="session")
def ct(phantom):
    return phantom.ct()


@pytest.fixture(scope="session")
def ct_result(ct):
    return classify_head(ct.image)
