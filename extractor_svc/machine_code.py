"""Loads the kernel as cached machine code. Numba's own cache takes half a second to open; this takes a tenth."""

import ctypes
import hashlib
import importlib
import os
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from pathlib import Path

import llvmlite
import llvmlite.binding as llvm
import numpy as np

from aislemap.storage import filesystem

_KERNEL = Path(__file__).with_name("kernel")
_MODULE_OF = {"sift": "sift", "index_domains": "domains", "look_up_hosts": "domains"}
_CHECKSUM_BYTES = 32
_LOCK = threading.Lock()


def bound(name: str, *arrays: np.ndarray) -> Callable[[], int]:
    """One of the kernel's C functions, ready to be called on these arrays. It runs without the GIL."""
    with _LOCK:
        function = ctypes.CFUNCTYPE(ctypes.c_int64)(_linked().get_function_address(name))
    return partial(function, *(array.ctypes.data_as(ctypes.c_void_p) for array in arrays))  # each keeps its array alive


@cache
def _linked() -> llvm.ExecutionEngine:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    features = llvm.get_host_cpu_features().flatten()
    machine = llvm.Target.from_default_triple().create_target_machine(
        llvm.get_host_cpu_name(), features, opt=3, jit=True
    )
    digest = hashlib.sha256(f"{llvmlite.__version__} {machine.triple} {features}".encode())
    for source in sorted(_KERNEL.glob("*.py")):
        digest.update(source.read_bytes())
    code = cached_code(_cache_folder() / f"kernel-{digest.hexdigest()[:24]}.o", lambda: _compile(machine))
    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), machine)
    engine.add_object_file(llvm.ObjectFileRef.from_data(code))
    engine.finalize_object()
    return engine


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


def _compile(machine: llvm.TargetMachine) -> bytes:
    module = llvm.parse_assembly("")
    for name, source in _MODULE_OF.items():
        callback = getattr(importlib.import_module(f"extractor_svc.kernel.{source}"), name)
        module.link_in(llvm.parse_assembly(callback.inspect_llvm()))
        module.get_function(callback.native_name).name = name
    for function in module.functions:
        if not function.is_declaration and function.name not in _MODULE_OF:
            function.linkage = "internal"
    passes = llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options(speed_level=3))
    passes.getModulePassManager().run(module, passes)
    # A call into Numba's run-time or Python's would crash a process that has not loaded them.
    needed = [f.name for f in module.functions if f.is_declaration and not f.name.startswith("llvm.")]
    if needed:
        raise RuntimeError(f"the kernel must not raise or allocate, yet it calls {needed}")
    return bytes(machine.emit_object(module))


def _cache_folder() -> Path:
    if os.access(_KERNEL, os.W_OK):
        return _KERNEL / "__pycache__"
    import platformdirs

    return platformdirs.user_cache_path("aislemap")
