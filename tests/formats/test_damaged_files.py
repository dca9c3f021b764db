"""A seeded slice of scripts/fuzz_files.py."""

import pytest

CASES = {"graphs": 900, "models": 200, "evidence": 60, "known": 100, "items": 100}
CASES |= dict.fromkeys(("drawings", "parameters", "hardware", "sweeps", "tiff", "problems", "runs", "indexes"), 100)
CASES |= {"textures": 40, "checkpoints": 25}


@pytest.mark.parametrize("kind", CASES)
def test_a_damaged_file_is_read_or_clearly_refused(tmp_path, scripts, kind):
    from fuzz_files import fuzz

    outcomes, failures = fuzz(kind, tmp_path, CASES[kind], seed=0)
    assert not failures
    assert min(outcomes["read"], outcomes["refused"]) > CASES[kind] / 30
