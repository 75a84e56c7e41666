"""`seeds.py FOLDER` writes a first corpus for each reader, and a dictionary, from real files."""

import json
import re
import struct
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
FIXTURES = ROOT / "tests" / "fixtures" / "format-1"

PLACEMENTS = [
    b"Shard(0),Replicate,Partial(avg)",
    b"(_StridedShard(dim=0, sf=2), Shard(dim=-1))",
    b"[R, S(2), P(max), _S(0, 3), Partial(reduce_op='min'), StridedShard(2,split_factor=4)]",
]
SHAPES = {
    "embed_tokens.weight": [10, 4],
    "layers.0.mlp.up_proj.weight": [8, 4],
    "layers.1.mlp.up_proj.weight": [8, 4],
    "layers.1.experts.w2": [2, 4, 7],
    "norm.bias": [4],
}


def _lines(*paths: Path) -> list[bytes]:
    return [line for path in paths for line in path.read_bytes().splitlines()]


def seeds() -> dict[str, list[bytes]]:
    """Valid inputs, by reader."""
    typed = {n: {"dtype": "BF16", "shape": s, "data_offsets": [0, 0]} for n, s in SHAPES.items()}
    header = json.dumps({"__metadata__": {"format": "pt"}, **typed}).encode()
    index = {"metadata": {"total_size": 1}, "weight_map": dict.fromkeys(SHAPES, "a.safetensors")}
    reports = sorted(FIXTURES.glob("reports/*.json"))
    return {
        "case": _lines(*sorted(FIXTURES.glob("*.jsonl"))),
        "placements": PLACEMENTS,
        "profile": [b'"gloo"', *_lines(*sorted(FIXTURES.glob("*-profile.json")))],
        "baseline": [(FIXTURES / "baseline.json").read_bytes()],
        "report": [json.dumps(json.loads(path.read_text())).encode() for path in reports],
        "safetensors": [struct.pack("<Q", len(header)) + header],
        "shapes": [json.dumps(listing).encode() for listing in (SHAPES, typed, index)],
    }


def write_corpus(folder: Path) -> None:
    inputs = seeds()
    inputs["case"] += _lines(*ROOT.glob("corpus/regressions/*.jsonl"))
    for reader, texts in inputs.items():
        (folder / reader).mkdir(parents=True, exist_ok=True)
        kept = [path.read_bytes() for path in ROOT.glob(f"tests/fuzz/inputs/{reader}/*")]
        for number, text in enumerate(texts + kept):
            (folder / reader / f"seed-{number}").write_bytes(text)
    # The schemas know the names that no seed uses.
    texts = [path.read_bytes() for path in ROOT.glob("reports/schemas/*.json")]
    texts += [text for each in inputs.values() for text in each]
    words = {word for text in texts for word in re.findall(rb'"([A-Za-z_][\w()-]{1,24})"', text)}
    words |= {word for text in PLACEMENTS for word in re.findall(rb"\w+[(=]?", text)}
    (folder / "dictionary").write_bytes(b"".join(b'"%s"\n' % word for word in sorted(words)))


if __name__ == "__main__":
    write_corpus(Path(sys.argv[1]))
