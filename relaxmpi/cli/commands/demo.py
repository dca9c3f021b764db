"""relaxmpi demo"""

from __future__ import annotations

import itertools
from pathlib import Path
from typing import TYPE_CHECKING

from relaxmpi.cli.commands.stereo import write_pictures
from relaxmpi.cli.flags import solving_command
from relaxmpi.parallel.launch import find_mpiexec

if TYPE_CHECKING:
    from relaxmpi.cli.job import Job


def _unused_folder() -> Path:
    folders = (Path("runs", f"demo-{number}" if number > 1 else "demo") for number in itertools.count(1))
    return next(folder for folder in folders if not (folder / "summary.json").exists())


@solving_command(out=_unused_folder(), ranks=2 if find_mpiexec() else 1, max_rounds=40, measure_every=4, report=True)
def demo(job: Job) -> None:
    """Stereo on a real pair, on 2 ranks where MPI is installed.

    Example: relaxmpi demo --out runs/demo
    """
    import numpy as np

    from relaxmpi.apps.samples import DISPARITIES, demo_stereo
    from relaxmpi.solvers.solve import solve

    with job.world.together():
        problem, left, truth = demo_stereo()
    rule = "auto" if job.flags.hardware else "trws"  # which sweeps, as an array of processors cannot
    result = solve(problem, **{"rule": rule, **job.options, "gather": True})
    errors = np.abs(result.labels - truth)[np.isfinite(truth)]
    result.details |= {
        "mean_error_in_pixels": float(errors.mean()),
        "share_of_errors_over_2": float((errors > 2).mean()),
    }
    job.finish(result, lambda folder: write_pictures(folder, left, result.labels, DISPARITIES))
