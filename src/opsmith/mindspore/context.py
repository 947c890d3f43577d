"""MindSpore's settings. They are checked and remembered, and change nothing about a run."""

from typing import Any

from opsmith.mindspore.unsupported import refuse_other_names

GRAPH_MODE = 0
PYNATIVE_MODE = 1

_DEVICES = ("Ascend", "CPU", "GPU")
_settings: dict[str, Any] = {"mode": PYNATIVE_MODE, "device_target": "CPU", "device_id": 0}


def set_context(**settings: Any) -> None:
    if (mode := settings.get("mode", GRAPH_MODE)) not in (GRAPH_MODE, PYNATIVE_MODE):
        raise ValueError(f"mode must be GRAPH_MODE or PYNATIVE_MODE, not {mode!r}")
    if (device := settings.get("device_target", "CPU")) not in _DEVICES:
        raise ValueError(f"device_target must be one of {', '.join(_DEVICES)}, not {device!r}")
    _settings.update(settings)


def get_context(attr_key: str) -> Any:
    if attr_key not in _settings:
        raise ValueError(f"{attr_key!r} has not been set: the settings are {', '.join(_settings)}")
    return _settings[attr_key]


def set_device(device_target: str, device_id: int | None = None) -> None:
    set_context(device_target=device_target, device_id=device_id or 0)


__getattr__ = refuse_other_names(__name__)
