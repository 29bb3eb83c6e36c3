"""Nothing of the user's is lost, whatever happens while writing."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from dnrcli.errors import InputError
from dnrcli.store import artifacts
from tests.conftest import shell
from tests.support.artifacts import contents, put


@pytest.mark.parametrize("foreign", ["notes.txt", "manifest.json"])
def test_a_folder_that_is_not_ours_is_left_alone(dnr, mind, foreign):
    Path("mine").mkdir()
    Path("mine", foreign).write_text('{"kind": "dataset"}')
    assert "left alone" in dnr.error("build-dataset", mind, "-o", "mine")
    assert "left alone" in dnr.error("build-dataset", mind, "-o", f"mine/{foreign}")
    assert "current folder" in dnr.error("build-dataset", mind, "-o", ".")
    assert [path.name for path in Path("mine").iterdir()] == [foreign]


def test_an_artifact_of_another_kind_is_left_alone(dnr, dataset):
    assert "left alone" in dnr.error("train", dataset.path, "-o", dataset.path)


def test_what_the_user_put_inside_survives_a_rewrite(tmp_path):
    put(tmp_path / "x", "old")
    (tmp_path / "x/notes").mkdir()
    (tmp_path / "x/notes/mine.txt").write_text("mine")
    put(tmp_path / "x", "new")
    assert (contents(tmp_path / "x"), (tmp_path / "x/notes/mine.txt").read_text()) == ({"new"}, "mine")


def test_two_writers_do_not_mix(tmp_path):
    with artifacts.write(tmp_path / "x", "tags"), pytest.raises(InputError, match="Another command"):
        put(tmp_path / "x", "second")


@pytest.mark.parametrize("exchange", [True, False])
def test_a_kill_at_any_line_leaves_one_whole_version(tmp_path, exchange):
    script = f"""
import os, sys
from pathlib import Path
from dnrcli.store import artifacts
from tests.support.artifacts import contents, put
if not {exchange}:
    artifacts._exchange = lambda *_: False
target, seen = Path(sys.argv[1]), []
for last in range(10_000):
    put(target, "old")
    if not (child := os.fork()):
        lines = iter(range(last))
        def trace(frame, *_):
            if frame.f_code.co_filename == artifacts.__file__:
                next(lines, None) is None and os._exit(9)
                return trace
        sys.settrace(trace)
        put(target, "new")
        os._exit(0)
    finished = not os.waitpid(child, 0)[1]
    seen.append("".join(contents(target)))
    if finished:
        break
print(len(seen) > 50, *dict.fromkeys(seen), *os.listdir(target.parent))
"""
    done = subprocess.run([sys.executable, "-c", script, tmp_path / "x"], capture_output=True, text=True)
    assert done.stdout.split() == ["True", "old", "new", "x"], done.stderr


def test_a_full_disk_keeps_the_previous_artifact(mind, dataset, model, tmp_path):
    shutil.copytree(dataset.path, tmp_path / "data")
    shutil.copytree(model, tmp_path / "model")
    for command in (f"build-dataset {mind} -o data", "refactor-tags data -o tags", "train data --epochs 1 -o model"):
        done = shell(f"ulimit -f 8; dnr {command}", tmp_path)
        assert (done.returncode, "Traceback" in done.stderr) == (1, False), done.stderr
    assert artifacts.read(tmp_path / "data").fingerprint == dataset.artifact.fingerprint
    assert artifacts.read(tmp_path / "model").fingerprint == artifacts.read(model).fingerprint
    assert sorted(path.name for path in tmp_path.iterdir()) == ["data", "model"]


def test_a_cut_off_or_newer_artifact_is_named(dnr, model):
    shutil.copytree(model, "model")
    os.truncate("model/weights.safetensors", 100)
    assert "weights.safetensors is missing, cut off" in dnr.error("evaluate", "model")
    Path("model/manifest.json").write_text(json.dumps(artifacts.read(model).manifest | {"format": 99}))
    assert "Upgrade" in dnr.error("info", "model")


@pytest.mark.parametrize("name", ["weights.safetensors", "words.parquet"])
def test_a_file_that_is_changed_in_place_is_noticed(dnr, model, name):
    shutil.copytree(model, "model")
    with Path("model", name).open("r+b") as file:
        file.seek(-1000, os.SEEK_END)
        file.write(bytes(500))
    assert "do not match its fingerprint" in dnr.error("evaluate", "model", "--dataset", model.parent / "data")


@pytest.mark.parametrize("change", [{"settings": None}, {"settings": {}}, {"model": "nrms"}, {"files": []}])
def test_a_damaged_manifest_is_one_line(dnr, model, change):
    shutil.copytree(model, "model")
    Path("model/manifest.json").write_text(json.dumps(artifacts.read(model).manifest | change))
    assert "manifest.json" in dnr.error("predict", "model", "-o", "scores.parquet")


def test_damaged_scores_resume_state_and_profiles_are_one_line(dnr, model, dataset):
    dnr("predict", model, "-o", "scores-10:30.parquet")
    assert dnr.json("evaluate", "scores-10:30.parquet")[0]["auc"] == dnr.json("evaluate", model)[0]["auc"]
    with Path("scores-10:30.parquet").open("r+b") as file:
        file.seek(5000)
        file.write(bytes(500))
    assert "damaged" in dnr.error("evaluate", "scores-10:30.parquet")
    Path(".out.resume").write_bytes(b"junk")
    assert "Leave out --resume" in dnr.error("train", dataset.path, "-o", "out", "--resume")
    for shown, verdicts in (({"a": {}}, {}), ({}, {"a": True}), ([], {})):
        Path("me").write_text(
            json.dumps({"kind": "profile", "format": 1, "interests": [], "shown": shown, "verdicts": verdicts})
        )
        assert "damaged" in dnr.error("info", "me")


def test_files_that_are_not_as_dnr_wrote_them_are_left_alone(dnr, model, dataset):
    Path("prediction.txt").write_text("1 [1,2]\n")
    assert "left alone" in dnr.error("predict", model, "-o", "prediction.txt")
    for target in ("prediction.txt", dataset.path / "news.parquet"):
        assert "left alone" in dnr.error("tag-graph", dataset.path, "-o", "graph", "--graphml", target)
    assert Path("prediction.txt").read_text() == "1 [1,2]\n"
    assert not Path("graph").exists()
    for target in ("g.graphml", "g.graphml", "graph/g.graphml", "graph/g.graphml"):
        dnr("tag-graph", dataset.path, "-o", "graph", "--graphml", target)
    with artifacts.write(Path("demo"), "demo") as draft:
        (draft.folder / "news.tsv").write_text("theirs")
    Path("demo/news.tsv").write_text("edited")
    assert "has been edited" in dnr.error("demo", "-o", "demo")


def test_a_target_is_checked_and_locked_before_training(dnr, dataset, monkeypatch):
    monkeypatch.setattr("dnrcli.workflows.train._fit", None)
    with artifacts.reserve(Path("model"), "model"):
        assert "Another command is writing" in dnr.error("train", dataset.path, "-o", "model")
    Path("file").write_text("")
    assert "cannot be written" in dnr.error("train", dataset.path, "-o", "file/model")


def test_data_on_another_drive_is_linked_by_its_whole_path(dnr, dataset, monkeypatch):
    def another_drive(*_):
        raise ValueError("path is on mount 'D:', start on mount 'C:'")

    monkeypatch.setattr(os.path, "relpath", another_drive)
    dnr("train", dataset.path, "--model", "random", "-o", "model")
    assert dnr.json("evaluate", "model")[0]["impressions"] == dataset.size("test")


def test_running_out_of_memory_is_one_line(dnr, mind, monkeypatch):
    monkeypatch.setattr("dnrcli.workflows.build.gather", lambda *_, **__: bytes(2**60))
    assert "ran out of memory" in dnr.error("build-dataset", mind, "-o", "data")
