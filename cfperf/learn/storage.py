"""Tensors in a safetensors file, with a description in JSON that carries a format version."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import safetensors
import safetensors.torch
import torch

from cfperf.io.atomic import write_atomically
from cfperf.io.limits import require_memory
from cfperf.io.variable import FileError, translate_read_errors

FORMAT_VERSION = 1


def add_format_header(file_type: str, description: Mapping[str, Any]) -> dict[str, Any]:
    return {"format": f"cfperf-{file_type}", "format_version": FORMAT_VERSION, **description}


def parse_format_header(file_type: str, text: str, path: Path) -> dict[str, Any]:
    description = json.loads(text)
    if description.pop("format", None) != f"cfperf-{file_type}":
        raise FileError(f"{path} is not a {file_type} file of cfperf")
    if (version := description.pop("format_version")) > FORMAT_VERSION:
        raise FileError(
            f"{path} has format version {version}, and this cfperf reads up to version "
            f"{FORMAT_VERSION}: upgrade cfperf"
        )
    return description


def write_bytes(path: Path, content: bytes) -> None:
    with write_atomically([path]) as temporary_paths:
        temporary_paths[path].write_bytes(content)


def write_json(path: Path, file_type: str, content: Mapping[str, Any]) -> None:
    text = json.dumps(add_format_header(file_type, content), indent=2, allow_nan=False)
    write_bytes(path, f"{text}\n".encode())


def read_json(path: Path, file_type: str) -> dict[str, Any]:
    with translate_read_errors(path):
        return parse_format_header(file_type, path.read_text(encoding="utf-8"), path)


def write_tensors(
    path: Path, file_type: str, tensors: Mapping[str, torch.Tensor], description: Mapping[str, Any]
) -> None:
    # Copied, because safetensors rejects tensors that share memory or are not contiguous.
    copies = {
        name: tensor.detach().to("cpu", copy=True).contiguous() for name, tensor in tensors.items()
    }
    text = json.dumps(add_format_header(file_type, description), allow_nan=False)
    write_bytes(path, safetensors.torch.save(copies, {"cfperf": text}))


def read_tensors(path: Path, file_type: str) -> tuple[dict[str, torch.Tensor], dict[str, Any]]:
    if not path.is_file():
        raise FileError(f"{path} does not exist")
    require_memory(path.stat().st_size, str(path))
    with translate_read_errors(path), safetensors.safe_open(path, "pt") as file:
        description = parse_format_header(
            file_type, (file.metadata() or {}).get("cfperf", "{}"), path
        )
        names = file.keys()
        return {name: file.get_tensor(name).clone() for name in names}, description
