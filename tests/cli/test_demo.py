import re

import numpy as np
import pandas as pd
import pytest
from matplotlib.image import imread

import bayesift as bs
from bayesift.cli import demo


def test_demo_runs_from_data_to_pictures(tmp_path, capsys):
    demo.run(tmp_path / "plots", pymc=True)
    printed = capsys.readouterr().out
    assert "The two agree" in printed
    assert re.findall(r"Warning: (\w+ \w+)", printed) == ["fat bends"]
    assert float(re.search(r"\(RMSE\) is ([\d.]+)", printed)[1]) < 2.5
    for name in ("bodyfat.png", "tecator.png"):
        assert imread(tmp_path / "plots" / name).std() > 0.05


def test_disagreement_is_reported():
    exact = pd.Series({"a": 0.3, "b": 1.0})
    uniform = np.random.default_rng(0).random((4, 1000, 2))
    assert "The two agree" in demo.agreement(exact, uniform < [0.3, 1.0])
    assert "DO NOT agree" in demo.agreement(exact, uniform < [0.35, 1.0])


def test_a_file_in_place_of_the_folder_is_refused_at_once(tmp_path):
    (tmp_path / "plots").write_text("")
    with pytest.raises(bs.DataError, match="plots"):
        demo.run(tmp_path / "plots")
