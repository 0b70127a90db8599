import io
import json
import pickle
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kernelmed.errors import InputError
from kernelmed.learning import (
    METHODS,
    Cases,
    Classifier,
    Novelty,
    model_file,
    read_model,
    train_classifier,
    write_model,
)
from support.model_files import check_edits, members, rewritten

STORED = Path(__file__).parents[2] / "stored" / "classifier-1.npz"
NAMES = ["area", "mean", "contrast"]
QUERIES = np.array([[3.0, 0, 0], [0, 3, 0], [0, 0, 3]])


def trained(method):
    y = np.arange(45) % 3
    features = np.random.default_rng(0).normal(size=(45, 3)) + 3 * np.eye(3)[y]
    return train_classifier(method, features, NAMES, Cases.from_labels(np.array(list("abc"))[y]))


def load(path):
    return Classifier.from_record(read_model(path, "example"))


@pytest.fixture(scope="module")
def scratch(tmp_path_factory):
    return tmp_path_factory.mktemp("models") / "model.npz"


@pytest.mark.parametrize("method", METHODS)
def test_a_saved_classifier_gives_the_same_answers(method, tmp_path):
    classifier = trained(method)
    write_model(tmp_path / "model.npz", "example", classifier.to_record())
    before, after = classifier.classify(QUERIES, NAMES), load(tmp_path / "model.npz").classify(QUERIES, NAMES)
    assert after.labels == ["a", "b", "c"]
    assert [labels[0] for labels in after.nearest_labels] == ["a", "b", "c"]
    np.testing.assert_array_equal(after.probabilities, before.probabilities)
    assert [path.name for path in tmp_path.iterdir()] == ["model.npz"]


def test_a_stored_file_of_format_1_predicts_without_scikit_learn():
    script = (
        "import sys; sys.modules.update(sklearn=None, matplotlib=None, threadpoolctl=None)\n"
        "from kernelmed.learning import Classifier, read_model\n"
        "model = Classifier.from_record(read_model(sys.argv[1], 'example'))\n"
        f"print(model.classify({QUERIES.tolist()}, {NAMES}).probabilities.tolist())"
    )
    printed = subprocess.check_output([sys.executable, "-c", script, STORED], cwd=Path(model_file.__file__).parents[2])
    np.testing.assert_allclose(json.loads(printed), read_model(STORED, "example").array("expected", (3, 3)), atol=1e-9)


def test_features_are_matched_by_name():
    classifier = load(STORED)
    shuffled = classifier.classify(np.column_stack([QUERIES[:, ::-1], [9, 9, 9]]), [" Contrast", "MEAN", "area", "new"])
    np.testing.assert_array_equal(shuffled.probabilities, classifier.classify(QUERIES, NAMES).probabilities)
    with pytest.raises(InputError, match="not there: contrast"):
        classifier.classify(QUERIES, ["area", "mean", "other"])


def test_a_case_unlike_training_is_flagged_with_its_reason():
    random = np.random.default_rng(0)
    mixing, names = random.normal(size=(4, 30)), [f"f{number}" for number in range(30)]
    rows = random.normal(size=(700, 4)) @ mixing + random.normal(0, 0.3, (700, 30))
    novelty = Novelty.fit(rows[:200])
    assert sum(reason is not None for reason in novelty.reasons(rows[200:], names)) <= 5
    far, scrambled, empty = rows[200].copy(), random.normal(size=30) * rows.std(axis=0), np.full(30, np.nan)
    far[7] += 30 * rows[:, 7].std()
    reasons = novelty.reasons(np.array([far, scrambled, empty]), names)
    assert "Furthest out: f7 (+" in reasons[0]
    assert "together are unlike" in reasons[1]
    assert "30 of its 30 features are missing" in reasons[2]


def test_foreign_newer_and_mismatched_files_are_named_as_such(tmp_path):
    manifest, arrays = members(STORED)
    (tmp_path / "pickle.npz").write_bytes(pickle.dumps({"a": 1}))
    np.savez(tmp_path / "other.npz", weights=np.ones(3))
    np.savez(tmp_path / "objects.npz", manifest=np.array([{"a": 1}]))
    rewritten(tmp_path / "newer.npz", manifest | {"format_version": 2}, arrays)
    rewritten(tmp_path / "kind.npz", manifest | {"kind": "cranio"}, arrays)
    (tmp_path / "short.npz").write_bytes(STORED.read_bytes()[:-200])
    causes = {
        "absent": "does not exist",
        "pickle": "not a KernelMed model",
        "other": "not a KernelMed model",
        "objects": "damaged",
        "newer": "newer KernelMed",
        "kind": 'is for "cranio"',
        "short": "damaged",
    }
    for name, cause in causes.items():
        with pytest.raises(InputError, match=cause):
            load(tmp_path / f"{name}.npz")


def test_sizes_are_checked_before_anything_is_unpacked(tmp_path, monkeypatch):
    manifest, arrays = members(STORED)
    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(header, {"descr": "<f8", "fortran_order": False, "shape": (10**12,)})
    path = rewritten(tmp_path / "claims.npz", manifest, {name: arrays[name] for name in list(arrays)[1:]})
    with zipfile.ZipFile(path, "a") as archive:
        archive.writestr(f"{next(iter(arrays))}.npy", header.getvalue())
    with pytest.raises(InputError, match="damaged"):
        load(path)

    monkeypatch.setattr(model_file, "MAX_BYTES", 2**20)
    with pytest.raises(InputError, match="too large"):
        write_model(tmp_path / "large.npz", "example", {"zeros": np.zeros(2**18)})
    assert [each.name for each in tmp_path.iterdir()] == ["claims.npz"]


@settings(max_examples=300)
@given(place=st.floats(0, 1, exclude_max=True), patch=st.binary(min_size=1, max_size=8), cut=st.booleans())
def test_changed_bytes_are_refused_or_change_nothing(scratch, place, patch, cut):
    content = bytearray(STORED.read_bytes())
    start = int(place * len(content))
    content[start : None if cut else start + len(patch)] = patch
    scratch.write_bytes(content)
    try:
        answers = load(scratch).classify(QUERIES, NAMES)
    except InputError as error:
        assert "model.npz" in str(error)
    else:
        np.testing.assert_array_equal(answers.probabilities, load(STORED).classify(QUERIES, NAMES).probabilities)


@pytest.mark.parametrize("method", ["svm", "lpc", "hknn"])
def test_an_edited_model_is_refused_or_still_gives_probabilities(method, tmp_path):
    write_model(tmp_path / "good.npz", "example", trained(method).to_record())
    check_edits(tmp_path / "good.npz", lambda path: load(path).classify(QUERIES, NAMES).probabilities)
