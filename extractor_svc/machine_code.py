"""Loads a Numba function as cached machine code. Numba's own cache takes half a second to open; this takes a tenth."""

import ctypes
import hashlib
import importlib
import os
import threading
from collections.abc import Callable
from pathlib import Path

import llvmlite
import llvmlite.binding as llvm

from aislemap.storage import filesystem

_LOCK = threading.Lock()
_loaded: dict[str, tuple[object, Callable[..., int]]] = {}


def load(package: str, name: str, pointers: int) -> Callable[..., int]:
    """The C callback `name` of the package's module of that name. It takes addresses, and runs without the GIL."""
    with _LOCK:
        if name not in _loaded:
            _loaded[name] = _link(package, name, pointers)
        return _loaded[name][1]


def _link(package: str, name: str, pointers: int) -> tuple[object, Callable[..., int]]:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    features = llvm.get_host_cpu_features().flatten()
    machine = llvm.Target.from_default_triple().create_target_machine(
        llvm.get_host_cpu_name(), features, opt=3, jit=True
    )
    folder = Path(str(importlib.import_module(package).__file__)).parent
    digest = hashlib.sha256(f"{llvmlite.__version__} {machine.triple} {features}".encode())
    for source in sorted(folder.glob("*.py")):
        digest.update(source.read_bytes())
    cached = _cache_folder(folder) / f"{name}-{digest.hexdigest()[:24]}.o"
    try:
        code = cached.read_bytes()
    except OSError:
        code = _compile(package, name, machine)
        try:
            with filesystem.writing(cached) as file:
                file.write(code)
        except OSError:
            pass  # With nowhere to write, each start compiles again.
    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), machine)
    engine.add_object_file(llvm.ObjectFileRef.from_data(code))
    engine.finalize_object()
    signature = ctypes.CFUNCTYPE(ctypes.c_int64, *[ctypes.c_void_p] * pointers)
    return engine, signature(engine.get_function_address(name))


def _compile(package: str, name: str, machine: llvm.TargetMachine) -> bytes:
    callback = getattr(importlib.import_module(f"{package}.{name}"), name)
    module = llvm.parse_assembly(callback.inspect_llvm())
    module.get_function(callback.native_name).name = name
    for function in module.functions:
        if not function.is_declaration and function.name != name:
            function.linkage = "internal"
    passes = llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options(speed_level=3))
    passes.getModulePassManager().run(module, passes)
    # A call into Numba's run-time or Python's would crash a process that has not loaded them.
    needed = [f.name for f in module.functions if f.is_declaration and not f.name.startswith("llvm.")]
    if needed:
        raise RuntimeError(f"{name} must not raise or allocate, yet it calls {needed}")
    return bytes(machine.emit_object(module))


def _cache_folder(package_folder: Path) -> Path:
    if os.access(package_folder, os.W_OK):
        return package_folder / "__pycache__"
    import platformdirs

    return platformdirs.user_cache_path("aislemap")
