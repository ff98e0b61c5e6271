"""Running R's rpart."""

import shutil
import subprocess

import pytest


def run(script, X, y, folder):
    """Run an R script in `folder`. It finds the table in rows.csv, with y as its column `target`."""
    if not shutil.which("Rscript") or subprocess.run(["Rscript", "-e", "library(rpart)"]).returncode:
        pytest.skip("r-cran-rpart is not installed")
    X.assign(target=y).to_csv(folder / "rows.csv", index=False)
    (folder / "fit.R").write_text(script)
    subprocess.run(["Rscript", "fit.R"], cwd=folder, check=True)
