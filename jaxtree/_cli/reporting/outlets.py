"""Where a report goes."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from jaxtree._cli.messages import UserError, note, say_lines
from jaxtree._cli.output import check_output
from jaxtree._cli.reporting.page import as_page
from jaxtree._cli.reporting.report import Report, as_json
from jaxtree._runtime.files import replacing


@dataclass(frozen=True)
class Outlets:
    as_json: bool  # on stdout, in place of the text
    page: Path | None
    full: bool

    def check(self, inputs: Iterable[Path | None], model: Path | None = None) -> None:
        if self.page is None:
            return
        check_output(self.page, inputs, (".html", ".htm"), "--report")
        if model is not None and model.resolve() == self.page.resolve():
            raise UserError(f"--report and --output are both {model}. Give each a name of its own.")

    def send(self, report: Report) -> None:
        """All but the text, which is printed part by part as the work goes on."""
        if self.as_json:
            say_lines(as_json(report))
        if self.page is not None:
            with replacing(self.page) as draft:
                draft.write_text(as_page(report), encoding="utf-8")
            note(f"wrote the report to {self.page}.")
