"""libkernelc hides LLVM, compiles from many threads, and fills bundles with the right variants."""

import json
import re
import struct
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import BUILD, ROOT, kernelc

pytestmark = pytest.mark.compiler

LIBRARY = BUILD / "lib/libkernelc.so"
CONVERT = ROOT / "docs/examples/convert.kc"


def test_exports_only_the_c_api():
    listing = subprocess.check_output(["nm", "-D", "--defined-only", "-j", LIBRARY], text=True)
    assert "kc_module_load" in listing
    assert [name for name in listing.split() if not name.startswith("kc_")] == []


def test_needs_only_common_libraries():
    listing = subprocess.check_output(["readelf", "--dynamic", LIBRARY], text=True)
    needed = set(re.findall(r"NEEDED.*\[(?:lib)?(.+?)\.so", listing))
    assert "c" in needed
    assert needed <= {"c", "m", "stdc++", "gcc_s", "z", "zstd", "ld-linux-x86-64"}


def test_threads_compile_the_same_code():
    def compile_one(job):
        target, result = job
        return kernelc.load(CONVERT, cache=False).convert.specialize(D=result).compile(target)

    jobs = [(target, result) for result in ("f16", "i8") for target in ("wasm", "ptx", "cpu")]
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(compile_one, jobs * 5)) == list(map(compile_one, jobs)) * 5


def variants(kernel, targets, **options):
    bundle = kernelc.bundle([kernel], targets, **options)
    (index_bytes,) = struct.unpack_from("<Q", bundle, 24)
    index = json.loads(bundle[32 : 32 + index_bytes])
    return [
        (variant["arch"], variant["specialization"]["aligned"])
        for variant in index["kernels"][0]["instances"][0]["variants"]
    ]


def both_alignments(*arches):
    return [(arch, aligned) for arch in arches for aligned in (True, False)]


def test_bundle_has_each_profile_best_first():
    convert = kernelc.load(CONVERT).convert
    assert variants(convert, "cpu") == both_alignments("x86-64-v4", "x86-64-v3", "x86-64-v2")
    assert variants(convert, "ptx,wasm", arch="sm_90,sm_75") == both_alignments(
        "sm_90", "sm_75", "wasm32-threads"
    )
    with pytest.raises(kernelc.Error, match="no architecture 'sm_9'"):
        variants(convert, "ptx", arch="sm_9")


def test_bundle_leaves_out_duplicates_and_profiles_that_are_too_small():
    module = kernelc.compile("""
        @grid(1) kernel idle() {}
        @group(32) @grid(1) kernel large(y: []mut u32) {
          shared tile: [16384]u32;
          tile[y[local_id(0)]] = 1;
          barrier();
          y[local_id(0)] = tile[local_id(0)];
        }""")
    assert variants(module.idle, "wasm") == [("wasm32-threads", False)]
    assert variants(module.large, "ptx") == both_alignments("sm_89", "sm_80", "sm_70")


def test_definition_that_names_nothing_is_refused():
    with pytest.raises(kernelc.ArgumentError, match="cannot define 'Q'"):
        kernelc.load(CONVERT).convert.specialize(Q=1).compile("ptx")
