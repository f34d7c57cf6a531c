#!/usr/bin/env python3
"""Converts a Llama checkpoint with a byte-level BPE tokenizer, such as SmolLM2, to GGUF."""

from __future__ import annotations

import argparse
import json
import re
import tempfile
from pathlib import Path
from typing import Any

import gguf
import ml_dtypes  # noqa: F401 (teaches numpy the checkpoint's bfloat16)
import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load_file

FORMATS = ("F32", "F16", "BF16", "Q8_0", "Q4_0", "Q4_1", "Q5_0", "Q5_1", "MXFP4")

# The keys of config.json. Any other may change the result, so it is refused.
CONVERTED_KEYS = {
    *("bos_token_id", "eos_token_id", "head_dim", "hidden_size", "intermediate_size"),
    *("max_position_embeddings", "model_type", "num_attention_heads", "num_hidden_layers"),
    *("num_key_value_heads", "rms_norm_eps", "rope_parameters", "rope_scaling", "rope_theta"),
    "tie_word_embeddings",
}
HARMLESS_KEYS = {
    *("attention_dropout", "dtype", "initializer_range", "is_llama_config", "pad_token_id"),
    *("pretraining_tp", "torch_dtype", "transformers.js_config", "transformers_version"),
    *("unsloth_fixed", "unsloth_version", "use_cache", "vocab_size"),
}
REQUIRED_VALUES = {
    "architectures": ["LlamaForCausalLM"],
    "attention_bias": False,
    "hidden_act": "silu",
    "mlp_bias": False,
    "partial_rotary_factor": 1,
    "rope_interleaved": False,
}
ROPE_KEYS = {
    "default": (),
    "linear": ("factor",),
    "llama3": ("factor", "low_freq_factor", "high_freq_factor", "original_max_position_embeddings"),
}

# The steps of each pre-tokenizer of kernelc-llm, as `describe_step` gives them.
_WORDS = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|%s"
    r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)
PRE_TOKENIZERS = {
    ("words",): "gpt-2",
    ("digits", "words"): "smollm",
    (_WORDS % r"\p{N}{1,3}", "bytes"): "llama-bpe",
    (_WORDS % r"\p{N}", "bytes"): "qwen2",
}
LAYER_TENSORS = (
    *("attn_norm", "attn_q", "attn_k", "attn_v", "attn_output"),
    *("ffn_norm", "ffn_gate", "ffn_up", "ffn_down"),
)

Json = dict[str, Any]


class RefusalError(Exception):
    """The checkpoint cannot be converted into a file that gives the same results."""


class Fields(Json):
    """A JSON object without its nulls, which says what it lacks."""

    def __init__(self, name: str, fields: Json) -> None:
        super().__init__({key: value for key, value in fields.items() if value is not None})
        self.name = name

    def __missing__(self, key: str) -> Any:
        raise RefusalError(f"{self.name} has no '{key}'")

    def unsupported(self, key: str) -> RefusalError:
        return RefusalError(f"{self.name}: '{key}' is {self[key]!r:.80}, which is not supported")


def read_json(path: Path) -> Fields:
    try:
        fields = json.loads(path.read_bytes())
    except ValueError as error:
        raise RefusalError(f"{path.name}: {error}") from None
    if not isinstance(fields, dict):
        raise RefusalError(f"{path.name} is not a JSON object")
    return Fields(path.name, fields)


def check_keys(fields: Fields, known: set[str]) -> None:
    for key, value in fields.items():
        # Names with an underscore are the library's own notes, such as where the files were.
        if key not in known and not key.startswith("_") and value != REQUIRED_VALUES.get(key):
            raise fields.unsupported(key)


def head_size(config: Fields) -> int:
    return int(config.get("head_dim", config["hidden_size"] // config["num_attention_heads"]))


def add_shape(writer: gguf.GGUFWriter, config: Fields) -> None:
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config.get("num_key_value_heads", config["num_attention_heads"]))
    writer.add_key_length(head_size(config))
    writer.add_value_length(head_size(config))
    writer.add_rope_dimension_count(head_size(config))
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])


def add_rope(writer: gguf.GGUFWriter, config: Fields) -> None:
    """Transformers 5 has the base and the scaling together, and 4 has them apart."""
    name = "rope_scaling" if config.get("rope_scaling") else "rope_parameters"
    rope = Fields(f"{config.name}'s {name}", config.get(name, {}))
    if "rope_parameters" in config and config["rope_parameters"] != config[name]:
        raise RefusalError(f"{config.name}: 'rope_scaling' and 'rope_parameters' disagree")
    kind = rope.get("rope_type", rope.get("type", "default"))
    if kind not in ROPE_KEYS:
        raise RefusalError(f"{rope.name}: the RoPE scaling '{kind}' is not supported")
    check_keys(rope, {"rope_type", "type", "rope_theta", *ROPE_KEYS[kind]})
    base = float(rope["rope_theta"] if "rope_theta" in rope else config.get("rope_theta", 10_000))
    writer.add_rope_freq_base(base)
    if kind == "linear":
        writer.add_rope_scaling_type(gguf.RopeScalingType.LINEAR)
        writer.add_rope_scaling_factor(rope["factor"])
    elif kind == "llama3":
        # A pair that turns often in the original context keeps its frequency, one that turns
        # seldom is slowed by the factor, and those between get a blend.
        factor, few, many, context = (rope[key] for key in ROPE_KEYS[kind])
        frequencies = base ** -(np.arange(0, head_size(config), 2) / head_size(config))
        kept = np.interp(frequencies * context / (2 * np.pi), [few, many], [1 / factor, 1])
        writer.add_tensor("rope_freqs.weight", np.asarray(1 / kept, np.float32))


def add_end_tokens(writer: gguf.GGUFWriter, configs: list[Fields]) -> None:
    listed = (config.get("eos_token_id", []) for config in configs)
    ends = list(dict.fromkeys(int(end) for given in listed for end in np.ravel(given)))
    # Other programs know only these three keys.
    writers = (writer.add_eos_token_id, writer.add_eot_token_id, writer.add_eom_token_id)
    for add, end in zip(writers, ends, strict=False):
        add(end)
    if len(ends) > len(writers):
        writer.add_array("tokenizer.ggml.eos_token_ids", ends)


def steps_of(stage: Json | None, key: str) -> list[Json]:
    return [] if not stage else stage.get(key, [stage])


def describe_step(step: Json) -> str:
    if step["type"] == "ByteLevel" and not step.get("add_prefix_space"):
        return "words" if step.get("use_regex", True) else "bytes"
    if step["type"] == "Digits" and step.get("individual_digits"):
        return "digits"
    if step["type"] == "Split" and step["behavior"] == "Isolated" and not step.get("invert"):
        return str(step["pattern"].get("Regex"))
    return "unknown"


def find_pre_tokenizer(tokenizer: Fields) -> str:
    steps = steps_of(tokenizer.get("pre_tokenizer"), "pretokenizers")
    name = PRE_TOKENIZERS.get(tuple(map(describe_step, steps)))
    # Only Llama 3's takes a word of the vocabulary without merging.
    if name is None or (name == "llama-bpe") != bool(tokenizer["model"].get("ignore_merges")):
        raise RefusalError(f"{tokenizer.name} has an unknown pre-tokenizer; name it with --pre")
    return name


def add_begin_token(writer: gguf.GGUFWriter, config: Fields, tokenizer: Fields) -> None:
    """The tokenizer's template says what it puts around a text."""
    begin, is_added = config.get("bos_token_id"), False
    for step in steps_of(tokenizer.get("post_processor"), "processors"):
        if step["type"] == "ByteLevel":
            continue
        parts = [next(iter(part)) for part in step.get("single", [])]
        if parts == ["SpecialToken", "Sequence"]:
            name = step["single"][0]["SpecialToken"]["id"]
            begin, is_added = step["special_tokens"][name]["ids"][0], True
        elif parts != ["Sequence"]:
            raise tokenizer.unsupported("post_processor")
    if begin is not None:
        writer.add_bos_token_id(begin)
    writer.add_add_bos_token(is_added)


def check_tokenizer(tokenizer: Fields) -> None:
    model = Fields(f"{tokenizer.name}'s model", tokenizer["model"])
    if model["type"] != "BPE":
        raise model.unsupported("type")
    for key in ("byte_fallback", "continuing_subword_prefix", "dropout", "end_of_word_suffix"):
        if model.get(key):
            raise model.unsupported(key)
    if steps_of(tokenizer.get("normalizer"), "normalizers"):
        raise tokenizer.unsupported("normalizer")
    for token in tokenizer["added_tokens"]:
        for key in ("lstrip", "rstrip", "single_word"):
            if token.get(key):
                raise Fields(f"{tokenizer.name}'s {token['content']}", token).unsupported(key)


def add_tokenizer(writer: gguf.GGUFWriter, tokenizer: Fields, pre: str | None) -> None:
    check_tokenizer(tokenizer)
    model, kinds = tokenizer["model"], gguf.TokenType
    known = {id: (piece, kinds.NORMAL) for piece, id in model["vocab"].items()}
    for token in tokenizer["added_tokens"]:
        kind = kinds.CONTROL if token["special"] else kinds.USER_DEFINED
        known[token["id"]] = token["content"], kind
    # A token's id is its place in the list, so a gap must be filled.
    tokens = [known.get(id, (f"[PAD{id}]", kinds.UNUSED)) for id in range(max(known) + 1)]
    pieces = [piece for piece, _ in tokens]
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre(pre or find_pre_tokenizer(tokenizer))
    writer.add_token_list(pieces)
    writer.add_token_types([kind for _, kind in tokens])
    writer.add_token_merges([m if isinstance(m, str) else " ".join(m) for m in model["merges"]])
    if model.get("unk_token") in pieces:
        writer.add_unk_token_id(pieces.index(model["unk_token"]))


def read_tensors(folder: Path, config: Fields) -> dict[str, np.ndarray]:
    """By their names in GGUF."""
    layers = config["num_hidden_layers"]
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, layers)
    parts = [f"blk.{layer}.{name}" for layer in range(layers) for name in LAYER_TENSORS]
    wanted = [f"{part}.weight" for part in ("token_embd", "output_norm", "output", *parts)]
    tensors = {}
    for path in sorted(folder.glob("*.safetensors")):
        try:
            stored = load_file(path)
        except SafetensorError as error:
            raise RefusalError(f"{path.name}: {error}") from None
        for original, values in stored.items():
            # Old checkpoints keep RoPE's frequencies, which the config gives too.
            if original.endswith("rotary_emb.inv_freq"):
                continue
            name = names.get_name(original, try_suffixes=[".weight"])
            if name not in wanted:
                raise RefusalError(f"{path.name}: the tensor {original} is not one of Llama's")
            if name in tensors:
                raise RefusalError(f"{path.name}: the tensor {original} is in another file too")
            tensors[name] = values
    if config.get("tie_word_embeddings"):
        wanted.remove("output.weight")
        output, embedding = tensors.pop("output.weight", None), tensors.get("token_embd.weight")
        if output is not None and not np.array_equal(output, np.asarray(embedding)):
            raise RefusalError("'tie_word_embeddings' is true, but lm_head has weights of its own")
    for name in wanted:
        if name not in tensors:
            raise RefusalError(f"no *.safetensors file has the tensor for {name}")
    return tensors


def add_tensors(writer: gguf.GGUFWriter, folder: Path, config: Fields, format: str) -> None:
    tensors = read_tensors(folder, config)
    for name in list(tensors):
        values = tensors.pop(name).astype(np.float32)
        if re.search(r"attn_[qk]\.", name):
            # The checkpoint pairs values half a head apart, and GGUF pairs neighbours.
            halves = values.reshape(-1, 2, head_size(config) // 2, values.shape[1])
            values = halves.swapaxes(1, 2).reshape(values.shape)
        # The vocabulary's matrices suffer most from few bits.
        is_spared = not name.startswith("blk.") and format not in FORMATS[:3]
        chosen = "F32" if values.ndim == 1 else "Q8_0" if is_spared else format
        type = gguf.GGMLQuantizationType[chosen]
        if not np.isfinite(values).all():
            raise RefusalError(f"{name} has values that are not finite")
        if chosen == "F16" and np.abs(values).max() > np.finfo(np.float16).max:
            raise RefusalError(f"{name} has values that are too large for F16; use BF16")
        try:
            writer.add_tensor(name, gguf.quantize(values, type), raw_dtype=type)
        except gguf.QuantError:
            raise RefusalError(f"the rows of {name} are not whole blocks of {chosen}") from None


def convert(folder: Path, output: Path, format: str, pre: str | None) -> None:
    config, tokenizer = read_json(folder / "config.json"), read_json(folder / "tokenizer.json")
    if output.suffix in (".json", ".safetensors"):
        raise RefusalError(f"the output {output} is named like a file of the checkpoint")
    if config["model_type"] != "llama":
        raise config.unsupported("model_type")
    check_keys(config, CONVERTED_KEYS | HARMLESS_KEYS)

    # The output appears whole or not at all.
    with tempfile.TemporaryDirectory(dir=output.parent, prefix=f".{output.name}.") as staging:
        staged = Path(staging) / output.name
        writer = gguf.GGUFWriter(staged, "llama")
        add_shape(writer, config)
        add_rope(writer, config)
        add_tokenizer(writer, tokenizer, pre)
        add_begin_token(writer, config, tokenizer)
        add_end_tokens(writer, [config, *map(read_json, folder.glob("generation_config.json"))])
        add_tensors(writer, folder, config, format)
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_tensors_to_file()
        writer.close()
        staged.replace(output)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="config.json, tokenizer.json and *.safetensors")
    parser.add_argument("output", type=Path)
    parser.add_argument("--format", choices=FORMATS, default="Q8_0")
    parser.add_argument("--pre", help="GGUF's name for the pre-tokenizer, if it is not recognised")
    arguments = parser.parse_args()
    try:
        convert(arguments.folder, arguments.output, arguments.format, arguments.pre)
    except (OSError, RefusalError) as error:
        raise SystemExit(f"{arguments.folder}: {error}") from None


if __name__ == "__main__":
    main()
