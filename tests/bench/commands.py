"""Work that has no peer: large cases and whole commands."""

from collections.abc import Iterator

from measure import Case, Line, Programs, Run, against, case, figure, seeded


def check(programs: Programs, given: Case) -> Run:
    return programs.command("check", "-j1", programs.write_cases([given]))


def within(work: str, run: Run, seconds: float, peak_bytes: float) -> Line:
    return Line(
        work,
        f"{figure(run.seconds)} s, {figure(run.peak_bytes / 1e9)} GB",
        target=f"{seconds} s, {figure(peak_bytes / 1e9)} GB",
        met=run.seconds < seconds and run.peak_bytes < peak_bytes,
    )


def float8_gather(programs: Programs) -> Iterator[Line]:
    side = 16384
    run = check(programs, case("float8-gather", [24], seeded("bfloat16", [side, side], "S(0)")))
    yield within("`float8-gather` of [16384, 16384] bfloat16, 24 ranks", run, 3, 3 * 2 * side**2)


def many_ranks(programs: Programs) -> Iterator[Line]:
    for collective, count in [("all_gather", 10), ("all_reduce", 4096)]:
        given = case(
            "collective", [16384], seeded("float32", [count]), args={"collective": collective}
        )
        work = f"{collective} of {count:,} float32 a rank, 16,384 ranks"
        yield within(work, check(programs, given), 2, 2e9)


def jobs(programs: Programs) -> Iterator[Line]:
    runs = 60_000
    one, two = (
        runs / programs.command("fuzz", f"--runs={runs}", "--seed=1", f"--jobs={count}").seconds
        for count in (1, 2)
    )
    yield against("`fuzz --jobs 2`", two, "cases/s", "`--jobs 1`", one, 1.8)


def corpus(programs: Programs) -> Iterator[Line]:
    seconds = programs.command("check", "-j1").seconds
    yield Line("The built-in corpus", f"{figure(seconds)} s", target="1 s", met=seconds < 1)


def preflight(programs: Programs) -> Iterator[Line]:
    for shapes in (4, 100_000):
        seconds = programs.library_seconds(f"preflight_100000_tensors/shapes:{shapes}")
        work = f"Preflight of 100,000 tensors in {shapes:,} shapes, 512 world sizes"
        yield Line(work, f"{figure(seconds)} s")
