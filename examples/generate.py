"""Write the sample readings: `python examples/generate.py`."""

import csv
import json
from pathlib import Path

import numpy as np
import openpyxl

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


def main(folder: Path = Path(__file__).parent) -> None:
    records = readings()
    rows = [list(records[0]), *(list(record.values()) for record in records)]

    with (folder / "pumps.csv").open("w", newline="") as file:
        csv.writer(file, lineterminator="\n").writerows(rows)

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
