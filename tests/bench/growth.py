"""Awkward cases through `check`, each at two sizes a factor of ten apart.

The job is the input's elements plus the ranks, so a time or peak that grows by much more than ten
is a fault. A failing case is also shrunk.
"""

from collections.abc import Callable, Iterator
from functools import partial

from measure import Case, Line, Programs, case, figure, seeded

DTYPES = [
    "float64",
    "float32",
    "float16",
    "bfloat16",
    "float8_e4m3fn",
    "float8_e5m2",
    "float8_e4m3fnuz",
    "float8_e5m2fnuz",
    "int8",
    "uint8",
    "int32",
    "int64",
    "bool",
]

# A case for a scale of 1 or 10.
Family = Callable[[int], Case]


def sized(
    name: str,
    mesh: list[int],
    shape: list[int],
    placements: str = "",
    of: str = "bfloat16",
    subject: str = "reference",
    profile: str = "nccl",
    grow: str = "shape",
    **args: object,
) -> Family:
    """`of` is the dtype. `grow` says which of mesh and shape have their first size scaled."""

    def make(scale: int) -> Case:
        def grown(what: str, sizes: list[int]) -> list[int]:
            return [sizes[0] * scale, *sizes[1:]] if what in grow else sizes

        given = seeded(of, grown("shape", shape), placements)
        return case(name, grown("mesh", mesh), given, subject=subject, profile=profile, args=args)

    return make


def layouts() -> Iterator[tuple[str, Family]]:
    move = partial(sized, "redistribute")
    both = "mesh, shape"
    for mesh, shape, source, to, grow in [
        ([61], [1009, 2003], "S(1)", "R", both),
        ([61], [1009, 2003], "_S(0, 7)", "S(0)", both),
        ([61], [1009, 2003], "S(0)", "S(1)", both),
        ([7], [1000003, 3], "S(0)", "S(1)", "shape"),
        ([7], [1009, 2003], "_S(1, 501)", "R", "shape"),
        ([3, 5, 7], [101, 103, 107], "S(0), S(1), S(2)", "S(2), S(0), S(1)", "shape"),
        ([3, 5, 7], [101, 103, 107], "S(2), S(1), S(0)", "R, R, R", both),
        ([3, 5, 7], [101, 1009], "P(sum), S(0), P(sum)", "S(1), R, S(0)", "shape"),
        ([3, 5, 7], [101, 1009], "P(avg), P(avg), P(avg)", "R, S(1), R", "shape"),
        ([7], [211, 2003], "R", "P(sum)", "shape"),
        ([101], [4099], "P(sum)", "S(0)", "mesh"),
        ([1601], [4099], "P(sum)", "R", "mesh"),
    ]:
        yield f"{source} to {to} on {mesh}", move(mesh, shape, source, to=to, grow=grow)
    for name in ("transfer-plan", "equal-shards"):
        yield f"{name} on [61]", sized(name, [61], [1009, 503], "S(0)")
        yield f"{name} on [3, 5, 7]", sized(name, [3, 5, 7], [1009, 503], "S(1), R, _S(0, 3)")
    yield "transfer-plan of S(1)", sized("transfer-plan", [61], [2003, 503], "S(1)")
    for scaling in ("tensorwise", "rowwise", "blockwise", "mx"):
        gather = partial(sized, "float8-gather", scaling=scaling)
        yield f"{scaling} S(0)", gather([61], [1009, 2003], "S(0)", grow=both)
        yield f"{scaling} S(1)", gather([61], [1009, 2003], "S(1)")
        yield f"{scaling} [n, 3] on [3, 5, 7]", gather([3, 5, 7], [100003, 3], "R, S(0), S(1)")


def arithmetic() -> Iterator[tuple[str, Family]]:
    reduce = partial(sized, "collective", [8], [400_008], collective="all_reduce")
    for dtype in DTYPES:
        profile = "gloo" if "fnuz" in dtype else "nccl"
        yield f"sum of {dtype}", reduce(of=dtype, profile=profile)
        cast = partial(sized, "op-order", [7], [1009, 2003], "S(0)", op="to")
        yield f"{dtype} to int32", cast(dtype, dtype="int32")
    for profile in ("nccl", "gloo", "ideal"):
        for op in ("prod", "max", "avg"):
            yield f"{op} under {profile}", reduce(profile=profile, op=op)
    for dtype in ("float8_e4m3fn", "float16"):
        yield f"prod of {dtype}", reduce(of=dtype, op="prod")
        yield (
            f"sum of {dtype} on [251]",
            sized("collective", [251], [10007], of=dtype, collective="all_reduce"),
        )
    for collective in ("reduce", "reduce_scatter", "gather", "scatter", "all_to_all"):
        yield collective, reduce(collective=collective)
    yield "send_receive", sized("collective", [1601], [9], grow="mesh", collective="send_receive")
    for subject in ("reference", "reduce-first"):
        apply = partial(sized, "op-order", subject=subject)
        yield f"{subject} relu on [8]", apply([8], [400_009], "P(sum)", op="relu")
        yield f"{subject} of int32", apply([8], [400_009], "P(sum)", "int32", op="abs")
        everywhere = "P(sum), P(sum), P(sum)"
        yield f"{subject} on [3, 5, 7]", apply([3, 5, 7], [10007], everywhere, op="mul", other=3)
        yield (
            f"{subject} on [6, 8, 8]",
            apply([6, 8, 8], [1009], everywhere, grow="mesh", op="relu"),
        )


def failures() -> Iterator[tuple[str, Family]]:
    for name, subject, placements, args in [
        ("redistribute", "balanced-split", "R", {"to": "S(0)"}),
        ("redistribute", "keeps-padding", "S(0)", {"to": "R"}),
        ("float8-gather", "unpadded", "S(0)", {}),
        ("float8-gather", "local-amax", "S(0)", {}),
        ("transfer-plan", "floor-offsets", "S(0)", {}),
        ("equal-shards", "rows", "S(0)", {}),
        ("op-order", "keep-partial", "P(sum)", {"op": "relu"}),
    ]:
        failing = partial(sized, name, placements=placements, subject=subject)
        yield f"{subject}, large", failing([7], [1009, 503], **args)
        # With fewer rows than ranks, both ways of splitting agree.
        shape = [20011] if subject == "balanced-split" else [1009, 3]
        yield f"{subject}, many ranks", failing([1601], shape, grow="mesh", **args)
    for subject in ("skip-empty-ranks", "unguarded-amax"):
        family = sized("float8-gather", [1601], [1009, 3], "S(0)", subject=subject, grow="mesh")
        yield f"{subject}, many ranks", family


def measure(name: str, family: Family, status: int, programs: Programs) -> Iterator[Line]:
    small, large = (
        programs.command(
            "check", "-j1", programs.write_cases([family(scale)]), repeats=2, status=status
        )
        for scale in (1, 10)
    )
    ours, smaller = (
        f"{figure(run.seconds)} s, {figure(run.peak_bytes / 1e6)} MB" for run in (large, small)
    )
    ratio = max(large.seconds / small.seconds, large.peak_bytes / small.peak_bytes)
    # Leaving the caches costs up to twice as much for each element.
    yield Line(name, ours, f"a tenth of it: {smaller}", ratio, "under 20x", ratio < 20)


ROWS = {
    f"growth/{group.__name__}/{name}": partial(measure, name, family, int(group is failures))
    for group in (layouts, arithmetic, failures)
    for name, family in group()
}
