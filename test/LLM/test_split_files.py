"""Models in several GGUF files, which the gguf package writes here."""

import struct

import numpy as np
import pytest

from harness.models import CLOSE, Model, assert_logits

pytestmark = pytest.mark.compiler

TEXT = "The-quick-brown-fox"
FIRST, SECOND, THIRD = (f"model-0000{number}-of-00003.gguf" for number in (1, 2, 3))


@pytest.fixture
def folder(tmp_path):
    """The model's 21 tensors are in parts of 8, 8 and 5."""
    Model().write(tmp_path / "model.gguf", split_max_tensors=8)
    return tmp_path


@pytest.fixture
def refusal(llm):
    def run(name=FIRST):
        return llm(name, status=1).stderr.removeprefix("kernelc-llm: error: ").rstrip()

    return run


def edit(path, old, new):
    data = path.read_bytes()
    assert data.count(old) == 1
    path.write_bytes(data.replace(old, new))


@pytest.mark.parametrize("small_first_shard", [False, True], ids=["tensors", "only-keys"])
def test_the_parts_make_one_model(llm, tmp_path, small_first_shard):
    model = Model()
    model.write(tmp_path / "model.gguf", split_max_tensors=8, small_first_shard=small_first_shard)
    (first,) = tmp_path.glob("model-00001-of-*.gguf")
    llm(first, "-p", TEXT, "--logits", "logits", "--device", "cpu")
    actual, expected = np.fromfile(tmp_path / "logits", np.float32), model.logits(TEXT).ravel()
    assert_logits(actual, expected, CLOSE)


def test_only_the_first_part_may_be_named(folder, refusal):
    expected = "this is part 2 of 3 of a split model; give the first,"
    assert refusal(SECOND) == f"{SECOND}: {expected} {FIRST}"
    (folder / SECOND).rename(folder / "other.gguf")
    assert refusal("other.gguf") == f"other.gguf: {expected} NAME-00001-of-00003.gguf"


def test_a_renamed_first_part(folder, refusal):
    (folder / FIRST).rename(folder / "other.gguf")
    assert "its name must end in -00001-of-00003.gguf" in refusal("other.gguf")


def test_a_missing_or_damaged_part(llm, folder, refusal):
    where, good = f"{FIRST}: part 3 of 3, {THIRD}: ", (folder / THIRD).read_bytes()
    (folder / THIRD).write_bytes(good[:-100])
    assert refusal().startswith(where + "the file is truncated: tensor 'blk.1.")
    (folder / THIRD).write_bytes(b"<html>")
    assert refusal() == where + "this is not a GGUF file"
    (folder / THIRD).unlink()
    assert refusal() == where + "No such file or directory"
    assert llm(FIRST, "--tokenize", "-p", "a").stdout == "1 100\n"


def test_a_file_in_the_place_of_another(folder, refusal):
    where = f"{FIRST}: part 2 of 3, {SECOND}: "
    (folder / THIRD).replace(folder / SECOND)
    assert refusal() == where + "its keys say that it is part 3 of 3"
    Model().write(folder / "other.gguf", split_max_tensors=6)
    (folder / "other-00002-of-00004.gguf").replace(folder / SECOND)
    assert refusal() == where + "its keys say that it is part 2 of 4"
    Model().write(folder / SECOND)
    assert refusal().startswith(where + "the file has no key 'split.count'")


@pytest.mark.parametrize(
    ("other", "most", "message"),
    [
        (Model(is_tied=True), 8, f"{SECOND}: it belongs to another model, which has 20 tensors"),
        (Model(hidden=32), 8, f"tensor 'blk.0.ffn_up.weight' of {SECOND} is 32 by 64, but"),
        (Model(), 7, f"{SECOND}: tensor 'blk.0.ffn_gate.weight' is also in the first part"),
        (Model(), 9, f"{THIRD}: tensor 'blk.1.ffn_gate.weight' is also in {SECOND}"),
    ],
    ids=["count", "shape", "in-the-first", "in-the-second"],
)
def test_a_part_of_another_model_or_split(folder, refusal, other, most, message):
    other.write(folder / "other.gguf", split_max_tensors=most)
    (folder / "other-00002-of-00003.gguf").replace(folder / SECOND)
    assert message in refusal()


def test_parts_that_leave_tensors_out(folder, refusal):
    Model().write(folder / "other.gguf", split_max_tensors=9)
    (folder / "other-00003-of-00003.gguf").replace(folder / THIRD)
    assert "the 3 parts hold 19 tensors, but split.tensors.count is 21" in refusal()


def test_a_part_whose_keys_contradict_the_first(folder, refusal):
    other = Model("qwen2")
    other.stored.clear()
    keys = {"split.no": 1, "split.count": 3, "split.tensors.count": 21}
    other.write(folder / SECOND, keys)
    assert f"{SECOND}: it belongs to another model: its key 'general.architecture'" in refusal()


def test_an_unsupported_format_in_a_later_part(folder, refusal):
    entry = b"blk.1.ffn_up.weight" + struct.pack("<IQQ", 2, 64, 96)
    edit(folder / THIRD, entry + b"\0", entry + b"\x11")
    assert f"tensor 'blk.1.ffn_up.weight' of {THIRD} has the unsupported format IQ2_XS" in refusal()


@pytest.mark.parametrize("flag", ["--report", "--logits"])
def test_no_output_replaces_a_part(llm, folder, flag):
    before = (folder / SECOND).read_bytes()
    assert f"would replace the input '{SECOND}'" in llm(FIRST, flag, SECOND, status=2).stderr
    assert (folder / SECOND).read_bytes() == before
