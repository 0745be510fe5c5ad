"""Write the sample readings: `python examples/generate.py`."""

import csv
import json
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
import openpyxl
from scipy.signal import lfilter

MEAN = np.array([31.0, 4.2, 58.0])
DEVIATION = np.array([2.5, 0.35, 3.0])
CORRELATION = np.array([[1.0, 0.9, 0.5], [0.9, 1.0, 0.55], [0.5, 0.55, 1.0]])

# Row, and its flow, pressure and temperature in standard deviations from the mean.
FAULTS = {
    23: (0.3, 0.4, 6.0),  # An overheating bearing.
    87: (-5.0, 2.5, 1.0),  # A blocked outlet.
    141: (1.5, -1.5, 0.0),  # A leak: each value is ordinary, but not the two together.
    176: (5.5, 5.5, 3.0),  # A surge.
}


def readings(count: int = 200) -> list[dict[str, str | float]]:
    rng = np.random.default_rng(7)
    deviations = rng.normal(size=(count, 3)) @ np.linalg.cholesky(CORRELATION).T
    deviations[list(FAULTS)] = list(FAULTS.values())
    sites = rng.choice(["north", "south"], count).tolist()
    return [
        {
            "reading": f"R{row + 1:03}",
            "site": sites[row],
            "flow": round(flow, 2),
            "pressure": round(pressure, 2),
            "temperature": round(temperature, 1),
        }
        for row, (flow, pressure, temperature) in enumerate((MEAN + DEVIATION * deviations).tolist())
    ]


def pump_log(minutes: int = 1500) -> list[list[str | float]]:
    """A reading a minute. After the first day, the outlet slowly blocks."""
    rng = np.random.default_rng(8)
    noise = rng.normal(size=(minutes, 3)) @ np.linalg.cholesky(CORRELATION).T
    deviations = lfilter([0.6], [1, -0.8], noise, axis=0)
    deviations[1460:] += np.linspace(0, 1, minutes - 1460)[:, None] ** 0.5 * [-4, 1, 0]
    start = datetime(2026, 3, 2)
    return [
        [f"{start + timedelta(minutes=minute):%Y-%m-%d %H:%M}", round(flow, 2), round(pressure, 3), round(heat, 2)]
        for minute, (flow, pressure, heat) in enumerate((MEAN + DEVIATION * deviations).tolist())
    ]


def main(folder: Path = Path(__file__).parent) -> None:
    records = readings()
    rows = [list(records[0]), *(list(record.values()) for record in records)]

    with (folder / "pumps.csv").open("w", newline="") as file:
        csv.writer(file, lineterminator="\n").writerows(rows)

    log = pump_log()
    for name, part in ("pump-monday", log[:1440]), ("pump-tuesday", log[1440:]):
        with (folder / f"{name}.csv").open("w", newline="") as file:
            csv.writer(file, lineterminator="\n").writerows([["time", "flow", "pressure", "temperature"], *part])

    lines = ",\n".join(f"  {json.dumps(record)}" for record in records)
    (folder / "pumps.json").write_text(f"[\n{lines}\n]\n")

    book = openpyxl.Workbook()
    sheet = book.worksheets[0]
    sheet.title = "Pumps"
    for row in rows:
        sheet.append(row)
    book.save(folder / "pumps.xlsx")


if __name__ == "__main__":
    main()
