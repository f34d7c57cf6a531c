"""Others' compilers accept the shaders that we write, and awkward ones give the right results."""

import functools
import json
import shutil
import struct
import subprocess
import zlib
from pathlib import Path

import numpy as np
import pytest

from harness import ROOT, assert_bits, corpus, device_infos, kernelc, missing

pytestmark = [pytest.mark.compiler, pytest.mark.filterwarnings("ignore:.*65,535 trips")]

INPUTS = Path(__file__).parent / "Inputs"
AWKWARD = (INPUTS / "awkward.kc").read_text()


def long_chain(arms):
    """More `else if` than Tint lets nest, with a loop and a store in some of the arms."""
    cases = "".join(
        f"if x == {n} {{ y = x * {n}; for i in 0..x {{ y += i ^ y; }} storage[me] += 1; }} else "
        if n % 16 == 0
        else f"if x == {n} {{ y += {n * n}; }} else "
        for n in range(arms)
    )
    return f"""
@group(32) @grid(len(storage) / 32)
kernel chain(texture: []u32, storage: []mut u32, local: u32) {{
  let me = global_id(0);
  let x = (texture[me] + me) % {arms + 3};
  var y = local;
  {cases} {{ y = 0; }}
  storage[me] += y;
}}"""


SOURCE = AWKWARD + long_chain(70)
NAMES = [line.split()[1].split("(")[0] for line in SOURCE.splitlines() if line.startswith("kernel")]


def run_tool(name, *arguments):
    if not shutil.which(name):
        missing(f"{name} is not installed")
    result = subprocess.run([name, *arguments], capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


@functools.cache
def shaders(target, arches):
    """By file name: each awkward kernel for each architecture, and the corpus for the first."""
    awkward = kernelc.compile(SOURCE)
    jobs = [(f"awkward.{name}", awkward[name], arch) for arch in arches for name in awkward]
    jobs += [(name, kernel, arches[0]) for name, kernel in corpus.kernels()]
    code = {}
    for name, kernel, arch in jobs:
        try:
            code[f"{name}.{arch}"] = kernel.compile(target, arch=arch)
        except kernelc.UnsupportedError as error:
            # WebGPU has no 64-bit atomics. Nothing else may be refused.
            if target != "wgsl" or "64-bit" not in str(error):
                raise
    return code


def write_shaders(folder, suffix, target, *arches):
    files = {folder / (name + suffix): code for name, code in shaders(target, arches).items()}
    for path, code in files.items():
        path.write_bytes(code)
    assert len(files) > 60
    return list(files)


def test_clang_accepts_opencl(tmp_path):
    files = write_shaders(tmp_path, ".cl", "opencl", None, "portable")
    flags = ["--target=spir64", "-cl-std=CL1.2", "-fsyntax-only", "-Werror"]
    # Folding can leave a comparison whose answer is known.
    run_tool("clang-22", *flags, "-Wno-tautological-compare", *files)


def test_spirv_val_accepts_spirv(tmp_path):
    for path in write_shaders(tmp_path, ".spv", "spirv", None, "portable"):
        run_tool("spirv-val", "--target-env", "vulkan1.1", path)


def glslang(path):
    run_tool("glslangValidator", "--target-env", "vulkan1.1", "-o", f"{path}.spv", path)
    return Path(f"{path}.spv").read_bytes()


def test_glslang_accepts_glsl(tmp_path):
    for path in write_shaders(tmp_path, ".comp", "glsl", None):
        glslang(path)


def test_glslang_accepts_glsl_es(tmp_path):
    files = []
    for name, kernel in corpus.kernels():
        try:
            code = kernel.compile("webgl")
        except kernelc.UnsupportedError as error:
            if "; use cuda" not in str(error):
                raise
            continue
        files.append(tmp_path / f"{name}.vert")
        files[-1].write_bytes(code)
    assert len(files) > 25
    run_tool("glslangValidator", *files)


def test_tint_accepts_wgsl(tmp_path):
    if not (ROOT / "node_modules/webgpu").is_dir():
        missing("the npm package webgpu is not installed")
    files = write_shaders(tmp_path, ".wgsl", "wgsl", "portable", "subgroups")
    assert run_tool("node", INPUTS / "tint.mjs", *files) == ""


def test_naga_accepts_wgsl():
    try:
        import wgpu
    except ImportError:
        missing("the Python package wgpu is not installed")
    adapter = wgpu.gpu.request_adapter_sync()
    has_subgroups = "subgroup" in adapter.features
    device = adapter.request_device_sync(required_features=["subgroup"] if has_subgroups else [])
    for name, code in shaders("wgsl", ("portable", "subgroups")).items():
        if has_subgroups or not name.endswith("subgroups"):
            # naga has subgroups, but not yet the standard's way to ask for them.
            text = code.decode().replace("enable subgroups;", "")
            device.create_shader_module(label=name, code=text)


def run_awkward(kernel, device):
    random = np.random.default_rng(2)
    texture = device.upload(random.integers(0, 1 << 32, 256, np.uint32))
    storage = device.upload(random.integers(0, 1 << 32, 256, np.uint32))
    kernel(texture, storage, 11, device=device)
    return storage.download()


@functools.cache
def awkward_module():
    return kernelc.compile(SOURCE)


@functools.cache
def expected(name):
    return run_awkward(awkward_module()[name], kernelc.Device("ref"))


def test_awkward_kernels_run(runner):
    for name in NAMES:
        assert_bits(run_awkward(awkward_module()[name], runner.device), expected(name), what=name)


def through_glslang(kernel, folder):
    """The kernel, from a bundle whose GLSL has been replaced with what glslang makes of it."""
    bundle = kernelc.bundle([kernel], "glsl")
    (index_bytes,) = struct.unpack_from("<Q", bundle, 24)
    index, glsl = json.loads(bundle[32 : 32 + index_bytes]), bundle[32 + index_bytes :]
    spirv = b""
    for variant in index["kernels"][0]["instances"][0]["variants"]:
        start = variant["code"]["offset"]
        (folder / "shader.comp").write_bytes(glsl[start : start + variant["code"]["size"]])
        code = glslang(folder / "shader.comp")
        variant |= {"target": "spirv", "code": {"offset": len(spirv), "size": len(code)}}
        spirv += code
    text = json.dumps(index).encode()
    checked = struct.pack("<QQ", 32 + len(text) + len(spirv), len(text)) + text + spirv
    module = kernelc.compile(bundle[:12] + struct.pack("<I", zlib.crc32(checked)) + checked)
    return module[next(iter(module))]


@pytest.fixture(scope="module")
def vulkan():
    if not any(info.name == "vulkan" for info in device_infos()):
        missing("no Vulkan driver is installed")
    return kernelc.Device("vulkan")


@pytest.mark.parametrize("name", NAMES)
def test_awkward_glsl_runs_on_vulkan(name, vulkan, tmp_path):
    kernel = through_glslang(awkward_module()[name], tmp_path)
    assert_bits(run_awkward(kernel, vulkan), expected(name), what=name)


@pytest.mark.parametrize(
    ("source", "destination"), [("f32", "bf16"), ("f16", "f8e4m3"), ("i64", "f64"), ("f64", "i8")]
)
def test_glsl_converts_on_vulkan(source, destination, vulkan, tmp_path, rng):
    kernel = kernelc.load(ROOT / "docs/examples/convert.kc").convert
    kernel = kernel.specialize(S=source, D=destination)
    codes = rng.integers(0, 256, 8 * 1001, np.uint8)

    def run(kernel, device):
        x = device.upload(codes).view(source)
        y = device.allocate(destination, len(x))
        kernel(x, y, device=device)
        return y.download()

    assert_bits(run(through_glslang(kernel, tmp_path), vulkan), run(kernel, kernelc.Device("ref")))
