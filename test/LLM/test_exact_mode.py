"""`kernelc-llm --fp exact`: the same logits whatever the device, the batch and the constants."""

import hashlib
import json

import numpy as np
import pytest

from harness import ROOT, assert_bits, kernelc
from harness.models import BLOCKS, CLOSE, Model, assert_logits, random_tensor

pytestmark = [pytest.mark.compiler, pytest.mark.plain]

LETTERS = "".join(np.random.default_rng(3).choice(list("abcdefghijklmnopqrstuvwxyz"), 540))
#: A sum shows its order only if its partial sums have three terms, which takes 65 units.
LONG = 70 * 32
#: Each has the tokens that it runs on. "llama" reaches a third chunk of attention.
MODELS = {
    "llama": (Model(formats=("Q4_0",), width=32, hidden=LONG, size=32, layers=1), 540),
    "qwen2": (Model("qwen2", ("F16", "BF16"), LONG - 10, 70, 4, 2, 24, layers=1), 41),
    "qwen3": (Model("qwen3", ("Q8_0", "Q4_1"), LONG, 32, 6, 2, 64, layers=1), 41),
    "mixed": (
        Model(
            "llama", ("Q4_K", "Q5_0", "Q2_K", "MXFP4", "F16", "Q8_0", "Q6_K"), 256, 2304, 4, 2, 64
        ),
        41,
    ),
    "few-bits": (
        Model("llama", ("Q3_K", "IQ4_NL", "Q5_1", "Q5_K", "IQ4_XS", "Q2_K"), 256, 2304, 4, 2, 64),
        41,
    ),
}
#: The SHA-256 of the logits of stories260K for this prompt, as docs/llm.md gives it.
STORY, STORY_HASH = "Once upon a time", "6fde94575115c92a"

STEPS = ("--batch", 1, "--threads", 3, "--context", 1000, "--tune", "split.FROM=30,split.GROUPS=2")
GPU_STEPS = ("--batch", 1, "--tune", "like=gpu,split.FROM=30")
GPU_BATCHES = ("--batch", 21, "--tune", "like=gpu")
GPU_TILES = ("--batch", 21, "--tune", "like=gpu,tiles=on")
ODD_CONSTANTS = (
    "--batch",
    41,
    "--tune",
    "like=gpu,batch.LANES=4,batch.ROWS=2,batch.TOKENS=2,batch.UNROLL=2,step.LANES=1,step.TEAMS=2,"
    "attention.LANES=2,attention.TEAMS=4,attention.UNROLL=3,split.HEADS=1",
)
SETTINGS = {
    "steps": STEPS,
    "gpu-steps": GPU_STEPS,
    "gpu-batches": GPU_BATCHES,
    "gpu-tiles": GPU_TILES,
    "odd-constants": ODD_CONSTANTS,
}
QUICK = [("llama", "steps"), ("llama", "gpu-tiles"), ("qwen2", "steps"), ("qwen3", "gpu-steps")]
_checked = {}


@pytest.fixture
def logits_of(llm, tmp_path):
    def run(name, *options, tokens=None):
        model, most = MODELS[name]
        path = model.write(tmp_path / "model.gguf", {f"{model.architecture}.context_length": 600})
        llm(
            path,
            "-p",
            LETTERS[: (tokens or most) - 1],
            "--fp",
            "exact",
            "--logits",
            "out",
            *options,
        )
        return np.fromfile(tmp_path / "out", np.float32).reshape(tokens or most, -1)

    return run


@pytest.fixture
def expected(logits_of):
    """A model's logits from one batch on cpu, once NumPy has confirmed that they are close."""

    def get(name):
        if name not in _checked:
            model, tokens = MODELS[name]
            logits = logits_of(name, "--device", "cpu", "--batch", tokens)
            assert_logits(logits, model.logits(LETTERS[: tokens - 1]), CLOSE)
            _checked[name] = logits
        return _checked[name]

    return get


@pytest.mark.parametrize(
    ("name", "setting"),
    [
        pytest.param(name, setting, marks=[] if (name, setting) in QUICK else pytest.mark.full)
        for name in MODELS
        for setting in SETTINGS
    ],
)
def test_no_setting_changes_a_bit(logits_of, expected, name, setting):
    assert_bits(logits_of(name, "--device", "cpu", *SETTINGS[setting]), expected(name))


@pytest.mark.parametrize("name", MODELS)
def test_no_device_changes_a_bit(runner, request, logits_of, expected, name):
    info = runner.device.info
    if runner.name in ("ref", "cpu", "webgl"):
        pytest.skip("ref is too slow, cpu is the reference, and webgl has no groups")
    is_quick = name == "llama" and runner.name in ("wasm", "opencl")
    if not (is_quick or info.is_gpu or request.config.option.matrix == "full"):
        pytest.skip("software drivers compile slowly; --matrix full runs every model")
    if info.is_gpu:
        # Batches in tiles, batches without, and steps that do and do not split the context.
        for batch in (512, 13, 1):
            assert_bits(logits_of(name, "--device", info.name, "--batch", batch), expected(name))
    else:
        actual = logits_of(name, "--device", info.name, "--batch", 1, tokens=20)
        assert_bits(actual, expected(name)[:20])


@pytest.mark.parametrize(
    "name",
    [pytest.param(name, marks=[] if name == "llama" else pytest.mark.full) for name in MODELS],
)
def test_the_code_for_an_h100(logits_of, expected, simulator, tmp_path, name):
    """A batch on matrix units, and then a step."""
    actual = logits_of(name, "--device", "cuda", "--batch", 33, "--report", "report", tokens=34)
    assert json.loads((tmp_path / "report").read_text())["is_tiled"] == (name != "qwen2")
    assert_bits(actual, expected(name)[:34])


def test_a_real_model_has_one_hash_on_every_machine(llm, test_data, tmp_path):
    model = test_data / "models/stories260K.gguf"
    options = ("--fp", "exact", "--device", "cpu", "--batch", 1)
    llm(model, "-p", STORY, "--logits", "out", *options)
    assert hashlib.sha256((tmp_path / "out").read_bytes()).hexdigest()[:16] == STORY_HASH
    assert STORY_HASH in (ROOT / "docs/llm.md").read_text()
    story = llm(model, "--temp", 0, "-n", 200, *options).stdout
    assert story.rstrip() == model.with_suffix(".greedy200.txt").read_text().rstrip()


@pytest.mark.full
@pytest.mark.parametrize("options", [(), GPU_STEPS, GPU_TILES], ids=["cpu", "gpu", "tiles"])
def test_a_nan_is_not_hidden(llm, tmp_path, options):
    model = Model(formats=("Q8_0",))
    model.stored["blk.0.attn_k.weight"][0].view(np.float16)[7, 0] = np.nan
    options = ("--fp", "exact", "--device", "cpu", "--logits", "out", *options)
    result = llm(model.write(tmp_path / "model.gguf"), "-p", "abc", *options, status=1)
    assert "not finite at position" in result.stderr


PRODUCT = """import "std/products_ordered.kc";
@group(1) @grid(1) @fp(exact)
kernel product<W>(w: []W, x: []f32, units: []mut ActI16, y: []mut f32) {
  for unit in 0..70 { store_unit(units, 2240, 0, unit, unit_values(x, 2240, 0, unit), 0); }
  for row in 0..len(y) {
    let at = Tile { row: row, rows: len(y), token: 0, tokens: 1, columns: 2240 };
    y[row] = ordered_shares<2240, 1, 1, 1, 1>(w, units, at)[0][0];
  }
}"""


def test_a_product_has_the_documented_order(rng):
    stored, _ = random_tensor(rng, "Q8_0", 40, LONG)
    x = rng.normal(size=(70, 32)).astype(np.float32)
    peaks = np.abs(x).max(1)
    q = np.rint(x * (np.float32(32639) / peaks)[:, None]).astype(np.int64)
    blocks = stored.reshape(40, 70, 34)
    dots = (blocks[..., 2:].view(np.int8) * q).sum(2).astype(np.float32)
    terms = dots * blocks[..., :2].view(np.float16)[..., 0] * (peaks / np.float32(32639))
    # Unlike sum, cumsum adds in turn.
    partials = np.pad(terms, ((0, 0), (0, 26))).reshape(40, 3, 32).cumsum(1)[:, -1]

    device = kernelc.Device("cpu")
    w, y = device.upload(stored.tobytes(), BLOCKS["Q8_0"]), device.allocate("f32", 40)
    units = device.allocate("ActI16{q:[2]i16x16,scale:f32,squares:f32,sums:f32x2}", 70)
    kernelc.compile(PRODUCT).product(w, device.upload(x.ravel()), units, y)
    assert_bits(y.download(), partials.cumsum(1)[:, -1])
