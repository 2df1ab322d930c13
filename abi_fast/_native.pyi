from typing import Any

from numpy.typing import NDArray

class Kernel:
    @property
    def declaration(self) -> str: ...
    @property
    def address(self) -> int: ...

class InputTable:
    def __init__(
        self, address: int, columns: int, row_stride: int, column_stride: int, whole: bool, /
    ) -> None: ...

def run_compiled(
    entry_address: int,
    count: int,
    key: int,
    first_row: int,
    rows_address: int,
    items_address: int,
    offsets_address: int,
    inputs: list[InputTable],
    outputs_address: int,
    shape: tuple[int, ...],
    /,
) -> int: ...
def instruction_sets() -> list[str]: ...
def find_kernel(instruction_set: str, name: str, /) -> Kernel: ...
def launch(calls: list[tuple[Kernel, bytes, int, int]], groups: int, repeats: int, /) -> None: ...
def thread_count() -> int: ...
def set_thread_count(count: int, /) -> None: ...
def limit_default_threads(most: int, /) -> None: ...
def address_of(array: NDArray[Any], /) -> int: ...

run_on_caller_address: int
