"""A quicker way through Numba's compiler, which shortens the wait of the first run.

Numba optimises every function three times and turns it into machine code, and does all that again
in each of its callers. Here a kernel is optimised once, with all that it calls. These classes
override private methods, so the requirements state the tested versions of Numba.
"""

import gc
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from types import SimpleNamespace
from typing import Any

from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler


class KernelCompiler(Compiler):
    """Numba holds its global lock meanwhile, so this reaches only a kernel and its callees."""

    def compile_extra(self, function: Callable[..., Any]) -> Any:
        codegen = self.state.targetctx.codegen()
        usual, codegen.create_library = codegen.create_library, partial(_Code, codegen)
        try:
            with _no_garbage_collection():
                return super().compile_extra(function)
        finally:
            codegen.create_library = usual


class _Code(JITCodeLibrary):
    """One function. Unless Python can call it, it is left as it is, to be linked into others."""

    def _is_called_from_python(self) -> bool:
        return any(each.name.startswith("_ZN7cpython") for each in self._final_module.functions)

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        if self._is_called_from_python():
            passes, builder = self._codegen._module_pass_manager()
            passes.run(self._final_module, builder)

    def _finalize_final_module(self) -> None:
        if self._is_called_from_python():
            super()._finalize_final_module()
        self._finalized = True

    @property
    def codegen(self) -> Any:
        if self._is_called_from_python():
            return self._codegen
        return SimpleNamespace(set_env=lambda *_: None)  # there is no machine code to write it to


@contextmanager
def _no_garbage_collection() -> Iterator[None]:
    """The compiler makes millions of objects, and searching them takes an eighth of its time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
