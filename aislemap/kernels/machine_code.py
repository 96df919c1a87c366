"""Loads a kernel as cached machine code. Numba's own cache takes half a second to open; this takes a twentieth."""

import ctypes
import hashlib
import importlib
import os
import threading
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from aislemap.storage import filesystem

if TYPE_CHECKING:
    from llvmlite.binding import ExecutionEngine, TargetMachine

_CHECKSUM_BYTES = 32
_FROM_LIBC = ("pread",)
_LOCK = threading.Lock()


class Kernel:
    """The `exported` functions of a package, each given with its module's name. It is compiled at its first use."""

    def __init__(self, package: str, module_of: Mapping[str, str]) -> None:
        self._package, self._module_of = package, module_of

    def bound(self, name: str, *buffers: Any) -> Callable[[], int]:
        """A function, ready to be called on these NumPy arrays or writable buffers. It runs without the GIL."""
        with _LOCK:
            function = ctypes.CFUNCTYPE(ctypes.c_int64)(self._linked.get_function_address(name))
        return partial(function, *map(_pointer, buffers))

    @cached_property
    def _linked(self) -> "ExecutionEngine":
        import llvmlite
        import llvmlite.binding as llvm

        llvm.initialize_native_target()
        llvm.initialize_native_asmprinter()
        features = llvm.get_host_cpu_features().flatten()
        machine = llvm.Target.from_default_triple().create_target_machine(
            llvm.get_host_cpu_name(), features, opt=3, jit=True
        )
        folder = Path(importlib.import_module(self._package).__path__[0])
        digest = hashlib.sha256(f"{llvmlite.__version__} {machine.triple} {features} {self._module_of}".encode())
        for source in sorted({*folder.glob("*.py"), *Path(__file__).parent.glob("*.py")}):
            digest.update(source.read_bytes())
        path = _cache_folder(folder) / f"kernel-{digest.hexdigest()[:24]}.o"
        engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), machine)
        engine.add_object_file(llvm.ObjectFileRef.from_data(cached_code(path, lambda: self._compile(machine))))
        engine.finalize_object()
        return engine

    def _compile(self, machine: "TargetMachine") -> bytes:
        import llvmlite.binding as llvm

        module = llvm.parse_assembly("")
        for name, source in self._module_of.items():
            callback = getattr(importlib.import_module(f"{self._package}.{source}"), name)
            module.link_in(llvm.parse_assembly(callback.inspect_llvm()))
            module.get_function(callback.native_name).name = name
        for function in module.functions:
            if not function.is_declaration and function.name not in self._module_of:
                function.linkage = "internal"
        passes = llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options(speed_level=3))
        passes.getModulePassManager().run(module, passes)
        # A call into Numba's run-time or Python's would crash a process that has not loaded them.
        called = (function.name for function in module.functions if function.is_declaration)
        if needed := [name for name in called if not name.startswith("llvm.") and name not in _FROM_LIBC]:
            raise RuntimeError(f"a kernel must not raise or allocate, yet {self._package} calls {needed}")
        return bytes(machine.emit_object(module))


def cached_code(path: Path, build: Callable[[], bytes]) -> bytes:
    """The file starts with a checksum, since linking damaged code would crash the process."""
    with suppress(OSError):
        stored = path.read_bytes()
        if hashlib.sha256(stored[_CHECKSUM_BYTES:]).digest() == stored[:_CHECKSUM_BYTES]:
            return stored[_CHECKSUM_BYTES:]
    code = build()
    with suppress(OSError), filesystem.writing(path) as file:  # with nowhere to write, each start compiles again
        file.write(hashlib.sha256(code).digest() + code)
    return code


def _pointer(buffer: Any) -> object:
    """It keeps its buffer alive."""
    if hasattr(buffer, "ctypes"):
        return buffer.ctypes.data_as(ctypes.c_void_p)
    return ctypes.byref(ctypes.c_char.from_buffer(buffer))


def _cache_folder(sources: Path) -> Path:
    if os.access(sources, os.W_OK):
        return sources / "__pycache__"
    import platformdirs

    return platformdirs.user_cache_path("aislemap")
