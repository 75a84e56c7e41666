"""The rules and the rewriting, on a small subject. scripts/mutants.sh is the whole run."""

import subprocess
from pathlib import Path

import rules
import scope

ROOT = Path(__file__).resolve().parents[2]

SUBJECT = """
namespace rankcheck {
enum class Role { reference, faulty };
struct Subject { int (*run)(int, int); Role role; };
int unused(int rank, int) { return rank + 7; }
int offset(int rank, int length) {
  if (length < 0) throw length - 1;
  int start = 0;
  const int parts[] = {length / 4};
  for (const int part : parts) start += rank * part;  // é
  return start;
}
int reference(int rank, int) { return offset(rank, 10); }
Subject pick(bool right) {
  return right ? Subject{reference, Role::reference} : Subject{unused, Role::faulty};
}
}
"""

MAIN = """
#include <cstdio>
int main() {
  for (mutants::active = -1; mutants::active < COUNT; ++mutants::active)
    std::printf("%d\\n", rankcheck::pick(true).run(2, 0));
}
"""


def test_one_build_holds_each_mutant_of_what_the_reference_reaches(tmp_path):
    source = tmp_path / "subject.cpp"
    source.write_text(SUBJECT, "utf-8")
    functions = scope.reachable([scope.parse([source], tmp_path)], tmp_path)
    assert [function.spelling for function in functions] == ["offset", "reference"]
    mutants = [mutant for function in functions for mutant in rules.mutants_of(function)]

    text = rules.source_of(str(source))
    source.write_text(rules.rewrite(text, list(enumerate(mutants))) + MAIN, "latin-1")
    build = ["c++", "-std=c++20", f"-I{ROOT}", f"-DCOUNT={len(mutants)}", source]
    subprocess.run([*build, "-o", tmp_path / "run"], check=True)
    unmutated, *values = map(int, subprocess.check_output([tmp_path / "run"]).split())

    assert unmutated == 4
    seen = {(m.rule, text[m.start : m.stop], v) for m, v in zip(mutants, values, strict=True)}
    assert seen >= {
        ("off by one", "0", 5),
        ("off by one", "0", 3),
        ("floor for ceiling", "length / 4", 6),
        ("swapped ranks", "rank", 2),
        ("swapped arguments", "offset(rank, 10)", 0),
        ("wrong op", "start += rank * part", -4),
        ("dropped statement", "start += rank * part", 0),
    }
    assert not any("length <" in original or "- 1" in original for _, original, _ in seen)
