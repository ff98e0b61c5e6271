"""`export_graphviz`, drawn by Graphviz."""

import shutil
import subprocess
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest

from jaxtree import (
    ID3Classifier,
    export_graphviz,
)


@pytest.mark.skipif(not shutil.which("dot"), reason="needs Graphviz's dot")
def test_text_stays_text_in_dot():
    labels = ['"];x[', "<b>x</b>", "&lt;", "\\N\\", "{a|b}", "$x$", "[red]", "\x1b[31m", "a\nb", "纹理"]
    model = ID3Classifier().fit(pd.DataFrame({'say "hi"': labels}), np.arange(10) % 2)
    drawn = subprocess.run(
        ["dot", "-Tsvg"], input=export_graphviz(model).encode(), capture_output=True, check=True
    )
    svg = ElementTree.fromstring(drawn.stdout)
    texts = {element.text.strip() for element in svg.iter("{http://www.w3.org/2000/svg}text")}
    assert {'say "hi"', *labels[:4], '"{a|b}"', *labels[5:7], "\\x1b[31m", "a\\nb", "纹理"} <= texts
    assert sum(element.get("class") == "node" for element in svg.iter()) == 11
