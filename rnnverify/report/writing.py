"""The report files of a run."""

from pathlib import Path
from pkgutil import resolve_name

from rnnverify.report.run import Run
from rnnverify.support.files import require_writable, write_whole

_RENDERERS = {"json": "records:run_as_json", "junit": "junit:run_as_junit", "html": "page:run_as_html"}


class ReportFiles:
    """Make it before the run: it refuses paths that cannot be written, or that are among `inputs`."""

    def __init__(self, inputs: tuple[str | Path | None, ...] = (), **paths: str | Path | None) -> None:
        self._paths = {kind: Path(path).absolute() for kind, path in paths.items() if path is not None}
        taken = [Path(path).resolve() for path in inputs if path is not None]
        for kind, path in self._paths.items():
            if path.resolve() in taken:
                raise ValueError(f"the {kind} report would overwrite {path}, which this command also uses")
            taken.append(path.resolve())
            require_writable(path)

    def write(self, run: Run) -> None:
        """Writes every report that it can, and then raises `OSError` if there was one that it could not."""
        failures = []
        for kind, path in self._paths.items():
            try:
                write_whole(path, resolve_name(f"{__package__}.{_RENDERERS[kind]}")(run))
            except Exception as error:  # A full disk, or too little memory for the page.
                reason = getattr(error, "strerror", None) or f"{type(error).__name__}: {error}"
                failures.append(f"the {kind} report was not written to {path}: {reason}")
        if failures:
            raise OSError("; ".join(failures))
