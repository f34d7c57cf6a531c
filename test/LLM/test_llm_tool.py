"""kernelc-llm, as its users run it."""

import dataclasses
import json
import re
import struct

import numpy as np
import pytest

from harness import ROOT
from harness.models import CLOSE, ROUGH, Model, assert_logits, gguf, softmax

pytestmark = [pytest.mark.compiler, pytest.mark.plain]

TEXT = "The-quick-brown-fox-jumps-over-a-lazy-dog"
#: With the beginning token, two batches of 165 and a step, at which a GPU splits the context.
LONG_TEXT = "".join(np.random.default_rng(3).choice(list("abcdefghijklmnopqrstuvwxyz"), 330))
MIXED = ("Q4_K", "Q5_0", "Q4_1", "MXFP4", "F16", "Q8_0", "Q6_K")
FEW_BITS = ("Q2_K", "IQ4_NL", "Q5_1", "Q5_K", "IQ4_XS", "Q3_K")
MODELS = {
    "llama": Model(formats=("Q8_0",), has_rope_factors=True, is_tied=True),
    "qwen2": Model("qwen2", ("F16", "BF16"), width=48, hidden=70, size=24, kv_heads=2),
    "qwen3": Model("qwen3", ("Q4_0",), heads=4, kv_heads=2, size=64),
    "mixed": Model(formats=MIXED, width=256, hidden=256, heads=4, kv_heads=2, size=64),
    "few-bits": Model(formats=FEW_BITS, width=256, hidden=512, heads=4, kv_heads=2, size=64),
}
# Tiles round activations to f16, or for BF16 weights to bf16.
BF16_TILES = 0.02
TILED_MODELS = MODELS | {"f32": Model(width=40, hidden=50, size=8, layers=1)}


@pytest.fixture
def small(tmp_path):
    return Model().write(tmp_path / "small.gguf")


@pytest.fixture
def device(runner):
    if runner.name == "ref":
        pytest.skip("the interpreter is too slow for a whole model")
    return runner.device.info


def skip_if_slow(request, device, name):
    is_quick = not device.is_gpu and request.config.option.matrix != "full"
    if is_quick and name != "llama" and (device.name != "cpu" or name in ("mixed", "few-bits")):
        pytest.skip("software drivers compile slowly; --matrix full runs every model")


def step_tolerance(device, name):
    return CLOSE if name in ("qwen2", "f32") or device.name in ("cpu", "wasm") else ROUGH


def logits_of(llm, tmp_path, model, *options, text=TEXT):
    path = model.write(tmp_path / "model.gguf")
    llm(path, "--prompt", text, "--context", len(text) + 1, "--logits", "logits", *options)
    return np.fromfile(tmp_path / "logits", np.float32).reshape(len(text) + 1, -1)


def test_a_real_model_tells_its_story(llm, device, test_data):
    model = test_data / "models/stories260K.gguf"
    result = llm(model, "--prompt", "", "--temp", 0, "-n", 200, "--device", device.name)
    assert result.stdout.rstrip() == model.with_suffix(".greedy200.txt").read_text().rstrip()
    assert "decoding: 200 tokens" in result.stderr


@pytest.mark.parametrize("name", MODELS)
def test_forward_pass(llm, device, tmp_path, request, name):
    skip_if_slow(request, device, name)
    # A batch of 41 tokens, which fills no whole number of tiles, and then one step.
    model = MODELS[name]
    options = ("--batch", 41, "--device", device.name, "--tune", "tiles=off")
    actual = logits_of(llm, tmp_path, model, *options)
    assert_logits(actual, model.logits(TEXT), step_tolerance(device, name))


@pytest.mark.parametrize("name", TILED_MODELS)
def test_forward_pass_in_tiles(llm, device, tmp_path, request, name):
    # These two compile tiles slowest of all.
    skip_if_slow(request, device, "mixed" if device.name in ("opencl", "webgpu") else name)
    # The last token is a step that reads the cache.
    model = TILED_MODELS[name]
    options = ("--batch", 41, "--device", device.name, "--tune", "tiles=on")
    actual, expected = logits_of(llm, tmp_path, model, *options), model.logits(TEXT)
    tolerance = BF16_TILES if "BF16" in model.formats else CLOSE
    assert_logits(actual[:41], expected[:41], tolerance)
    assert_logits(actual, expected, max(tolerance, step_tolerance(device, name)))


def test_decoding_after_batches_in_tiles(llm, device, tmp_path, request):
    skip_if_slow(request, device, "qwen3")
    model = dataclasses.replace(MODELS["qwen3"])
    model.tokens = lambda data: [1, *(3 + byte for byte in data)]
    # Only bytes are then likely, so the output spells every token.
    model.stored["output.weight"][0][:3] = model.values["output.weight"][:3] = 0
    options = ("-n", 12, "--temp", 0, "--batch", 19, "--device", device.name, "--tune", "tiles=on")
    result = llm(model.write(tmp_path / "model.gguf"), "-p", TEXT, *options, errors=None)
    assert b"batches of 19 tokens run in tiles" in result.stderr
    written = result.stdout[:-1]
    logits = model.logits(TEXT.encode() + written)[len(TEXT) : -1]
    chosen = logits[np.arange(12), model.tokens(written)[1:]]
    assert_logits(chosen, logits.max(1), 2 * step_tolerance(device, "qwen3"))


def attentive_model(architecture, heads, kv_heads, size, format="F16"):
    """One layer, whose sharp softmax shows a key that is missed or misplaced."""
    model = Model(architecture, (format,), 32, 32, heads, kv_heads, size, layers=1)
    model.values["blk.0.attn_norm.weight"] *= 1.5
    return model


def test_a_long_context(llm, device, tmp_path, request):
    skip_if_slow(request, device, "qwen3")
    model = attentive_model("qwen3", 4, 2, 32)
    options = ("--batch", 165, "--device", device.name, "--tune", "tiles=on,split.FROM=320")
    actual = logits_of(llm, tmp_path, model, *options, text=LONG_TEXT)
    assert_logits(actual, model.logits(LONG_TEXT), CLOSE)


@pytest.mark.parametrize(
    ("shape", "settings"),
    [
        (("qwen3", 4, 1, 128), "like=gpu,split.FROM=1,split.GROUPS=2,split.TEAMS=2"),
        (("qwen2", 14, 2, 24), "split.FROM=1,split.HEADS=8,split.GROUPS=10,split.UNROLL=3"),
        (("llama", 12, 2, 8), "split.FROM=20,split.HEADS=4,split.GROUPS=256"),
    ],
    ids=["teams", "seven-heads", "empty-splits"],
)
def test_steps_that_split_the_context(llm, device, tmp_path, request, shape, settings):
    skip_if_slow(request, device, "qwen3")
    model = attentive_model(*shape)
    options = ("--batch", 1, "--device", device.name, "--tune", settings)
    assert_logits(logits_of(llm, tmp_path, model, *options), model.logits(TEXT), CLOSE)


def test_a_processor_attends_in_tiles_between_products_in_integers(llm, tmp_path):
    # The first batch is too early for tiles, and the last step splits the context.
    model = attentive_model("llama", 4, 2, 32, "Q8_0")
    actual = logits_of(llm, tmp_path, model, "--device", "cpu", "--batch", 55, text=LONG_TEXT)
    assert_logits(actual, model.logits(LONG_TEXT), CLOSE)


def test_greedy_steps_change_graphs_within_a_burst(llm, test_data):
    model = test_data / "models/stories260K.gguf"
    result = llm(model, "--temp", 0, "-n", 200, "--device", "cpu", "--tune", "split.FROM=77")
    assert result.stdout.rstrip() == model.with_suffix(".greedy200.txt").read_text().rstrip()


def test_a_batch_whose_heads_are_too_large_for_tiles(llm, tmp_path):
    model = attentive_model("llama", 2, 1, 264)
    actual = logits_of(llm, tmp_path, model, "--device", "cpu", "--tune", "tiles=on")
    assert_logits(actual, model.logits(TEXT), CLOSE)


def test_a_long_context_on_the_simulator(llm, tmp_path, simulator):
    """With the constants of an H100, and the heads of Llama 3."""
    model = attentive_model("llama", 4, 1, 128, "Q4_0")
    options = ("--batch", 165, "--device", "cuda", "--tune", "split.GROUPS=4")
    actual = logits_of(llm, tmp_path, model, *options, text=LONG_TEXT)
    expected = model.logits(LONG_TEXT)
    assert_logits(actual[:-1], expected[:-1], CLOSE)
    assert_logits(actual, expected, ROUGH)


@pytest.mark.filterwarnings("ignore:overflow encountered in exp")
@pytest.mark.parametrize("gain", [1e-9, 1e6])
def test_tiles_take_activations_beyond_the_range_of_f16(llm, tmp_path, gain):
    model = Model(formats=("F16",))
    for name in ("blk.0.ffn_norm.weight", "output_norm.weight"):
        model.values[name] *= gain
    actual = logits_of(llm, tmp_path, model, "--device", "cpu", "--tune", "tiles=on")
    assert_logits(actual, model.logits(TEXT), CLOSE)


def test_tiles_with_the_constants_and_layout_of_a_gpu(llm, tmp_path):
    model = Model(formats=("Q8_0", "Q4_0", "IQ4_NL"))
    options = ("--batch", 15, "--device", "cpu", "--tune", "like=gpu,tiles=on")
    assert_logits(logits_of(llm, tmp_path, model, *options), model.logits(TEXT), CLOSE)


def test_long_prompts_run_in_tiles_on_matrix_units(llm, device):
    def report(tokens, *options):
        shape = ("--random-shape", "1,32,32,1,1,32", "--random-prompt", tokens + 1)
        return llm("--random", "Q8_0", *shape, "-n", 0, "--device", device.name, *options).stderr

    if device.is_gpu and "matrix" in device.features:
        assert "batches of 512 tokens run in tiles" in report(600)
        assert "in tiles" not in report(31) + report(32, "--tune", "tiles=off")
    elif device.name == "cpu":
        assert "in tiles" not in report(600)
        forced = report(600, "--tune", "tiles=on", "--profile")
        assert "batches of 512 tokens run in tiles" in forced
        assert "batch attention: " in forced
    else:
        pytest.skip("the device is no GPU with matrix units")


def test_k_formats_in_the_layout_of_a_gpu(llm, tmp_path):
    formats = ("Q6_K", "Q4_K", "Q5_K")
    model = Model(formats=formats, width=256, hidden=256, size=128, layers=1)
    options = ("--batch", 21, "--device", "cpu", "--tune", "like=gpu,tiles=on")
    assert_logits(logits_of(llm, tmp_path, model, *options), model.logits(TEXT), CLOSE)


def test_the_constants_and_layout_of_a_gpu(llm, tmp_path):
    model = MODELS["qwen3"]
    options = ("--batch", 1, "--device", "cpu", "--tune", "like=gpu,advance.TEAMS=32")
    assert_logits(logits_of(llm, tmp_path, model, *options), model.logits(TEXT), ROUGH)


def test_perplexity_scores_the_second_half_of_each_context(llm, small):
    result = llm(small, "--prompt", TEXT, "--perplexity", "--context", 16, "--device", "cpu")
    losses = []
    for text in (TEXT[:15], TEXT[16:31]):
        chances = softmax(Model().logits(text))[np.arange(8, 15), Model.tokens(text)[9:]]
        losses.append(-np.log(chances))
    assert float(result.stdout) == pytest.approx(np.exp(np.mean(losses)), 1e-3)


def test_sampling(llm, test_data):
    def story(*options):
        model = test_data / "models/stories260K.gguf"
        return llm(model, "-p", "Once upon a", "-n", 40, "--device", "cpu", *options).stdout

    greedy, sampled = story("--temp", 0), story("--seed", 1)
    assert greedy.startswith(" time, there was a little girl")
    assert story("--top-k", 1) == story("--top-k", 0, "--top-p", 1e-6) == greedy
    assert story("--seed", 1) == sampled
    assert len({greedy, sampled, story("--seed", 2)}) == 3


@pytest.mark.parametrize("name", ["gpt-2", "llama-spm"])
def test_tokenizer(llm, test_data, tmp_path, name):
    path = test_data / f"tokenizers/ggml-vocab-{name}.gguf"
    texts = path.with_suffix(".gguf.inp").read_bytes().split(b"\n__ggml_vocab_test__\n")[:-1]
    lines = path.with_suffix(".gguf.out").read_text().splitlines()
    assert len(texts) == len(lines) == 46
    begin = ["1"] if name == "llama-spm" else []
    for text, line in zip(texts, lines, strict=True):
        (tmp_path / "text").write_bytes(text)
        assert llm(path, "--tokenize", "-f", "text").stdout.split() == begin + line.split(), text


def test_special_tokens_and_stray_bytes(llm, small, test_data, tmp_path):
    assert llm(small, "--tokenize", "-p", "<s>a</s>").stdout == "1 100 2\n"
    (tmp_path / "text").write_bytes(b"a\xffb<|endoftext|>")
    vocabulary = test_data / "tokenizers/ggml-vocab-gpt-2.gguf"
    assert llm(vocabulary, "--tokenize", "-f", "text").stdout == "64 187 65 50256\n"


def test_a_full_context_stops_the_text(llm, small):
    result = llm(small, "-n", 100, "--ignore-end", "--device", "cpu")
    assert "the context of 64 tokens is full" in result.stderr
    assert "decoding: 64 tokens" in result.stderr


def test_files_that_cannot_be_run(llm, small, tmp_path):
    def refusal(data):
        (tmp_path / "bad.gguf").write_bytes(data)
        return llm("bad.gguf", status=1).stderr

    good = small.read_bytes()
    assert "bad.gguf: this is not a GGUF file" in refusal(b"")
    assert "version 9 is not supported" in refusal(b"GGUF\x09" + good[5:])
    assert "truncated: it ends inside its header" in refusal(good[:1000])
    assert re.search("truncated: tensor 'blk.1.*' lies past its end", refusal(good[:-100]))
    assert "architecture 'mamba' is not supported" in refusal(good.replace(b"llama", b"mamba", 1))
    assert "no tensor 'blk.1.ffn_up.weight'" in refusal(good.replace(b"1.ffn_up", b"9.ffn_up"))
    entry = b"output.weight" + struct.pack("<IQQ", 2, 64, 259)
    assert "unsupported format IQ2_XS" in refusal(good.replace(entry + b"\0", entry + b"\x11"))
    narrow = b"output.weight" + struct.pack("<IQQ", 2, 32, 259)
    assert "is 259 by 32, but the model needs 259 by 64" in refusal(good.replace(entry, narrow))


def broken_model(tensor, value, format="F32"):
    """One weight, or the scale of one block, is `value`."""
    model = Model(formats=(format,))
    stored = model.stored[tensor][0]
    stored.view(np.float32 if format == "F32" else np.float16)[70, 0] = value
    return model


@pytest.mark.parametrize(
    "options",
    [("--temp", 0), ("--seed", 1), ("--perplexity", "--context", 16), ("--logits", "logits")],
    ids=["greedy", "sampled", "perplexity", "logits"],
)
@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
def test_one_logit_that_is_not_finite_is_an_error(llm, tmp_path, options, value):
    path = broken_model("output.weight", value).write(tmp_path / "broken.gguf")
    result = llm(path, "-p", TEXT, *options, "--device", "cpu", status=1)
    position = {"--perplexity": 8, "--logits": 0}.get(options[0], len(TEXT))
    assert f"logits that are not finite at position {position};" in result.stderr
    assert result.stdout == ""


def test_quantising_activations_hides_no_nan(llm, device, tmp_path, request):
    if not device.is_gpu and device.name != "cpu" and request.config.option.matrix != "full":
        pytest.skip("software drivers compile slowly; --matrix full runs this everywhere")
    path = broken_model("blk.1.ffn_up.weight", np.nan, "Q8_0").write(tmp_path / "broken.gguf")
    result = llm(path, "--temp", 0, "--device", device.name, status=1)
    assert "not finite at position 0;" in result.stderr


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("llama.rope.scaling.attn_factor", 1.5),
        ("llama.attention.causal", False),
        ("llama.attention.sliding_window", 16),
        ("llama.attention.value_length", 16),
        ("llama.attention.layer_norm_rms_epsilon", None),
        ("llama.final_logit_softcapping", 30.0),
        ("llama.invented_next_year", 1),
        ("tokenizer.ggml.add_eos_token", True),
        ("tokenizer.ggml.precompiled_charsmap", [1, 2]),
    ],
)
def test_keys_that_would_change_the_result_are_refused(llm, tmp_path, key, value):
    path = Model().write(tmp_path / "model.gguf", {key: value})
    assert key.removeprefix("llama.") in llm(path, status=1).stderr


def test_keys_that_change_nothing_are_accepted(llm, tmp_path):
    keys = {
        "llama.rope.scaling.attn_factor": 1.0,
        "llama.attention.sliding_window": 64,
        "llama.vocab_size": 259,
        "tokenizer.ggml.add_eos_token": False,
        "tokenizer.ggml.padding_token_id": 0,
        "somebody.quantize_version": "2",
    }
    path = Model().write(tmp_path / "model.gguf", keys)
    llm(path, "-p", TEXT, "--logits", "logits", "--device", "cpu")
    assert_logits(np.fromfile(tmp_path / "logits", np.float32), Model().logits(TEXT).ravel(), CLOSE)
    longer = llm(path, "--context", 100, "--device", "cpu", status=1)
    assert "sliding_window of 64 tokens is not supported in a context of 100" in longer.stderr


def byte_level_vocabulary(tmp_path, pre):
    keys = {
        "tokenizer.ggml.model": "gpt2",
        "tokenizer.ggml.pre": pre,
        "tokenizer.ggml.tokens": ["1", "2", "12", "Ġ", "Ã", "©", "<end>"],
        "tokenizer.ggml.token_type": [1] * 6 + [gguf.TokenType.CONTROL.value],
        "tokenizer.ggml.merges": ["1 2"],
    }
    return Model().write(tmp_path / "vocabulary.gguf", keys)


@pytest.mark.parametrize("pre", [None, "default", "falcon"])
def test_the_pre_tokenizer_is_never_guessed(llm, tmp_path, pre):
    command = (byte_level_vocabulary(tmp_path, pre), "--tokenize", "-p", "12")
    assert "give the model's with --pre" in llm(*command, status=1).stderr
    assert llm(*command, "--pre", "gpt-2").stdout == "2\n"
    assert llm(*command, "--pre", "qwen2").stdout == "0 1\n"
    assert "smollm" in llm(*command, "--pre", "other", status=2).stderr


def test_a_byte_without_a_token_is_named(llm, tmp_path):
    result = llm(
        byte_level_vocabulary(tmp_path, "gpt-2"), "--tokenize", "-p", "é<end> 12\4", status=1
    )
    assert "no token for the byte 0x04 at offset 10 of the prompt" in result.stderr
    model = Model()
    model.pieces[3 + ord("b")] = "other"
    path = model.write(tmp_path / "model.gguf", {"tokenizer.ggml.unknown_token_id": 1000})
    result = llm(path, "--tokenize", "-p", "a <s> ab", status=1)
    assert "no token for the byte 0x62 at offset 7 of the prompt" in result.stderr


@pytest.mark.parametrize("piece", ["<|eom_id|>", "<|end|>", "<end_of_turn>", "listed", "other"])
def test_end_tokens(llm, tmp_path, piece):
    model = Model()
    first = int(model.logits(TEXT)[-1].argmax())
    assert first not in model.tokens(TEXT)
    model.pieces[first] = piece
    keys = {"tokenizer.ggml.eos_token_ids": [2, first]} if piece == "listed" else {}
    path = model.write(tmp_path / "model.gguf", keys)
    result = llm(path, "-p", TEXT, "-n", 2, "--temp", 0, "--device", "cpu")
    assert f"decoding: {2 if piece == 'other' else 1} tokens" in result.stderr


def test_requests_that_cannot_be_met(llm, small):
    long = llm(small, "-p", "x" * 64, status=1)
    assert "the prompt has 65 tokens, but the context holds 64" in long.stderr
    huge = llm(small, "--context", 4 * 10**9, "-n", 4 * 10**9, "--device", "cpu", status=1)
    assert "the model is too big for cpu" in huge.stderr
    assert "--temp must be 0 or more" in llm(small, "--temp", -1, status=2).stderr
    assert "step.ROWS cannot be '3'" in llm(small, "--tune", "step.ROWS=3", status=1).stderr
    refusal = llm(small, "--tune", "split.HEADS=9", status=1).stderr
    assert "HEADS cannot be '9'; it is a number from 1 to 8" in refusal
    assert "no setting 'split.SPLITS=2'" in llm(small, "--tune", "split.SPLITS=2", status=1).stderr
    assert "no setting 'tiles=1'" in llm(small, "--tune", "tiles=1", status=1).stderr


def test_the_manual(llm):
    manual = (ROOT / "docs/llm.md").read_text()
    flags = set(re.findall(r"--[-a-z]+", llm("--help").stdout)) - {"--help", "--version"}
    assert "--temp" in flags
    assert [flag for flag in flags if f"`{flag}" not in manual] == []
    (example,) = re.findall(r"^```python\n(.*?)^```", manual, re.M | re.S)
    exec(example, {})


def test_report(llm, tmp_path):
    layers, width, hidden, heads, key_heads, vocabulary = shape = 1, 64, 96, 2, 1, 32
    options = ("--random-shape", ",".join(map(str, shape)), "--random-prompt", 6, "-n", 3)
    llm("--random", "Q8_0", *options, "--device", "cpu", "--report", tmp_path / "report.json")
    report = json.loads((tmp_path / "report.json").read_text())
    manual = (ROOT / "docs/llm.md").read_text().partition("## The report")[2].partition("\n## ")[0]
    keys = " ".join(re.findall(r"^\| (`.*?) \|", manual, re.MULTILINE))
    assert list(report) == re.findall(r"\w+", keys)
    assert (report["device"], report["is_tiled"], report["batch_tokens"]) == ("cpu", False, 5)
    assert (report["prompt_tokens"], report["decoding_tokens"]) == (5, 3)
    rows = layers * (2 * width + 2 * width // heads * key_heads + 3 * hidden) + vocabulary
    assert report["weight_bytes_per_step"] == rows * width // 32 * 34
    assert min(report[f"{phase}_seconds"] for phase in ("load", "prompt", "decoding")) > 0
    assert report["peak_host_bytes"] > report["cache_bytes"] > 0


@pytest.mark.parametrize("flag", ["--report", "--logits"])
def test_no_output_replaces_the_model(llm, small, flag):
    before = small.read_bytes()
    assert "would replace the input" in llm(small, flag, small, status=2).stderr
    assert small.read_bytes() == before
