"""A case as plain data, which can be stored, sent to another process and run on a device."""

import json
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path

import kernelc

from .tree import Case, Parameter
from .values import Struct

FORMAT_VERSION = 1


@dataclass(frozen=True)
class Argument:
    name: str
    type: str
    # In hexadecimal. See tree.Parameter for this and the rest.
    data: str
    view: tuple[int, int] | None
    is_mutable: bool


@dataclass(frozen=True)
class Launch:
    name: str
    source: str
    arguments: list[Argument]
    # The bytes of each mutable allocation afterwards, in hexadecimal.
    expected: dict[str, str] = field(default_factory=dict)

    def save(self, folder: Path) -> None:
        """Writes NAME.kc and NAME.json."""
        folder.mkdir(parents=True, exist_ok=True)
        (folder / f"{self.name}.kc").write_text(self.source)
        arguments = [asdict(argument) for argument in self.arguments]
        record = {"version": FORMAT_VERSION, "arguments": arguments, "expected": self.expected}
        (folder / f"{self.name}.json").write_text(json.dumps(record) + "\n")


def load(path: Path) -> Launch:
    """Reads what `Launch.save` wrote, given the path of either file."""
    record = json.loads(path.with_suffix(".json").read_text())
    if record["version"] != FORMAT_VERSION:
        raise ValueError(f"{path} has format version {record['version']}, not {FORMAT_VERSION}")
    arguments = [Argument(**argument) for argument in record["arguments"]]
    return Launch(path.stem, path.with_suffix(".kc").read_text(), arguments, record["expected"])


def to_argument(parameter: Parameter) -> Argument:
    type_ = parameter.type
    spelled = f"{type_}{type_.body if isinstance(type_, Struct) else ''}".replace(" ", "")
    return Argument(
        parameter.name, spelled, parameter.data.hex(), parameter.view, parameter.is_mutable
    )


def from_case(case: Case) -> Launch:
    return Launch(case.name, case.source, [*map(to_argument, case.parameters)])


def open_device(description: str) -> kernelc.Device:
    """Opens "vulkan", "vulkan/int64/subgroups" with those hidden, or the older "cuda@sm_80"."""
    device, *hidden = description.split("/")
    name, _, arch = device.partition("@")
    return kernelc.Device(name, without=hidden, arch=arch or None)


def compile_kernel(code: str | bytes, name: str) -> kernelc.Kernel:
    module = kernelc.compile(code, name=f"{name}.kc", cache=False)
    return module[next(iter(module))]


def run(kernel: kernelc.Kernel, launch: Launch, device: kernelc.Device) -> dict[str, str]:
    values: list[bytes | kernelc.Buffer] = []
    written = {}
    for argument in launch.arguments:
        data = bytes.fromhex(argument.data)
        if argument.view is None:
            values.append(data)
            continue
        allocation = device.upload(data, argument.type)
        values.append(allocation[slice(*argument.view)])
        if argument.is_mutable:
            written[argument.name] = allocation
    kernel(*values, device=device)
    return {name: buffer.view("u8").download().tobytes().hex() for name, buffer in written.items()}


def with_expected(kernel: kernelc.Kernel, launch: Launch) -> Launch:
    """Asks the interpreter. Raises CheckError if the kernel has no single right answer."""
    try:
        return replace(launch, expected=run(kernel, launch, kernelc.Device("ref", check=True)))
    except kernelc.CheckError as error:
        # An index out of range has a defined result, and the generator makes many on purpose.
        if str(error).count("error: index out of range") != str(error).count("error: "):
            raise
    return replace(launch, expected=run(kernel, launch, kernelc.Device("ref")))


def difference(launch: Launch, actual: dict[str, str]) -> str | None:
    """Describes the first word of an allocation that is not as expected."""
    for name, expected in launch.expected.items():
        for start in range(0, len(expected), 8):
            words = [
                bytes.fromhex(text[start : start + 8])[::-1].hex()
                for text in (actual[name], expected)
            ]
            if words[0] != words[1]:
                return f"{name} has {words[0]} at byte {start // 2}, not {words[1]}"
    return None
