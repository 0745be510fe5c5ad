"""Write the sample tables, which are all made up: `python examples/generate.py`."""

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


def pump_log(minutes: int = 1560) -> list[list[str | float]]:
    """A reading a minute. After the first day, the outlet slowly blocks, until it is cleared."""
    rng = np.random.default_rng(8)
    noise = rng.normal(size=(minutes, 3)) @ np.linalg.cholesky(CORRELATION).T
    deviations = lfilter([0.6], [1, -0.8], noise, axis=0)
    deviations[1460:1500] += np.linspace(0, 1, 40)[:, None] ** 0.5 * [-4, 1, 0]
    start = datetime(2026, 3, 2)
    return [
        [f"{start + timedelta(minutes=minute):%Y-%m-%d %H:%M}", round(flow, 2), round(pressure, 3), round(heat, 2)]
        for minute, (flow, pressure, heat) in enumerate((MEAN + DEVIATION * deviations).tolist())
    ]


def checkups(count: int = 300) -> list[list[str | float | None]]:
    """A sheet that was typed by hand, with a title, an empty cell and four slips."""
    rng = np.random.default_rng(9)
    size, build, pressure, *noise = rng.normal(size=(6, count))
    columns = {
        "patient": [f"P{row + 1:03}" for row in range(count)],
        "height": np.round(171 + 9 * size).tolist(),
        "weight": np.round(75 + 7 * size + 10 * build, 1).tolist(),
        "waist": np.round(88 + 2 * size + 9 * build + 2.5 * noise[0]).tolist(),
        "systolic": np.round(124 + 3 * build + 12 * pressure + 4 * noise[1]).tolist(),
        "diastolic": np.round(79 + 2 * build + 7 * pressure + 3 * noise[2]).tolist(),
    }
    columns["height"][40] /= 100  # In metres.
    columns["weight"][112] = round(columns["weight"][112] * 2.205, 1)  # In pounds.
    columns["systolic"][187], columns["diastolic"][187] = columns["diastolic"][187], columns["systolic"][187]
    columns["waist"][columns["waist"].index(79, 200)] = 97  # An ordinary waist, but not at this weight.
    columns["waist"][15] = None
    return [["Health checks, March"], [], list(columns), *map(list, zip(*columns.values(), strict=True))]


def survey(count: int = 150) -> list[list[str | float]]:
    """Four scales that go together. Two respondents answer against the pattern."""
    rng = np.random.default_rng(10)
    strain = rng.normal(size=(count, 1))
    scales = np.round(25 + 5 * strain * [1, 1, -1, -1] + 3 * rng.normal(size=(count, 4))).astype(int)
    scales[[36, 101]] = [38, 13, 24, 27], [36, 35, 37, 34]
    rows = ([row + 1, *values] for row, values in enumerate(scales.tolist()))
    return [["id", "anxiety", "stress", "sleep", "mood"], *rows]


def write_csv(path: Path, rows: list[list]) -> None:
    with path.open("w", newline="") as file:
        csv.writer(file, lineterminator="\n").writerows(rows)


def write_workbook(path: Path, title: str, rows: list[list]) -> None:
    book = openpyxl.Workbook()
    sheet = book.worksheets[0]
    sheet.title = title
    for row in rows:
        sheet.append(row)
    book.save(path)


def main(folder: Path = Path(__file__).parent) -> None:
    records = readings()
    rows = [list(records[0]), *(list(record.values()) for record in records)]
    write_csv(folder / "pumps.csv", rows)
    write_workbook(folder / "pumps.xlsx", "Pumps", rows)
    lines = ",\n".join(f"  {json.dumps(record)}" for record in records)
    (folder / "pumps.json").write_text(f"[\n{lines}\n]\n")

    log = pump_log()
    for name, part in ("pump-monday", log[:1440]), ("pump-tuesday", log[1440:1500]), ("pump-repaired", log[1500:]):
        write_csv(folder / f"{name}.csv", [["time", "flow", "pressure", "temperature"], *part])

    labelled = [[*row, int(1460 <= minute < 1500)] for minute, row in enumerate(log)][1440:]
    write_csv(folder / "pump-labelled.csv", [["time", "flow", "pressure", "temperature", "blocked"], *labelled])

    write_workbook(folder / "checkups.xlsx", "March", checkups())
    write_csv(folder / "survey.csv", survey())


if __name__ == "__main__":
    main()
