"""Reading a checkpoint file's header, which tells whose it is."""

import json
from pathlib import Path

from safetensors import safe_open

from tabaudit.models.family import Header


def read_header(path: Path) -> Header:
    if path.suffix == ".safetensors":
        with safe_open(path, framework="numpy") as file:
            return {key: json.loads(value) for key, value in (file.metadata() or {}).items()}
    import torch

    # Vets the file too: the libraries may load it with fewer restrictions.
    return dict(torch.load(path, map_location="meta", weights_only=True))


def entries(header: Header, name: str) -> list[str]:
    """The keys of one of the header's dictionaries; none if it has no such dictionary."""
    section = header.get(name)
    return [str(key) for key in section] if isinstance(section, dict) else []
