"""Starts ranks from a plain process. As a program, it is what those ranks run."""

from __future__ import annotations

import ctypes
import os
import re
import shutil
import signal
import subprocess
import sys
import sysconfig
import tempfile
import threading
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from relaxmpi.model.errors import InputError
from relaxmpi.parallel.failure import THREAD_VARIABLES, launched_ranks
from relaxmpi.parallel.hosts import usable_cores

T = TypeVar("T")
MAX_RANKS_PER_CORE = 32
_PR_SET_PDEATHSIG = 1
_LAUNCHERS = {  # by the variable that each sets, the most specific first
    "OMPI_COMM_WORLD_SIZE": "Open MPI's mpirun",
    "MPI_LOCALNRANKS": "Hydra, the mpiexec of MPICH and its relatives",
    "SLURM_STEP_NUM_TASKS": "Slurm's srun",
    "PMI_SIZE": "a PMI launcher",
    "PMIX_RANK": "a PMIx launcher",
}


def find_mpiexec() -> str | None:
    """mpi4py prefers the Python environment's own library, so its launcher comes first too."""
    if chosen := os.environ.get("RELAXMPI_MPIEXEC"):
        return shutil.which(chosen)
    if {"MPI4PY_LIBMPI", "MPI4PY_MPIABI"} & os.environ.keys():  # the user has passed over that library
        own = Path(sysconfig.get_path("scripts"))
        others = os.pathsep.join(folder for folder in os.get_exec_path() if Path(folder) != own)
        if found := shutil.which("mpiexec", path=others):
            return found
    return shutil.which("mpiexec", path=sysconfig.get_path("scripts")) or shutil.which("mpiexec")


def describe_launcher() -> str | None:
    """The one that started this process, and the one that `-n` would use."""
    parts = [f"started by {name}" for variable, name in _LAUNCHERS.items() if variable in os.environ][:1]
    if mpiexec := find_mpiexec():
        parts.append(f"-n uses {mpiexec}")
    return "; ".join(parts) or None


def describe_library() -> dict[str, str | None] | None:
    """The MPI library that mpi4py loads, if any. This does not start MPI."""
    import mpi4py

    if "mpi4py.MPI" not in sys.modules:
        mpi4py.rc.initialize = False
    try:
        from mpi4py import MPI
    except (ImportError, RuntimeError):
        return None
    (name, version), maps = MPI.get_vendor(), Path("/proc/self/maps")
    path = re.search(r"/.*/libmpi(ch|_\w+)?\.so\S*", maps.read_text()) if maps.exists() else None
    return {"name": name, "version": ".".join(map(str, version)), "path": path[0] if path else None}


def launcher(ranks: int) -> tuple[list[str], dict[str, str]]:
    """The start of a command that runs on `ranks` ranks, and its environment."""
    if launched_ranks() > 1:
        raise InputError("this job already runs under a launcher, which sets the number of ranks")
    if ranks > MAX_RANKS_PER_CORE * usable_cores():
        raise InputError(f"{ranks} ranks are too many for {usable_cores()} cores: use mpirun on a cluster")
    mpiexec = find_mpiexec()
    if mpiexec is None:
        raise InputError("several ranks need MPI, but there is no mpiexec: install one, or the package's 'mpich' extra")
    defaults = dict.fromkeys(THREAD_VARIABLES, "1")
    # Open MPI 4 and 5 otherwise count physical cores and refuse more ranks.
    defaults |= {"OMPI_MCA_rmaps_base_oversubscribe": "1", "PRTE_MCA_rmaps_default_mapping_policy": ":oversubscribe"}
    if ranks > usable_cores():
        defaults["MPIR_CVAR_ENABLE_HEAVY_YIELD"] = "1"  # MPICH then sleeps while it waits
    return [mpiexec, "-n", str(ranks)], defaults | dict(os.environ)


def run_python(ranks: int, arguments: Sequence[str], **environment: str) -> int:
    """Run this interpreter on `ranks` ranks, and return the exit status."""
    command, inherited = launcher(ranks)
    # If this process is killed, the ranks must not go on writing to a folder that is about to be resumed.
    tie = partial(ctypes.CDLL(None).prctl, _PR_SET_PDEATHSIG, int(signal.SIGTERM)) if sys.platform == "linux" else None
    line = [*command, sys.executable, *arguments]
    with subprocess.Popen(line, env=inherited | environment, stdin=subprocess.DEVNULL, preexec_fn=tie) as job:
        relays = hasattr(signal, "SIGUSR1") and threading.current_thread() is threading.main_thread()
        handler = signal.signal(signal.SIGUSR1, lambda number, _: job.send_signal(number)) if relays else None
        try:
            return job.wait()
        finally:
            job.terminate()  # unlike a kill, this lets the launcher end its ranks
            if handler is not None:
                signal.signal(signal.SIGUSR1, handler)


def call_on_ranks(ranks: int, function: Callable[..., T], *arguments: Any) -> T:
    """Call `function` on each of `ranks` new ranks; give what rank 0 returns, or raise what a rank raised."""
    import cloudpickle  # unlike pickle, it carries the functions of a script or notebook

    with tempfile.TemporaryDirectory(prefix="relaxmpi-") as name:
        folder = Path(name)
        (folder / "call").write_bytes(cloudpickle.dumps((function, arguments)))
        status = run_python(ranks, ["-m", __name__, name], PYTHONPATH=os.pathsep.join(map(os.path.abspath, sys.path)))
        for path in sorted(folder.glob("error-*")):
            raise cloudpickle.loads(path.read_bytes())
        if status:
            raise RuntimeError(f"the {ranks} ranks ended with exit status {status}")
        return cloudpickle.loads((folder / "value").read_bytes())  # type: ignore[no-any-return]


def _serve(folder: Path) -> None:
    import cloudpickle

    from relaxmpi.parallel.world import world_of

    def leave(name: str, value: Any) -> None:
        draft = folder / f"draft-{os.getpid()}"
        draft.write_bytes(cloudpickle.dumps(value))
        draft.replace(folder / name)

    try:
        world = world_of()
        function, arguments = cloudpickle.loads((folder / "call").read_bytes())
        value = function(*arguments)
    except SystemExit as stop:  # all ranks paused together
        if not hasattr(stop, "shared_by"):
            raise
        del stop.shared_by
        leave("error-paused", stop)
    except Exception as error:
        shared = vars(error).pop("shared_by", None)
        leave(f"error-{0 if shared is None else shared.rank:06}", error)
        if shared is None:
            sys.exit(1)
    else:
        if world.rank == 0:
            leave("value", value)


if __name__ == "__main__":
    _serve(Path(sys.argv[1]))
