import functools
import hashlib
import http.server
import threading

import numpy as np
import pytest

import neuroevo_jax as ne
from neuroevo_jax.datasets import energy
from neuroevo_jax.datasets.download import fetch
from support import data_file

SMALL = """bool_in=1
real_in=1
bool_out=0
real_out=1
training_examples=1
validation_examples=0
test_examples=1
1 0.5 0.25
0 -1e-2 3
"""


@pytest.fixture
def server(tmp_path, monkeypatch):
    """A loopback server with one file, an empty data folder and an empty cache."""
    pooch = pytest.importorskip("pooch")
    monkeypatch.setattr(pooch, "os_cache", lambda name: tmp_path / "cache")
    monkeypatch.setenv("NEUROEVO_JAX_DATA", str(tmp_path / "data"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    (tmp_path / "small.dt").write_bytes(SMALL.encode())
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as httpd:
        threading.Thread(target=httpd.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{httpd.server_port}"
        httpd.shutdown()


def test_downloads_once_into_the_cache(server, tmp_path, monkeypatch):
    monkeypatch.delenv("NEUROEVO_JAX_DATA")
    digest = hashlib.sha256(SMALL.encode()).hexdigest()
    path = fetch("small.dt", f"{server}/small.dt", digest)
    assert (path, path.read_text()) == (tmp_path / "cache" / "small.dt", SMALL)
    assert fetch("small.dt", f"{server}/gone", digest) == path


@pytest.mark.parametrize(("name", "cause"), [("small.dt", "SHA-256"), ("gone", "HTTPError")])
def test_a_failed_download_says_what_to_put_where(server, tmp_path, monkeypatch, name, cause):
    monkeypatch.setattr(energy, "URL", f"{server}/{name}")
    with pytest.raises(FileNotFoundError, match=cause) as error:
        ne.datasets.building()
    assert str(tmp_path / "data" / "building1.dt") in str(error.value)
    assert not list((tmp_path / "data").iterdir())


def test_other_numbers_under_the_same_name_are_refused(tmp_path, monkeypatch):
    (tmp_path / "building1.dt").write_text(SMALL)
    monkeypatch.setenv("NEUROEVO_JAX_DATA", str(tmp_path))
    with pytest.raises(ValueError, match="other numbers"):
        ne.datasets.building()


def test_building_is_the_papers_split(building):
    table = np.loadtxt(data_file("building1.dt"), skiprows=7)
    for problem, rows in zip(building, (table[:1400], table[1400:2000]), strict=True):
        np.testing.assert_array_equal(np.hstack([problem.x, problem.y]), rows[:, :15])
        assert not problem.scale


def test_simulated_building_has_the_same_layout(simulated):
    assert [(p.x.shape, p.y.shape) for p in simulated] == [((n, 14), (n, 1)) for n in (1400, 600)]
    assert "simulated" in simulated[0].output_names[0]
    assert np.abs(simulated[0].x).max() <= 1


@pytest.mark.parametrize(
    "text", [SMALL, "\ufeff" + SMALL.replace("\n", "\r\n\r\n"), SMALL.replace(" ", "\t ").upper()]
)
def test_read_proben1(tmp_path, text):
    (tmp_path / "a.dt").write_bytes(text.encode())
    data = ne.datasets.read_proben1(tmp_path / "a.dt")
    assert (data.x.tolist(), data.y.tolist()) == ([[1, 0.5], [0, -0.01]], [[0.25], [3]])
    assert (data.num_training, data.num_validation, data.num_test) == (1, 0, 1)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (SMALL.replace("0 -1e-2 3\n", ""), "promises 2 rows, but there are 1"),
        (SMALL.replace(" 3", ""), "line 9 should hold 3"),
        (SMALL.replace("0.5", "0,5"), "line 8.*0,5"),
        (SMALL.replace("0.5", "nan"), "line 8"),
        ("a,b\n1,2\n", "line 1"),
        ("", "header lacks"),
    ],
)
def test_a_bad_proben1_file_names_the_cause(tmp_path, text, cause):
    (tmp_path / "a.dt").write_text(text)
    with pytest.raises(ValueError, match=f"a.dt.*{cause}"):
        ne.datasets.read_proben1(tmp_path / "a.dt")
