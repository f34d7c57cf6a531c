"""kernelc-llm on files that llama.cpp's tools wrote, and beside those tools' results."""

import base64
import hashlib
import json
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from harness import ROOT, missing, required_module
from harness.models import CLOSE, Model, assert_logits, gguf

CONVERTER = ROOT / "utils/convert-gguf.py"
pytestmark = [
    pytest.mark.compiler,
    pytest.mark.skipif(not CONVERTER.exists(), reason="a package has no llama.cpp"),
]

TEXT = "The-quick-brown-fox"
# What llama-quantize is asked for, and formats that its file must then have.
MIXES = {
    "Q2_K": {"Q2_K", "Q3_K"},
    "Q3_K_M": {"Q3_K", "Q4_K", "Q5_K"},
    "Q4_K_S": {"Q4_K", "Q5_K"},
    "Q4_K_M": {"Q4_K", "Q6_K"},
    "Q5_K_M": {"Q5_K", "Q6_K"},
    "Q6_K": {"Q6_K"},
    "Q5_1": {"Q5_1"},
    "IQ4_NL": {"IQ4_NL"},
    "IQ4_XS": {"IQ4_XS"},
}
# The others add no format to these.
QUICK_MIXES = ("Q2_K", "Q4_K_S", "Q5_1", "IQ4_NL", "IQ4_XS")
# How the SHA-256 of SmolLM2's logits starts in mode exact, as docs/llm.md gives it.
EXACT_HASHES = {"Q8_0": "d64e6f4d8713be39", "Q4_0": "6a35fb3bd0911c9e"}
# Where the pre-tokenizers differ, beyond the texts of llama.cpp's own test.
WORDS = "I'LL say it'S 1234567 or ٣٤٥٦, \"quoted\"(x)\r\n\r\n  \tend...\n\n$12.50 don't  \n"


def llama_cpp(tool, *arguments):
    program = ROOT / "build/llama.cpp/bin" / f"llama-{tool}"
    if not program.exists():
        missing("llama.cpp is not installed; utils/setup installs it")
    command = [program, *map(str, arguments)]
    result = subprocess.run(command, capture_output=True, errors="replace", check=False)
    assert result.returncode == 0, result.stderr
    return result


def download(repository, *names):
    """The folder that holds those files of a model."""
    hub = required_module("huggingface_hub")
    try:
        paths = [hub.hf_hub_download(repository, n, cache_dir=ROOT / "build/models") for n in names]
    except OSError as error:
        missing(f"{repository} cannot be downloaded: {error}")
    return Path(paths[0]).parent


def assert_runs(llm, path, model):
    """One token at a time, as in decoding."""
    options = ("--batch", 1, "--device", "cpu")
    llm(path, "-p", TEXT, "--logits", path.with_name("logits"), *options)
    actual, expected = np.fromfile(path.with_name("logits"), np.float32), model.logits(TEXT).ravel()
    assert_logits(actual, expected, CLOSE)


@pytest.mark.parametrize(
    "mix", [pytest.param(m, marks=[] if m in QUICK_MIXES else pytest.mark.full) for m in MIXES]
)
def test_what_llama_quantize_writes(llm, tmp_path, mix):
    # It takes other formats for rows that are not whole blocks of 256.
    model = Model(width=256, hidden=256, heads=4, kv_heads=2, size=64, layers=2)
    path = tmp_path / "quantised.gguf"
    llama_cpp("quantize", model.write(tmp_path / "model.gguf"), path, mix, 1)
    tensors = gguf.GGUFReader(path).tensors
    assert MIXES[mix] <= {tensor.tensor_type.name for tensor in tensors}
    model.values = {t.name: gguf.dequantize(t.data, t.tensor_type) for t in tensors}
    assert_runs(llm, path, model)


def test_what_llama_gguf_split_writes(llm, tmp_path):
    model = Model()
    whole, first = model.write(tmp_path / "model.gguf"), tmp_path / "part-00001-of-00003.gguf"
    llama_cpp("gguf-split", "--split-max-tensors", 8, whole, tmp_path / "part")
    assert_runs(llm, first, model)
    llama_cpp("gguf-split", "--merge", first, tmp_path / "merged.gguf")
    assert_runs(llm, tmp_path / "merged.gguf", model)


def convert_smollm2(tmp_path_factory, format):
    names = ("config.json", "tokenizer.json", "model.safetensors")
    folder = download("HuggingFaceTB/SmolLM2-135M-Instruct", *names)
    path = tmp_path_factory.mktemp("smollm2") / f"{format}.gguf"
    subprocess.run([sys.executable, CONVERTER, folder, path, "--format", format], check=True)
    return path


@pytest.fixture(scope="module")
def smollm2(tmp_path_factory):
    yield (path := convert_smollm2(tmp_path_factory, "BF16"))
    path.unlink()


@pytest.fixture(scope="module", params=EXACT_HASHES)
def quantised_smollm2(tmp_path_factory, request):
    yield (path := convert_smollm2(tmp_path_factory, request.param))
    path.unlink()


def perplexities(llm, path, *options):
    """llama.cpp's, and ours on cpu."""
    source = Path("/usr/share/common-licenses/GPL-3")
    if not source.exists():
        missing(f"there is no {source}")
    text = path.with_name("text")
    text.write_bytes(source.read_bytes()[:5200])
    log = llama_cpp("perplexity", "-m", path, "-f", text, "-c", 512, "-b", 512, "--no-warmup")
    expected = float(re.search(r"Final estimate: PPL = ([\d.]+)", log.stderr + log.stdout)[1])
    return expected, float(
        llm(path, "-f", text, "--perplexity", "--device", "cpu", *options).stdout
    )


@pytest.mark.full
@pytest.mark.parametrize("mix", MIXES)
def test_the_perplexity_of_a_real_model(llm, smollm2, tmp_path, mix):
    path = tmp_path / "quantised.gguf"
    llama_cpp("quantize", smollm2, path, mix)
    expected, actual = perplexities(llm, path)
    path.unlink()
    # For the table in docs/llm.md, with -s.
    print(f"{mix}: llama.cpp {expected:.3f}, kernelc-llm {actual:.3f}")
    assert actual == pytest.approx(expected, 0.002)


@pytest.mark.full
def test_the_perplexity_in_mode_exact(llm, quantised_smollm2):
    expected, actual = perplexities(llm, quantised_smollm2, "--fp", "exact")
    print(f"{quantised_smollm2.stem}: llama.cpp {expected:.3f}, kernelc-llm {actual:.3f}")
    assert actual == pytest.approx(expected, 0.002)


@pytest.mark.full
@pytest.mark.plain
def test_a_real_model_has_one_hash_on_every_device(llm, runner, quantised_smollm2, tmp_path):
    if runner.name in ("ref", "webgl"):
        pytest.skip("ref is too slow, and webgl has no groups")
    options = ("--fp", "exact", "--device", runner.device.info.name, "--logits", "out")
    llm(quantised_smollm2, "-p", "Once upon a time", *options)
    digest = hashlib.sha256((tmp_path / "out").read_bytes()).hexdigest()
    assert digest[:16] == EXACT_HASHES[quantised_smollm2.stem]


def write_vocabulary(path, pre, pieces, merges):
    """A file with no tensors. The token after `pieces` is a special one."""
    model = Model()
    model.stored.clear()
    keys = {
        "model": "gpt2",
        "pre": pre,
        "tokens": [*pieces, "<|end|>"],
        "token_type": [1] * len(pieces) + [gguf.TokenType.CONTROL.value],
        "merges": merges,
    }
    keys = {f"tokenizer.ggml.{key}": value for key, value in keys.items()}
    return model.write(path, keys)


def vocabulary_in(path):
    model = json.loads(path.read_bytes())["model"]
    merges = [merge if isinstance(merge, str) else " ".join(merge) for merge in model["merges"]]
    return sorted(model["vocab"], key=model["vocab"].get), merges


def llama3_vocabulary():
    """SmolLM3 has Llama 3's vocabulary, and needs no account to download."""
    return vocabulary_in(download("HuggingFaceTB/SmolLM3-3B", "tokenizer.json") / "tokenizer.json")


def qwen2_vocabulary():
    """The file only ranks the tokens. Any two of them that spell a third merge at its rank."""
    path = ROOT / "build/qwen/dashscope/resources/qwen.tiktoken"
    if not path.exists():
        missing("Qwen's vocabulary is not installed; utils/setup installs it")
    alphabet = gguf.vocab.bytes_to_unicode()
    tokens = [base64.b64decode(line.split()[0]) for line in path.read_text().splitlines()]
    pieces = ["".join(alphabet[byte] for byte in token) for token in tokens]
    known = set(pieces)
    pairs = ((piece[:cut], piece[cut:]) for piece in pieces for cut in range(1, len(piece)))
    return pieces, [" ".join(pair) for pair in pairs if known.issuperset(pair)]


def assert_tokens_match(llm, path, test_data):
    texts = (test_data / "tokenizers/ggml-vocab-gpt-2.gguf.inp").read_bytes()
    # A special token parts the texts, so that each is cut into words on its own.
    text = path.with_name("text")
    text.write_bytes(texts.replace(b"\n__ggml_vocab_test__\n", b"<|end|>") + WORDS.encode())
    options = ("--ids", "--no-bos", "--no-escape", "--log-disable")
    expected = json.loads(llama_cpp("tokenize", "-m", path, "-f", text, *options).stdout)
    assert len(expected) > 300
    assert list(map(int, llm(path, "--tokenize", "-f", text).stdout.split())) == expected


@pytest.mark.parametrize("pre", ["llama-bpe", "qwen2", "smollm"])
def test_pre_tokenizers(llm, tmp_path, test_data, pre):
    """Every pair of bytes is a token here, so most cuts between words show in the result."""
    alphabet = list(gguf.vocab.bytes_to_unicode().values())
    pairs = [(first, second) for first in alphabet for second in alphabet]
    pieces, merges = alphabet + list(map("".join, pairs)), list(map(" ".join, pairs))
    # No merges lead to this one, which only Llama 3 takes as a whole word.
    pieces.append("Hello")
    assert_tokens_match(llm, write_vocabulary(tmp_path / "v.gguf", pre, pieces, merges), test_data)


@pytest.mark.full
@pytest.mark.parametrize(
    ("pre", "read", "size"),
    [("llama-bpe", llama3_vocabulary, 128_000), ("qwen2", qwen2_vocabulary, 151_643)],
    ids=["llama3", "qwen2"],
)
def test_real_vocabularies(llm, tmp_path, test_data, pre, read, size):
    pieces, merges = read()
    assert len(pieces) == size
    assert_tokens_match(llm, write_vocabulary(tmp_path / "v.gguf", pre, pieces, merges), test_data)
