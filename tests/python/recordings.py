"""What PyTorch computed, as cases whose `outputs` the core must give bit for bit."""

import json

import numpy
import torch

from run_support import command


def elements(tensor, any_nan=False):
    """Floats as their bits. With `any_nan`, a NaN's sign and payload are left open."""
    flat = tensor.contiguous().flatten()
    if not flat.is_floating_point():
        return flat.long().tolist()
    if flat.numel() == 0:
        return []
    digits = flat.view(torch.uint8).numpy().view(f"<u{flat.itemsize}").byteswap().tobytes()
    texts = ("0x" + digits.hex(" ", flat.itemsize).replace(" ", " 0x")).split()
    for index in numpy.flatnonzero(flat.double().isnan().numpy()) if any_nan else ():
        texts[index] = "nan"
    return texts


def described(whole, placements, ranks=None):
    """An input of a case, from its values or from each rank's."""
    values = {"ranks": list(map(elements, ranks))} if ranks else {"values": elements(whole)}
    placed = [each if isinstance(each, str) else repr(each) for each in placements]
    return {"dtype": str(whole.dtype), "shape": list(whole.shape), "placements": placed, **values}


def recording(property, mesh, given, args, outputs, any_nan=True, **more):
    recorded = [elements(output, any_nan) for output in outputs]
    case = {"property": property, "mesh": mesh, "inputs": [given], "args": args}
    return {"format": 1, **case, "outputs": recorded, **more}


def assert_reproduced(cases, folder):
    path = folder / "torch.jsonl"
    lines = [json.dumps(case) for case in cases]
    path.write_text("\n".join(lines))
    assert f"\n{len(lines)} passed, 0 failed, 0 skipped" in command("check", "-j1", path)
