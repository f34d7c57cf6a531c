#!/usr/bin/env python3
"""Converts a Llama checkpoint with a byte-level BPE tokenizer, such as SmolLM2, to GGUF."""

from __future__ import annotations

import argparse
import json
import re
from pathlib import Path
from typing import Any

import gguf
import ml_dtypes  # noqa: F401 (teaches numpy the checkpoint's bfloat16)
import numpy as np
from safetensors.numpy import load_file

FORMATS = ("F32", "F16", "BF16", "Q8_0", "Q4_0", "Q4_1", "Q5_0", "MXFP4")


def add_shape(writer: gguf.GGUFWriter, config: dict[str, Any]) -> None:
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])


def add_tokenizer(writer: gguf.GGUFWriter, tokenizer: dict[str, Any], pre: str) -> None:
    added = {token["content"]: token for token in tokenizer["added_tokens"]}
    ids = tokenizer["model"]["vocab"] | {piece: token["id"] for piece, token in added.items()}
    pieces = sorted(ids, key=ids.__getitem__)
    special = {piece for piece, token in added.items() if token["special"]}
    kinds = dict.fromkeys(added, gguf.TokenType.USER_DEFINED)
    kinds |= dict.fromkeys(special, gguf.TokenType.CONTROL)
    merges = tokenizer["model"]["merges"]
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre(pre)
    writer.add_token_list(pieces)
    writer.add_token_types([kinds.get(piece, gguf.TokenType.NORMAL) for piece in pieces])
    writer.add_token_merges([m if isinstance(m, str) else " ".join(m) for m in merges])


def add_tensors(writer: gguf.GGUFWriter, folder: Path, config: dict[str, Any], format: str) -> None:
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    heads = {"q": config["num_attention_heads"], "k": config["num_key_value_heads"]}
    for path in sorted(folder.glob("*.safetensors")):
        for original, stored in load_file(path).items():
            name = names.get_name(original, try_suffixes=[".weight"])
            if name is None:
                raise SystemExit(f"{path}: the tensor {original} is not one of Llama's")
            values = stored.astype(np.float32)
            if rotated := re.search(r"attn_([qk])\.", name):
                # The checkpoint pairs values half a head apart, and GGUF pairs neighbours.
                halves = values.reshape(heads[rotated[1]], 2, -1, values.shape[1])
                values = halves.swapaxes(1, 2).reshape(values.shape)
            # The vocabulary's matrices suffer most from few bits.
            is_spared = not name.startswith("blk.") and format not in FORMATS[:3]
            chosen = "F32" if values.ndim == 1 else "Q8_0" if is_spared else format
            type = gguf.GGMLQuantizationType[chosen]
            writer.add_tensor(name, gguf.quantize(values, type), raw_dtype=type)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="config.json, tokenizer.json and *.safetensors")
    parser.add_argument("output", type=Path)
    parser.add_argument("--format", choices=FORMATS, default="Q8_0")
    parser.add_argument("--pre", default="smollm", help="GGUF's name for the pre-tokenizer")
    arguments = parser.parse_args()
    try:
        config, tokenizer = (
            json.loads((arguments.folder / name).read_bytes())
            for name in ("config.json", "tokenizer.json")
        )
    except (OSError, ValueError) as error:
        raise SystemExit(f"{arguments.folder}: {error}") from None
    if config.get("model_type") != "llama" or config.get("rope_scaling"):
        raise SystemExit(f"{arguments.folder}: this is not a Llama model with plain RoPE")

    writer = gguf.GGUFWriter(arguments.output, "llama")
    add_shape(writer, config)
    add_tokenizer(writer, tokenizer, arguments.pre)
    add_tensors(writer, arguments.folder, config, arguments.format)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


if __name__ == "__main__":
    main()
