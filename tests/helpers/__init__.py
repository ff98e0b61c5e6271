"""What the tests share: tables, peers, engines and comparisons."""

from pathlib import Path

ROOT = Path(__file__).parents[2]
