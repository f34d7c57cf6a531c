"""utils/convert-gguf.py, on a small checkpoint in the layout of Transformers."""

import functools
import json
import runpy
import sys

import numpy as np
import pytest

from harness import ROOT, required_module
from harness.models import BASE, CLOSE, EPSILON, Model, assert_logits, gguf

safetensors = required_module("safetensors.numpy")

SCRIPT = ROOT / "utils/convert-gguf.py"
pytestmark = pytest.mark.skipif(not SCRIPT.exists(), reason="a package has no converter")

TEXT = "The-quick-brown-fox"
NAMES = {
    "token_embd": "model.embed_tokens",
    "output_norm": "model.norm",
    "blk": "model.layers",
    "attn_norm": "input_layernorm",
    "ffn_norm": "post_attention_layernorm",
    "attn_output": "self_attn.o_proj",
    "output": "lm_head",
    **{f"attn_{part}": f"self_attn.{part}_proj" for part in "qkv"},
    **{f"ffn_{part}": f"mlp.{part}_proj" for part in ("gate", "up", "down")},
}
CONFIG = {
    "model_type": "llama",
    "hidden_act": "silu",
    "num_hidden_layers": 2,
    "max_position_embeddings": 64,
    "hidden_size": 64,
    "intermediate_size": 96,
    "num_attention_heads": 2,
    "num_key_value_heads": 1,
    "head_dim": 16,
    "rms_norm_eps": EPSILON,
    "rope_parameters": {"rope_type": "default", "rope_theta": BASE},
    "bos_token_id": 1,
    "eos_token_id": [2, 9, 8, 7],
}
# The ids of `Model.tokens`, with gaps for the bytes that are not visible.
TOKENIZER = {
    "model": {"type": "BPE", "vocab": {chr(b): 3 + b for b in range(33, 127)}, "merges": ["~ ~"]},
    "added_tokens": [{"id": 1, "content": "<s>", "special": True}],
    "pre_tokenizer": {"type": "ByteLevel", "add_prefix_space": False},
    "post_processor": {
        "type": "TemplateProcessing",
        "single": [{"SpecialToken": {"id": "<s>"}}, {"Sequence": {"id": "A"}}],
        "special_tokens": {"<s>": {"ids": [1]}},
    },
}
LLAMA3 = {
    "rope_type": "llama3",
    "factor": 8,
    "low_freq_factor": 1,
    "high_freq_factor": 4,
    "original_max_position_embeddings": 32,
}


@pytest.fixture
def model():
    return Model(size=16)


@pytest.fixture
def convert(tmp_path, model, monkeypatch):
    """Writes the checkpoint with some keys changed, and runs the script on it."""

    def run(config=(), tokenizer=(), format="F32"):
        folder, tensors = tmp_path / "checkpoint", {}
        folder.mkdir(exist_ok=True)
        for name, values in model.values.items():
            rows = np.arange(len(values))
            if "attn_q" in name or "attn_k" in name:
                rows = rows.reshape(-1, model.size)[:, np.r_[0:16:2, 1:16:2]].ravel()
            tensors[".".join(NAMES.get(part, part) for part in name.split("."))] = values[rows]
        safetensors.save_file(tensors, folder / "model.safetensors")
        (folder / "config.json").write_text(json.dumps(CONFIG | dict(config)))
        (folder / "tokenizer.json").write_text(json.dumps(TOKENIZER | dict(tokenizer)))
        output = tmp_path / "out.gguf"
        monkeypatch.setattr(sys, "argv", ["", str(folder), str(output), "--format", format])
        runpy.run_path(str(SCRIPT), run_name="__main__")
        return output

    return run


def llama3_divisor(pair):
    wavelength = 2 * np.pi * BASE ** (pair / 8)
    if not 32 / 4 < wavelength < 32 / 1:
        return 1 if wavelength <= 8 else 8
    smooth = (32 / wavelength - 1) / (4 - 1)
    return 1 / ((1 - smooth) / 8 + smooth)


@pytest.mark.parametrize(
    ("config", "divisors"),
    [
        ({}, 1),
        ({"rope_parameters": None, "rope_theta": BASE, "rope_scaling": None}, 1),
        ({"rope_parameters": {"rope_type": "linear", "factor": 4, "rope_theta": BASE}}, 4),
        (
            {"rope_parameters": None, "rope_theta": BASE, "rope_scaling": LLAMA3},
            np.array([llama3_divisor(pair) for pair in range(8)]),
        ),
    ],
    ids=["parameters", "theta", "linear", "llama3"],
)
def test_the_file_gives_the_checkpoints_logits(cli, tmp_path, model, convert, config, divisors):
    llm = functools.partial(cli, tool="kernelc-llm")
    llm(convert(config), "-p", TEXT, "--logits", "logits", "--device", "cpu")
    model.values["rope_freqs.weight"] = divisors
    expected = model.logits(TEXT).ravel()
    actual = np.fromfile(tmp_path / "logits", np.float32)
    assert_logits(actual, expected, CLOSE)


def test_every_end_token_is_kept(convert):
    fields = gguf.GGUFReader(convert()).fields
    names = ("eos_token_id", "eot_token_id", "eom_token_id", "eos_token_ids", "pre")
    found = [fields[f"tokenizer.ggml.{name}"].contents() for name in names]
    assert found == [2, 9, 8, [2, 9, 8, 7], "gpt-2"]


@pytest.mark.parametrize(
    ("config", "tokenizer", "message"),
    [
        ({"hidden_act": "gelu"}, {}, "'hidden_act' is 'gelu'"),
        ({"sliding_window": 8}, {}, "'sliding_window' is 8"),
        ({"rope_parameters": {"rope_type": "yarn"}}, {}, "RoPE scaling 'yarn'"),
        ({"rope_parameters": {"partial_rotary_factor": 0.5}}, {}, "'partial_rotary_factor' is 0.5"),
        ({"rms_norm_eps": None}, {}, "config.json has no 'rms_norm_eps'"),
        ({"num_hidden_layers": 3}, {}, "has the tensor for blk.2.attn_norm"),
        ({"tie_word_embeddings": True}, {}, "lm_head has weights of its own"),
        ({}, {"normalizer": {"type": "NFC"}}, "'normalizer' is"),
        ({}, {"pre_tokenizer": {"type": "Whitespace"}}, "name it with --pre"),
    ],
)
def test_what_cannot_be_kept_is_refused(tmp_path, convert, config, tokenizer, message):
    with pytest.raises(SystemExit, match=message):
        convert(config, tokenizer)
    assert [path.name for path in tmp_path.iterdir()] == ["checkpoint"]


def test_a_failed_write_keeps_the_earlier_file(tmp_path, convert, monkeypatch):
    earlier = convert().read_bytes()

    def fail(writer):
        writer.close()
        raise OSError("No space left on device")

    monkeypatch.setattr(gguf.GGUFWriter, "write_tensors_to_file", fail)
    with pytest.raises(SystemExit, match="No space left"):
        convert(format="F16")
    assert (tmp_path / "out.gguf").read_bytes() == earlier
    assert sorted(path.name for path in tmp_path.iterdir()) == ["checkpoint", "out.gguf"]
