"""Downloads, from a server on the loopback interface."""

import gzip
import hashlib
import socket
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace

import pooch
import pytest

from tinyres.data import load, sources


@pytest.fixture
def server(monkeypatch, idx_files, cifar_files, tar_bytes):
    idx = {f"{name}.gz": gzip.compress(content) for name, content in idx_files.items()}
    cifar = {"cifar-10-binary.tar.gz": gzip.compress(tar_bytes(cifar_files))}
    site = SimpleNamespace(files=idx | cifar, requests=[], failures=0)

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            site.requests.append(self.path[1:])
            content = site.files.get(self.path[1:], b"")
            failing = len(site.requests) <= site.failures
            self.send_response(503 if failing else 200 if content else 404)
            self.send_header("Content-Length", str(len(content)))
            self.end_headers()
            self.wfile.write(content)

    monkeypatch.setattr(pooch.core, "time", SimpleNamespace(sleep=lambda seconds: None))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with HTTPServer(("127.0.0.1", 0), Handler) as httpd:
        for name, files in {"mnist": idx, "fashion-mnist": idx, "cifar10": cifar}.items():
            md5s = {file: f"md5:{hashlib.md5(data).hexdigest()}" for file, data in files.items()}
            sources.SITES[name] = f"http://127.0.0.1:{httpd.server_port}/"
            sources.CHECKSUMS[name] = md5s
        threading.Thread(target=httpd.serve_forever, args=(0.005,)).start()
        yield site
        httpd.shutdown()


@pytest.mark.parametrize(("name", "files", "classes"), [("mnist", 4, 3), ("cifar10", 1, 10)])
def test_a_set_is_downloaded_once_with_progress_on_stderr(server, capsys, name, files, classes):
    first, second = load(name), load(name)
    assert (first.name, first.classes) == (second.name, second.classes) == (name, classes)
    assert len(server.requests) == files
    output = capsys.readouterr()
    assert output.out == "" and "100%" in output.err


def test_sets_are_cached_apart_in_the_usual_cache_folder(server, monkeypatch, tmp_path):
    monkeypatch.delenv("TINYRES_DATA")
    monkeypatch.setattr(pooch, "os_cache", lambda project: tmp_path / project)
    load("mnist")
    load("fashion-mnist")
    assert len(list(tmp_path.glob("tinyres/*/*.gz"))) == len(server.requests) == 8


def test_a_download_that_fails_is_tried_again(server):
    server.failures = 2
    assert load("cifar10").classes == 10 and len(server.requests) == 3


def test_a_corrupt_download_is_not_kept(server, tmp_path):
    server.files["cifar-10-binary.tar.gz"] += b"!"
    with pytest.raises(ValueError, match="^cifar-10-binary.tar.gz: .*wrong checksum"):
        load("cifar10")
    assert list((tmp_path / "cache/cifar10").iterdir()) == []


def test_a_failed_download_asks_only_for_what_is_still_missing(server):
    del server.files["t10k-labels-idx1-ubyte.gz"]
    with pytest.raises(OSError, match=r"HTTPError\); copy t10k-labels-idx1-ubyte.gz from"):
        load("mnist")


@pytest.mark.parametrize("listening", [False, True], ids=["refused", "silent"])
def test_offline_the_error_says_which_files_to_put_where(server, monkeypatch, tmp_path, listening):
    monkeypatch.setattr(sources, "TIMEOUT_SECONDS", 0.05)
    with socket.socket() as dead_end:
        dead_end.bind(("127.0.0.1", 0))
        if listening:
            dead_end.listen()
        url = f"http://127.0.0.1:{dead_end.getsockname()[1]}/"
        sources.SITES["mnist"] = url
        with pytest.raises(OSError, match="^cannot download mnist") as caught:
            load("mnist")
    files = ", ".join(sources.CHECKSUMS["mnist"])
    assert str(caught.value).endswith(f"copy {files} from {url} into {tmp_path / 'cache/mnist'}")


def test_files_put_there_by_hand_are_used(server, tmp_path, write, idx_files, cifar_files):
    recompressed = {f"{k}.gz": gzip.compress(v, compresslevel=1) for k, v in idx_files.items()}
    unpacked = {k.replace("-idx", ".idx"): v for k, v in idx_files.items()}
    write(tmp_path / "cache/mnist", recompressed)
    write(tmp_path / "cache/fashion-mnist", unpacked)
    write(tmp_path / "cache/cifar10/cifar-10-batches-bin", cifar_files)
    assert [load(name).classes for name in ("mnist", "fashion-mnist", "cifar10")] == [3, 3, 10]
    assert server.requests == []
