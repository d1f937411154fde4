import json

import numpy as np
import pytest

import neuroevo_jax as ne
from support import random_matrices


@pytest.fixture
def saved(tmp_path):
    ne.Model(ne.MatrixGenome(*random_matrices(0, 50))).save(tmp_path / "net.npz")
    return tmp_path / "net.npz"


def cut_off(path):
    path.write_bytes(path.read_bytes()[:-100])


def flip_a_bit(path):
    data = bytearray(path.read_bytes())
    data[len(data) // 2] ^= 1
    path.write_bytes(data)


def make_newer(path):
    with np.load(path) as file:
        arrays = dict(file)
    header = json.loads(arrays["header"].tobytes()) | {"version": 99}
    np.savez(path, **arrays | {"header": np.frombuffer(json.dumps(header).encode(), np.uint8)})


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (cut_off, "cut off"),
        (flip_a_bit, "damaged"),
        (make_newer, "newer format version 99"),
        (lambda path: path.write_text(""), "cut off"),
        (lambda path: np.savez(path, weights=np.ones(3)), "not written by neuroevo-jax"),
        (lambda path: np.savez(path, header=np.array([{}])), "pickle"),
    ],
)
def test_a_bad_file_is_an_error_naming_it_and_the_cause(saved, spoil, cause):
    spoil(saved)
    with pytest.raises(ValueError, match=f"net.npz.*{cause}"):
        ne.load(saved)


def test_the_name_is_used_as_given(saved):
    ne.load(saved).save(saved.parent / "plain")
    assert sorted(path.name for path in saved.parent.iterdir()) == ["net.npz", "plain"]
