"""Kernels compiled for macOS and Windows call only what those systems give. They are not run here."""

from __future__ import annotations

import struct

import llvmlite.binding as llvm
import pytest

from tests._base.kernels.every_kernel import every_kernel
from textfeed._base.kernels import I32, bounds
from textfeed._base.kernels.kernel import _helpers, _target_machine

pytestmark = pytest.mark.skipif(bounds.IS_ON, reason="the test mode adds symbols of its own")

# The loader looks a symbol up in the libraries that the process has loaded. Every process has these: from
# libSystem, whose names begin with an underscore in object code, and from ntdll.dll.
MACOS = {"_memcpy", "_memmove", "_memset", "_bzero", "___bzero", "_memset_pattern16"}
WINDOWS = {"memcpy", "memmove", "memset", "__chkstk"}
# On Windows, llvmlite makes and loads ELF. Processors with fewer instructions need more help from a library.
TARGETS = {
    ("x86_64-apple-darwin22.6.0", "skylake"): MACOS,
    ("arm64-apple-darwin23.6.0", "apple-m1"): MACOS,
    ("x86_64-pc-windows-msvc-elf", "x86-64"): WINDOWS,
    ("aarch64-pc-windows-msvc-elf", "generic"): WINDOWS,
}


def name_at(strings, start):
    return strings[start : strings.index(0, start)].decode()


def undefined_in_elf(code):
    sections = {each.name(): each.data() for each in llvm.ObjectFileRef.from_data(code).sections()}
    symbols = struct.iter_unpack("<I2xH16x", sections[b".symtab"])
    return {name_at(sections[b".strtab"], name) for name, section in symbols if name and not section}


def undefined_in_mach_o(code):
    at, symbol_table = 32, 2  # The first load command, and the kind that we look for.
    while (command := struct.unpack_from("<6I", code, at))[0] != symbol_table:
        at += command[1]
    _, _, start, count, strings, _ = command
    symbols = struct.iter_unpack("<IB11x", code[start : start + 16 * count])
    return {name_at(code, strings + name) for name, kind in symbols if kind == 1}


def outside_symbols(function):
    """What the kernel needs on each target. Lowering costs most, and is the same for all."""
    from textfeed._base.kernels import compiler

    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    lowered, needed = compiler.lower_kernel(function, _helpers, "kernel"), {}
    for triple, processor in TARGETS:
        code = compiler.object_code(lowered, _target_machine(triple, processor, ""), function.__name__)
        needed[triple, processor] = (undefined_in_elf if "-elf" in triple else undefined_in_mach_o)(code)
    return needed


def beyond_the_system(function):
    return {
        (*target, name)
        for target, names in outside_symbols(function).items()
        for name in names - TARGETS[target]
    }


def fill(values: I32, count: int) -> int:
    for index in range(count):
        values[index] = -100
    return 0


def power(base: int, exponent: int) -> int:
    return int(float(base) ** (exponent / 7))


def test_llvm_may_replace_a_loop_by_a_call_of_the_c_library():
    assert not beyond_the_system(fill)


def test_a_call_of_another_library_is_noticed():
    assert {name for *_, name in beyond_the_system(power)} == {"_pow", "pow"}


@pytest.mark.slow
def test_every_kernel_calls_only_what_the_system_gives():
    found = {(each.__module__, each.__name__): beyond_the_system(each) for each in every_kernel()}
    assert len(found) > 80
    assert not {kernel: symbols for kernel, symbols in found.items() if symbols}
