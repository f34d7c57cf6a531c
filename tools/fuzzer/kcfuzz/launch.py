"""A case as plain data, which can be stored, sent to another process and run on a device."""

import json
import tempfile
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path

import kernelc

from .tree import Case, Parameter
from .values import Struct, Type

FORMAT_VERSION = 1


@dataclass(frozen=True)
class Argument:
    name: str
    type: str
    # In hexadecimal. See tree.Parameter for this and the rest.
    data: str
    view: tuple[int, int] | None
    is_mutable: bool
    shape: list[int] | None = None
    strides: list[int] | None = None
    # The earlier argument whose allocation this is a view of, in place of `data`.
    shares: str | None = None


@dataclass(frozen=True)
class InPlace:
    """Asks for a second launch, with the `output` buffer also given as `input`."""

    input: str
    output: str
    # Whether every order of the work-items leaves what separate buffers do.
    is_safe: bool


@dataclass(frozen=True)
class Launch:
    name: str
    source: str
    arguments: list[Argument]
    # The bytes of each mutable allocation afterwards, in hexadecimal.
    expected: dict[str, str] = field(default_factory=dict)
    # The text of each file that the source imports.
    imports: dict[str, str] = field(default_factory=dict)
    # Such as "k<u8,4>". By default the first kernel.
    instance: str | None = None
    # Those of -D.
    definitions: dict[str, str] = field(default_factory=dict)
    in_place: InPlace | None = None
    # If so, a device without that feature skips it.
    needs_ieee: bool = False

    def save(self, folder: Path) -> None:
        """Writes NAME.kc and NAME.json."""
        folder.mkdir(parents=True, exist_ok=True)
        (folder / f"{self.name}.kc").write_text(self.source)
        record = {"version": FORMAT_VERSION, **asdict(self)}
        del record["name"], record["source"]
        (folder / f"{self.name}.json").write_text(json.dumps(record) + "\n")


def load(path: Path) -> Launch:
    """Reads what `Launch.save` wrote, given the path of either file."""
    record = json.loads(path.with_suffix(".json").read_text())
    if (version := record.pop("version")) != FORMAT_VERSION:
        raise ValueError(f"{path} has format version {version}, not {FORMAT_VERSION}")
    record["arguments"] = [Argument(**argument) for argument in record["arguments"]]
    if record.get("in_place"):
        record["in_place"] = InPlace(**record["in_place"])
    return Launch(path.stem, path.with_suffix(".kc").read_text(), **record)


def host_name(type_: Type | Struct) -> str:
    return f"{type_}{type_.body if isinstance(type_, Struct) else ''}".replace(" ", "")


def to_argument(parameter: Parameter) -> Argument:
    return Argument(
        parameter.name,
        host_name(parameter.type),
        parameter.data.hex(),
        parameter.view,
        parameter.is_mutable,
        parameter.shape,
        parameter.strides,
    )


def from_case(case: Case) -> Launch:
    arguments = [*map(to_argument, case.parameters)]
    launch = Launch(case.name, case.source, arguments, needs_ieee=case.needs_ieee)
    if case.in_place and set(case.in_place) <= {argument.name for argument in arguments}:
        return replace(launch, in_place=InPlace(*case.in_place, is_safe=True))
    return launch


def open_device(description: str) -> kernelc.Device:
    """Opens "vulkan", "vulkan/int64/subgroups" with those hidden, or the older "cuda@sm_80"."""
    device, *hidden = description.split("/")
    name, _, arch = device.partition("@")
    return kernelc.Device(name, without=hidden, arch=arch or None)


def compile_kernel(code: str | bytes, name: str) -> kernelc.Kernel:
    module = kernelc.compile(code, name=f"{name}.kc", cache=False)
    return module[next(iter(module))]


def compile_launch(launch: Launch) -> kernelc.Kernel:
    if launch.instance is None:
        return compile_kernel(launch.source, launch.name)
    with tempfile.TemporaryDirectory(prefix="kernelc-fuzz-") as folder:
        for name, text in launch.imports.items():
            Path(folder, name).write_text(text)
        module = kernelc.compile(launch.source, name="main.kc", include=folder, cache=False)
    types = [argument.type for argument in launch.arguments]
    return module[launch.instance].specialize(*types, **launch.definitions)


def view_of(allocation: kernelc.Buffer, argument: Argument) -> kernelc.Buffer:
    assert argument.view is not None
    if argument.shape is None or argument.strides is None:
        return allocation[slice(*argument.view)]
    # Indexing a Buffer cannot broadcast it.
    return allocation._strided(argument.view[0], argument.shape, argument.strides)


def run(
    kernel: kernelc.Kernel, launch: Launch, device: kernelc.Device, in_place: InPlace | None = None
) -> dict[str, str]:
    values: dict[str, bytes | kernelc.Buffer] = {}
    allocations, written = {}, {}
    for argument in launch.arguments:
        data = bytes.fromhex(argument.data)
        if argument.view is None:
            values[argument.name] = data
            continue
        owner = argument.shares or argument.name
        if not argument.shares:
            allocations[owner] = device.upload(data, argument.type)
        values[argument.name] = view_of(allocations[owner], argument)
        if argument.is_mutable:
            written[owner] = allocations[owner]
    if in_place:
        values[in_place.input] = values[in_place.output]
    kernel(*values.values(), device=device)
    return {name: buffer.view("u8").download().tobytes().hex() for name, buffer in written.items()}


def with_expected(kernel: kernelc.Kernel, launch: Launch) -> Launch:
    """Asks the interpreter, unless the launch has its results.

    Raises CheckError if the kernel has no single right answer.
    """
    if launch.expected:
        return launch
    try:
        return replace(launch, expected=run(kernel, launch, kernelc.Device("ref", check=True)))
    except kernelc.CheckError as error:
        # An index out of range has a defined result, and the generator makes many on purpose.
        if str(error).count("error: index out of range") != str(error).count("error: "):
            raise
    return replace(launch, expected=run(kernel, launch, kernelc.Device("ref")))


def difference_in_place(
    kernel: kernelc.Kernel, launch: Launch, device: kernelc.Device
) -> str | None:
    """Raises ArgumentError if the launch is refused, which is always allowed."""
    assert launch.in_place
    if detail := difference(launch, run(kernel, launch, device, launch.in_place)):
        return f"in place, {detail}"
    if not launch.in_place.is_safe:
        return "it was accepted in place, where the order of the work-items changes the result"
    return None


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
