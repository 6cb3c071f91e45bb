"""Two real data sets. Their credits are in ``README.md`` beside this file."""

from importlib.resources import files

import pandas as pd


def _read(name: str) -> pd.DataFrame:
    with (files(__name__) / name).open("rb") as stream:
        return pd.read_csv(stream)


def bodyfat() -> pd.DataFrame:
    """Percentage of body fat (``bodyfat``) and 13 body measurements of 252 men.

    Age is in years, weight in pounds, height in inches and circumferences in cm. Measured by
    Penrose, Nelson and Fisher (1985). Known oddities, such as one height of 29.5, are left in.
    """
    return _read("bodyfat.csv")


def tecator() -> pd.DataFrame:
    """Percentage of ``fat`` in 215 meat samples, then absorbance at 100 wavelengths in nm.

    By convention the first 172 rows train and the last 43 test. Recorded on a Tecator Infratec
    Food and Feed Analyzer; a publication that uses the data is to name the instrument and the
    company (Tecator).
    """
    return _read("tecator.csv")
