"""The processors that code can be generated for."""

from __future__ import annotations

import functools
from typing import NamedTuple

import llvmlite.binding as llvm


class Target(NamedTuple):
    triple: str
    cpu: str
    features: str

    def has(self, feature: str) -> bool:
        return f"+{feature}" in self.features.split(",")

    @property
    def is_x86(self) -> bool:
        return self.triple.startswith("x86_64")

    @property
    def vector_bits(self) -> int:
        return 512 if self.has("avx512bw") else 256 if self.has("avx2") else 128

    @property
    def vector_registers(self) -> int:
        return 16 if self.is_x86 and self.vector_bits < 512 else 32

    @property
    def masked_bits(self) -> int:
        """The width of the narrowest element that one instruction can load under a mask."""
        return 8 if self.has("avx512bw") else 32 if self.has("avx2") else 128

    @property
    def multiplies_pairs(self) -> bool:
        """Of bfloat16s."""
        return self.has("avx512bf16")

    @property
    def converts_float16(self) -> bool:
        return self.has("f16c") or not self.is_x86


_AVX2 = "+avx2,+fma,+f16c"
_AVX512 = f"{_AVX2},+avx512f,+avx512bw,+avx512dq,+avx512vl"


@functools.cache
def host() -> Target:
    features = llvm.get_host_cpu_features().flatten()
    return Target(llvm.get_process_triple(), llvm.get_host_cpu_name(), features)


def named(name: str) -> Target:
    """The target called `name`, on this operating system."""
    system = host().triple.partition("-")[2]
    targets = {
        "host": host(),
        "x86-64": Target(f"x86_64-{system}", "x86-64", ""),
        "avx2": Target(f"x86_64-{system}", "x86-64-v3", _AVX2),
        "avx512": Target(f"x86_64-{system}", "x86-64-v4", _AVX512),
        "aarch64": Target(f"aarch64-{system}", "generic", "+neon"),
    }
    if name not in targets:
        raise ValueError(f"unknown target {name!r}: choose from {', '.join(targets)}")
    return targets[name]


def runnable(name: str) -> Target:
    """The target called `name`, if this processor can run its code."""
    target = named(name)
    needed = [feature[1:] for feature in target.features.split(",") if feature.startswith("+")]
    if target.is_x86 != host().is_x86 or not all(map(host().has, needed)):
        raise ValueError(f"this processor cannot run code for {name}")
    return target
