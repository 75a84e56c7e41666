"""Each kind of file, saved as editors and other programs do, gives what the clean one gives."""

import json

import pytest
from support import FORMAT_1, PASSING, UNEVEN, check, run_reporting

MISMATCH = {**PASSING, "outputs": [[], [], []]}
SHAPES = {"layers.0.weight": {"dtype": "bfloat16", "shape": [5, 2]}, "norm.weight": [2]}

# The document, and the command that it completes. The report shows how it was read.
READERS = {
    "case": (MISMATCH, ["check"]),
    "tuned profile": ("tuned-profile.json", [*check(MISMATCH), "--profile"]),
    "learned profile": ("learned-profile.json", [*check(MISMATCH), "--profile"]),
    "baseline": ("baseline.json", [*check(UNEVEN), "--baseline"]),
    "report": ("reports/sweep.json", ["report"]),
    "model": (SHAPES, ["preflight", "--world", "2..4", "--float8", "tensorwise"]),
}


def saved_on_windows(document):
    return "\ufeff\r\n" + json.dumps(document, indent="\t").replace("\n", " \r\n\r\n")


def through_floats(document):
    return json.dumps(json.loads(json.dumps(document), parse_int=float))


def with_keys_reversed(document):
    reverse = {"object_pairs_hook": lambda pairs: dict(reversed(pairs))}
    return json.dumps(json.loads(json.dumps(document), **reverse))


@pytest.mark.parametrize(("document", "command"), READERS.values(), ids=READERS)
def test_it_reads_as_the_clean_file(tmp_path, document, command):
    def result_of(text, name):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes(text.encode())
        result, report = run_reporting(tmp_path, *command, name, cwd=tmp_path)
        shown = json.dumps({**report, "seconds": 0}, ensure_ascii=False)
        return result.returncode, json.loads(shown.replace(name, "FILE"))

    if isinstance(document, str):
        document = json.loads((FORMAT_1 / document).read_text())
    clean = result_of(json.dumps(document), "clean.json")
    assert clean[1]["findings"]
    for save in (saved_on_windows, through_floats, with_keys_reversed):
        assert result_of(save(document), "mes modèles (2)/É 1.JSON") == clean, save.__name__
