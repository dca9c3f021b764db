"""Object files on disk, named by a hash of everything that went into them, and loaded with llvmlite alone."""

from __future__ import annotations

import ctypes
import hashlib
import os
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from relaxmpi.vector.llvm import ENTRY_NAME

Entry = Callable[[bytes], None]  # takes the kernel's arguments, 8 bytes each
_RECIPE = "O2, internalised"  # change this with `_compile`
_CHECKSUM_BYTES = 32  # a file starts with the SHA-256 of the rest
_loaded: dict[str, Entry] = {}


@cache
def _users_folder() -> Path:
    from platformdirs import user_cache_path

    return user_cache_path("relaxmpi")


def cache_folder() -> Path:
    return Path(os.environ.get("RELAXMPI_CACHE") or _users_folder())


@cache
def target() -> tuple[str, str]:
    """The processor to compile for, and its features. RELAXMPI_CPU names another, such as x86-64-v3."""
    import llvmlite.binding as llvm

    if chosen := os.environ.get("RELAXMPI_CPU"):
        return chosen, ""
    return llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten()


@cache
def register_bytes() -> int:
    cpu, features = target()
    if "+avx512f" in features or cpu == "x86-64-v4":
        return 64
    return 32 if "+avx2" in features or cpu == "x86-64-v3" else 16


def target_machine() -> Any:
    import llvmlite.binding as llvm

    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    cpu, features = target()
    machine = llvm.Target.from_default_triple()
    return machine.create_target_machine(cpu=cpu, features=features, opt=2, reloc="pic", codemodel="small", jit=True)


@cache
def _linker() -> Any:
    import llvmlite.binding as llvm

    return llvm.create_mcjit_compiler(llvm.parse_assembly(""), target_machine())


def optimized(assembly: str, entry: str, symbol: str) -> Any:
    """The module with `entry` renamed to `symbol` as its only export."""
    import llvmlite.binding as llvm

    machine, module = target_machine(), llvm.parse_assembly(assembly)
    module.triple, module.data_layout = machine.triple, str(machine.target_data)
    for item in (*module.functions, *module.global_variables):
        if item.name == entry:
            item.name = symbol
        elif not item.is_declaration:
            item.linkage = "internal"
    module.verify()
    options = llvm.create_pipeline_tuning_options(speed_level=2)
    options.loop_unrolling = options.loop_vectorization = options.loop_interleaving = entry != ENTRY_NAME
    passes = llvm.create_pass_builder(machine, options)
    passes.getModulePassManager().run(module, passes)
    return module


def _compile(assembly: str, entry: str, symbol: str) -> bytes:
    module, process = optimized(assembly, entry, symbol), ctypes.CDLL(None)
    needed = [item.name for item in (*module.functions, *module.global_variables) if item.is_declaration]
    # LLVM aborts the process on a symbol that it cannot link, so find those here.
    if missing := [name for name in needed if not name.startswith("llvm.") and not _in_libc(process, name)]:
        raise TypeError(f"a kernel may not allocate or raise, but this one needs {', '.join(missing)}")
    return bytes(target_machine().emit_object(module))


def _in_libc(process: ctypes.CDLL, name: str) -> bool:
    return hasattr(process, name) and not name.lstrip("_").startswith(("Py", "numba", "NRT"))


def read_entry(path: Path) -> bytes | None:
    with suppress(OSError):
        stored = path.read_bytes()
        checksum, content = stored[:_CHECKSUM_BYTES], stored[_CHECKSUM_BYTES:]
        if hashlib.sha256(content).digest() == checksum:
            return content
    return None


def write_entry(path: Path, content: bytes) -> None:
    import tempfile

    with suppress(OSError):  # a read-only or full cache only costs a compile next time
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=path.parent) as folder:
            draft = Path(folder, path.name)
            draft.write_bytes(hashlib.sha256(content).digest() + content)
            draft.replace(path)


def load(identity: str, build: Callable[[], tuple[str, str]]) -> Entry:
    """The machine code that `identity` fully describes. On a miss, `build` gives its assembly and entry's name."""
    import llvmlite
    import llvmlite.binding as llvm

    described = "\n".join([identity, _RECIPE, llvmlite.__version__, llvm.get_default_triple(), *target()])
    symbol = "kernel_" + hashlib.sha256(described.encode()).hexdigest()[:40]
    if symbol not in _loaded:
        path = cache_folder() / f"{symbol}.o"
        content = read_entry(path)
        if content is None:
            content = _compile(*build(), symbol)
            write_entry(path, content)
        _linker().add_object_file(llvm.ObjectFileRef.from_data(content))
        _linker().finalize_object()
        _loaded[symbol] = ctypes.CFUNCTYPE(None, ctypes.c_char_p)(_linker().get_function_address(symbol))
    return _loaded[symbol]
