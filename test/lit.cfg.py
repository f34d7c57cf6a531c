"""Configures lit for the .mlir and .kc tests: `lit test`, or `lit test/Frontend`.

The tools come from the bin folder of $KERNELC_BUILD_DIR, by default the checkout's build.
"""

import os
import subprocess

import lit.formats

root = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))
build = os.path.abspath(os.environ.get("KERNELC_BUILD_DIR", os.path.join(root, "build")))
llvm_tools = subprocess.check_output(["llvm-config-22", "--bindir"], text=True).strip()

config.name = "kernelc"
config.test_format = lit.formats.ShTest(execute_external=False)
config.suffixes = [".mlir", ".kc", ".test"]
# These hold the inputs of other tests.
config.excludes = ["Inputs", "kernels", "Bundles"]
config.excludes += ["Run", "CLI", "Python", "Install", "Fuzz", "Web", "Unit"]
config.test_source_root = os.path.join(root, "test")
config.test_exec_root = os.path.join(build, "test", "lit")
config.substitutions.append(("%inputs", os.path.join(root, "test", "CodeGen", "Inputs")))
config.substitutions.append(("%examples", os.path.join(root, "docs", "examples")))
config.environment["PATH"] = os.pathsep.join(
    [os.path.join(build, "bin"), llvm_tools, os.environ["PATH"]]
)
config.environment["XDG_CACHE_HOME"] = os.path.join(config.test_exec_root, "cache")
# `%ir KERNEL | %lower --features=… --lower-through=PASS` shows what a pass makes of a kernel.
config.substitutions.append(("%ir", "kernelc compile %s --emit ir --kernel"))
config.substitutions.append(("%lower", "kernelc-opt --lower-kernel"))
config.recursiveExpansionLimit = 2
