"""Timing, and printing Markdown."""

import time
from collections.abc import Callable, Iterable


def seconds(work: Callable[[], object], budget: float = 1.0) -> float:
    """The best of as many runs as fit in the budget: at least one, at most thirty."""
    times: list[float] = []
    while not times or (sum(times) < budget and len(times) < 30):
        began = time.perf_counter()
        work()
        times.append(time.perf_counter() - began)
    return min(times)


def figure(value: float) -> str:
    """Two or three digits."""
    return f"{value:,.0f}" if value >= 20 else f"{value:.1f}" if value >= 1 else f"{value:.2g}"


def print_table(title: str, header: list[str], rows: Iterable[Iterable[object]]) -> None:
    print(f"\n{title}\n\n| {' | '.join(header)} |\n|{'---|' * len(header)}", flush=True)
    for row in rows:
        print(f"| {' | '.join(figure(cell) if isinstance(cell, float) else str(cell) for cell in row)} |", flush=True)
