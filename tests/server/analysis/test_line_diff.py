"""The unified diff, against difflib's and by applying it."""

import random
import re
from difflib import unified_diff

import pytest

from ppo_server.analysis.line_diff import compute_unified_diff

LINES = [f"line {index}" if index % 4 else "" for index in range(60)]


def apply_diff(before, diff):
    after, index = [], 0
    for line in diff:
        if header := re.fullmatch(r"@@ -(\d+)(,0)?\S* \+(\d+)(,0)?\S* @@", line):
            start = int(header[1]) - (not header[2])
            after += before[index:start]
            index = start
            assert len(after) == int(header[3]) - (not header[4])
            continue
        if line[0] != "+":
            assert before[index] == line[1:]
            index += 1
        if line[0] != "-":
            after.append(line[1:])
    return after + before[index:]


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ([], []),
        (LINES, LINES),
        ([], LINES),
        (LINES, []),
        (["old"], ["new"]),
        (LINES, ["first", *LINES, "last"]),
        (LINES, [*LINES[:10], "edited", *LINES[11:41], *LINES[43:]]),
        (LINES, LINES[5:] + LINES[:5]),
        (["same"] * 20, ["same"] * 21),
    ],
)
def test_common_edits_give_difflibs_hunks(before, after):
    expected = list(unified_diff(before, after, lineterm=""))[2:]
    assert compute_unified_diff(before, after) == expected


@pytest.mark.parametrize("distinct_line_count", [2, 20, 1000])
def test_applying_the_diff_gives_the_new_lines(distinct_line_count):
    rng = random.Random(0)

    def draw_lines(max_count):
        return [str(rng.randrange(distinct_line_count)) for _ in range(rng.randrange(max_count))]

    for _ in range(200):
        before = draw_lines(60)
        after = list(before)
        for _ in range(4):
            start = rng.randrange(len(after) + 1)
            after[start : start + rng.randrange(4)] = draw_lines(4)
        assert apply_diff(before, compute_unified_diff(before, after)) == after


def test_many_scattered_edits_list_only_the_edited_lines():
    before = [f"x{index} = 0" for index in range(10_000)]
    after = [line if index % 10 else f"{line}1" for index, line in enumerate(before)]
    diff = compute_unified_diff(before, after)
    assert [line[1:] for line in diff if line[0] == "+"] == after[::10]
    assert apply_diff(before, diff) == after
