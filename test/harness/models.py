"""Random tensors and models in GGUF's formats, and a forward pass in numpy to judge them by."""

import dataclasses

import numpy as np

from harness import required_module

gguf = required_module("gguf")

# The largest errors, as shares of the largest logit: from the f16 cache alone, and from 8-bit
# activations, which quantised models have on every device but cpu and wasm.
CLOSE, ROUGH = 0.003, 0.06

BLOCKS = {
    "Q8_0": "Q8_0{d:f16,q:[32]i8}",
    "Q4_0": "Q4_0{d:f16,q:[16]u8}",
    "Q4_1": "Q4_1{d:f16,m:f16,q:[16]u8}",
    "Q5_0": "Q5_0{d:f16,high:[4]u8,q:[16]u8}",
    "Q5_1": "Q5_1{d:f16,m:f16,high:[4]u8,q:[16]u8}",
    "Q2_K": "Q2_K{scales:[16]u8,q:[64]u8,d:f16,dmin:f16}",
    "Q3_K": "Q3_K{high:[32]u8,q:[64]u8,scales:[12]u8,d:f16}",
    "Q4_K": "Q4_K{d:f16,dmin:f16,scales:[12]u8,q:[128]u8}",
    "Q5_K": "Q5_K{d:f16,dmin:f16,scales:[12]u8,high:[32]u8,q:[128]u8}",
    "Q6_K": "Q6_K{low:[128]u8,high:[64]u8,scales:[16]i8,d:f16}",
    "IQ4_NL": "IQ4_NL{d:f16,q:[16]u8}",
    "IQ4_XS": "IQ4_XS{d:f16,scales_high:u16,scales_low:[4]u8,q:[128]u8}",
    "MXFP4": "MXFP4{e:u8,q:[16]u8}",
}
# The gguf package cannot write these formats, so their blocks are random bytes. Each has the offset
# of its f16 scales, and the scales with which its values are about 1 in size and 0 on average.
RANDOM_BLOCKS = {
    "Q2_K": (80, [1 / 15, 1.5 / 15]),
    "Q3_K": (108, [1 / 40]),
    "Q4_K": (0, [1 / 200, 7.5 / 200]),
    "Q5_K": (0, [1 / 400, 15.5 / 400]),
    "Q6_K": (208, [1 / 1000]),
    "IQ4_NL": (0, [1 / 70]),
    "IQ4_XS": (0, [1 / 1200]),
}
EPSILON, BASE = 1e-5, 500.0


def random_tensor(rng, format, rows, columns):
    """Its stored form, and its values according to the gguf package. Products keep their size."""
    type, size = gguf.GGMLQuantizationType[format], columns**-0.5
    if format in RANDOM_BLOCKS:
        (offset, factors), (values, length) = RANDOM_BLOCKS[format], gguf.GGML_QUANT_SIZES[type]
        blocks = rng.integers(0, 256, (rows * columns // values, length), np.uint8)
        scales = size * rng.uniform(0.5, 1, (len(blocks), 1)) * factors
        blocks[:, offset : offset + 2 * len(factors)] = scales.astype(np.float16).view(np.uint8)
        stored = blocks.reshape(rows, -1)
    else:
        stored = gguf.quantize(rng.normal(0, size, (rows, columns)).astype(np.float32), type)
    return stored, gguf.dequantize(stored, type)


def rms_norm(x, gain):
    return x / np.sqrt((x * x).mean(-1, keepdims=True) + EPSILON) * gain


def softmax(x):
    weights = np.exp(x - x.max(-1, keepdims=True))
    return weights / weights.sum(-1, keepdims=True)


def silu(x):
    return x / (1 + np.exp(-x))


def rope(x, angles, neox):
    """x is [token][head][size], and angles [token][size / 2]."""
    half = x.shape[-1] // 2
    first, second = (np.s_[:half], np.s_[half:]) if neox else (np.s_[0::2], np.s_[1::2])
    turned = (x[..., first] + 1j * x[..., second]) * np.exp(1j * angles)[:, None]
    result = np.empty(x.shape)
    result[..., first], result[..., second] = turned.real, turned.imag
    return result


def attention(q, k, v):
    """The tokens of q are the last positions of k and v."""
    k, v = (np.repeat(a.astype(float), q.shape[1] // k.shape[1], axis=1) for a in (k, v))
    scores = np.einsum("thd,phd->htp", q, k) / np.sqrt(q.shape[-1])
    is_seen = np.tri(len(q), len(k), len(k) - len(q), bool)
    return np.einsum("htp,phd->thd", softmax(np.where(is_seen, scores, -np.inf)), v)


@dataclasses.dataclass
class Model:
    """Its tokens are <unk>, <s>, </s> and the bytes. `formats` go round the matrices of a layer."""

    architecture: str = "llama"
    formats: tuple = ("F32",)
    width: int = 64
    hidden: int = 96
    heads: int = 2
    kv_heads: int = 1
    size: int = 32
    layers: int = 2
    is_tied: bool = False
    has_rope_factors: bool = False

    def __post_init__(self):
        self.rng, self.stored, self.values = np.random.default_rng(7), {}, {}
        self.pieces = ["<unk>", "<s>", "</s>", *(f"<0x{byte:02X}>" for byte in range(256))]
        queries, keys = self.heads * self.size, self.kv_heads * self.size
        self.add_matrix("token_embd", self.formats[0], len(self.pieces), self.width)
        if not self.is_tied:
            self.add_matrix("output", self.formats[-1], len(self.pieces), self.width)
        self.add_vector("output_norm.weight", self.width)
        if self.has_rope_factors:
            self.add_vector("rope_freqs.weight", self.size // 2)
        shapes = {"attn_q": (queries, self.width), "attn_output": (self.width, queries)}
        shapes |= dict.fromkeys(["attn_k", "attn_v"], (keys, self.width))
        shapes |= dict.fromkeys(["ffn_gate", "ffn_up"], (self.hidden, self.width))
        shapes["ffn_down"] = (self.width, self.hidden)
        vectors = {"attn_norm.weight": self.width, "ffn_norm.weight": self.width}
        if self.architecture == "qwen2":
            vectors |= {"attn_q.bias": queries, "attn_k.bias": keys, "attn_v.bias": keys}
        if self.architecture == "qwen3":
            vectors |= {"attn_q_norm.weight": self.size, "attn_k_norm.weight": self.size}
        for layer in range(self.layers):
            for i, (name, shape) in enumerate(shapes.items()):
                self.add_matrix(f"blk.{layer}.{name}", self.formats[i % len(self.formats)], *shape)
            for name, length in vectors.items():
                self.add_vector(f"blk.{layer}.{name}", length)

    def add_matrix(self, name, format, rows, columns):
        stored, self.values[f"{name}.weight"] = random_tensor(self.rng, format, rows, columns)
        self.stored[f"{name}.weight"] = stored, format

    def add_vector(self, name, length):
        self.values[name] = self.rng.uniform(0.5, 1.5, length).astype(np.float32)
        self.stored[name] = self.values[name], "F32"

    def write(self, path, keys=(), **options):
        """`keys` adds keys, replaces them, or removes those whose value is None."""
        writer = gguf.GGUFWriter(path, self.architecture, **options)
        writer.add_block_count(self.layers)
        writer.add_context_length(64)
        writer.add_embedding_length(self.width)
        writer.add_feed_forward_length(self.hidden)
        writer.add_head_count(self.heads)
        writer.add_head_count_kv(self.kv_heads)
        writer.add_key_length(self.size)
        writer.add_value_length(self.size)
        writer.add_layer_norm_rms_eps(EPSILON)
        writer.add_rope_freq_base(BASE)
        writer.add_tokenizer_model("llama")
        writer.add_add_space_prefix(False)
        writer.add_token_list(self.pieces)
        writer.add_token_types([2, 3, 3] + [6] * 256)
        for key, value in dict(keys).items():
            writer.kv_data[0].pop(key, None)
            if value is not None:
                writer.add_key_value(key, value, gguf.GGUFValueType.get_type(value))
        for name, (stored, format) in self.stored.items():
            writer.add_tensor(name, stored, raw_dtype=gguf.GGMLQuantizationType[format])
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_tensors_to_file()
        writer.close()
        return path

    @staticmethod
    def tokens(text):
        return [1, *(3 + byte for byte in text.encode())]

    def logits(self, text):
        x = self.values["token_embd.weight"][self.tokens(text)].astype(float)
        frequencies = BASE ** (-np.arange(0, self.size, 2) / self.size)
        angles = np.outer(np.arange(len(x)), frequencies / self.values.get("rope_freqs.weight", 1))
        for layer in range(self.layers):
            prefix = f"blk.{layer}."
            own = {n.removeprefix(prefix): v for n, v in self.values.items()}
            x = self.run_layer(x, own, angles)
        output = self.values["token_embd.weight" if self.is_tied else "output.weight"]
        return rms_norm(x, self.values["output_norm.weight"]) @ output.T

    def run_layer(self, x, tensors, angles):
        def linear(name, x):
            return x @ tensors[f"{name}.weight"].T + tensors.get(f"{name}.bias", 0)

        normed = rms_norm(x, tensors["attn_norm.weight"])
        q, k, v = (linear(f"attn_{n}", normed).reshape(len(x), -1, self.size) for n in "qkv")
        if self.architecture == "qwen3":
            q = rms_norm(q, tensors["attn_q_norm.weight"])
            k = rms_norm(k, tensors["attn_k_norm.weight"])
        q, k = (rope(a, angles, self.architecture != "llama") for a in (q, k))
        x = x + linear("attn_output", attention(q, k, v).reshape(len(x), -1))
        normed = rms_norm(x, tensors["ffn_norm.weight"])
        return x + linear("ffn_down", silu(linear("ffn_gate", normed)) * linear("ffn_up", normed))


def assert_logits(actual, expected, tolerance):
    np.testing.assert_allclose(actual, expected, 0, tolerance * np.abs(expected).max())
