from collections.abc import Callable

__version__: str

def run_program(arguments: list[str], connect: Callable[[str], object]) -> int: ...
