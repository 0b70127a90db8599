"""Taking model files apart, and spoiling them."""

import json

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from kernelmed.errors import InputError


def members(path):
    with np.load(path, allow_pickle=False) as archive:
        arrays = dict(archive)
    return json.loads(arrays.pop("manifest").item()), arrays


def rewritten(path, manifest, arrays):
    np.savez(path, manifest=json.dumps(manifest), **arrays)
    return path


def entries(node):
    for key, value in node.items():
        yield node, key
        if isinstance(value, dict):
            yield from entries(value)


JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=5), st.lists, max_leaves=3
)
SPOILERS = [
    lambda a: a[:-1],
    lambda a: a[:0],
    lambda a: a[None],
    lambda a: a * np.nan,
    lambda a: a * 0,
    lambda a: a + 1000,
    lambda a: a * 1e200,
    lambda a: a.astype(str),
]


def check_edits(good, probabilities_from):
    """Whichever entry or array of a model is spoiled, it is refused or still gives probabilities."""

    @settings(max_examples=120)
    @given(st.data())
    def check(data):
        manifest, arrays = members(good)
        if data.draw(st.booleans()):
            node, key = data.draw(st.sampled_from(list(entries(manifest))))
            node[key] = data.draw(JSON)
        else:
            name = data.draw(st.sampled_from(list(arrays)))
            arrays[name] = data.draw(st.sampled_from(SPOILERS))(arrays[name])
        try:
            probabilities = probabilities_from(rewritten(good.with_name("edited.npz"), manifest, arrays))
        except InputError:
            return
        np.testing.assert_allclose(probabilities.sum(axis=1), 1)

    check()
