"""The HTML report, as a real browser lays it out."""

import html
import json
import re
import shutil
import subprocess

import pytest
from support import NASTY, ROOT, UNEVEN, check, run

BROWSER = shutil.which("chromium")
pytestmark = pytest.mark.skipif(BROWSER is None, reason="Chromium is not installed")

# Runs in a page of the test's own, which shows the report in a frame.
PROBE = """<iframe src="report.html" width="1000" height="9000" onload="
  const page = this.contentDocument, all = selector => [...page.querySelectorAll(selector)];
  all('details').forEach(item => { item.open = true; item.style.contentVisibility = 'visible'; });
  const look = item => ({text: item.textContent, ...item.getBoundingClientRect().toJSON(),
                         fill: page.defaultView.getComputedStyle(item).fill});
  document.body.textContent = JSON.stringify({
    overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
    ...Object.fromEntries(SELECTORS.map(selector => [selector, all(selector).map(look)]))});
"></iframe>"""


def browse(folder, arguments, *selectors):
    run(*arguments, "--html", folder / "report.html")
    (folder / "probe.html").write_text(PROBE.replace("SELECTORS", repr(list(selectors))))
    command = [BROWSER, "--headless", "--no-sandbox", "--allow-file-access-from-files"]
    command += ["--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND"]
    command += [f"--user-data-dir={folder / 'profile'}", "--dump-dom", folder / "probe.html"]
    page = subprocess.run(command, capture_output=True, text=True, timeout=120).stdout
    seen = json.loads(html.unescape(re.search("<body>(.*)</body>", page, re.S)[1]))
    assert seen["overflow"] == 0
    return [seen[selector] for selector in selectors]


def test_the_heat_map_paints_exactly_the_failing_cells(tmp_path):
    sweep = ["sweep", "float8-gather", "--subject", "unpadded", "--world", "1..5", "--size", "1..8"]
    passing, failing = browse(tmp_path, sweep, ".heat rect.pass", ".heat rect.fail")
    assert {cell["text"] for cell in failing} == {
        f"world {world}, size {size}: 1 of 1 failed"
        for world in range(1, 6)
        for size in range(1, 9)
        if size % world
    }
    assert passing[0]["fill"] != failing[0]["fill"]
    assert len({(cell["x"], cell["y"]) for cell in passing + failing if cell["width"] > 5}) == 40


def test_the_figures_of_the_motivating_faults(tmp_path):
    corpus = ROOT / "corpus" / "regressions"
    nan_to_num = json.loads((corpus / "f3-nan-to-num.jsonl").read_text().splitlines()[0])
    arguments = check(UNEVEN, {**nan_to_num, "expect": None})
    arguments += [corpus / "f2-single-row.jsonl", corpus / "reduction-order.jsonl"]
    selectors = [".failing rect.held", ".failing rect.padding", ".failing .timeline td"]
    selectors += ["rect.gap", "rect.overlap", ".tree svg", ".bits table", ".failing .bits mark"]
    seen = browse(tmp_path, arguments, *selectors)
    held, padding, calls, (gap,), (overlap,), trees, bits, marks = seen
    assert [bar["text"] for bar in held + padding] == ["[0, 6)", "[6, 12)", "[12, 16)", "[16, 18)"]
    assert padding[0]["width"] == pytest.approx(held[0]["width"] / 3, abs=1)
    assert calls[1]["text"] == "all_reduce(max) of 3 int32 among ranks 0-2"
    assert calls[-1]["text"] == "all_gather sends 192 float8_e4m3fn, expects 576"
    assert (overlap["text"], gap["text"]) == ("[0, 64)", "[64, 128)")
    assert trees[0]["y"] == pytest.approx(trees[1]["y"], abs=25)
    assert trees[0]["right"] <= trees[1]["left"]
    assert f"actual0 10000001 01{'0' * 21}5 (0x40a00000)" in "".join(t["text"] for t in bits)
    # 0 and 5.0 differ in three bits, which are marked in both rows.
    assert [mark["text"] for mark in marks] == list("000111")


def test_users_text_stays_text_and_nothing_is_loaded(tmp_path):
    baseline = tmp_path / "baseline.json"
    run(*check(UNEVEN), "--baseline", baseline, "--update-baseline")
    contents = json.loads(baseline.read_text())
    contents["entries"][0].update(reason=NASTY, link="javascript:alert(1)")
    baseline.write_text(json.dumps(contents))
    arguments = [*check({**UNEVEN, "name": NASTY + "x" * 500}), "--baseline", baseline]
    active, paragraphs = browse(tmp_path, arguments, "img, script, link, a, iframe", "details p")
    assert active == []
    assert sum("<img src=x onerror=alert(1)>&amp;" in p["text"] for p in paragraphs) == 2
