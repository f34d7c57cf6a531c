"""Stored tuning results, written from docs/tuning.md alone."""

import hashlib
import json


def digest(strings):
    parts = [b"%d:%s" % (len(text.encode()), text.encode()) for text in strings]
    return hashlib.sha256(b"".join(parts)).hexdigest()


def key_of(result):
    strings = [result["source"], result["kernel"]]
    strings += [str(len(result["parameters"])), *result["parameters"]]
    strings.append(str(len(result["arguments"])))
    for pair in sorted(result["arguments"].items()):
        strings += pair
    strings += [result[member] for member in ("mode", "target", "description", "arch")]
    key = digest([*strings, str(len(result["without"])), *sorted(result["without"])])
    if "sizes" not in result:
        return key
    sizes, details = result["sizes"], result["details"]
    return f"{key}-{digest(map(str, [len(sizes), *sizes, len(details), *details]))}"


def store(folder, **members):
    """By default for two buffers of u32 on ref."""
    result = {
        "version": 1,
        "parameters": ["u32", "u32"],
        "arguments": {"T": "u32"},
        "mode": "precise",
        "target": "ref",
        "description": "kernelc's reference interpreter",
        "arch": "",
        "without": [],
    } | members
    folder.mkdir(parents=True, mode=0o700, exist_ok=True)
    key = key_of(result)
    (folder / f"{key}.json").write_text(json.dumps(result | {"key": key}))
