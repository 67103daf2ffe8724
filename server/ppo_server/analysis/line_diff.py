"""A unified diff of two lists of lines, by Bram Cohen's patience diff.

`difflib` alone takes time in proportion to the line count times the hunk count. Here the lines
that occur once on each side are matched first, and `difflib` sees only the ranges between them.
"""

from bisect import bisect_left
from collections import Counter
from difflib import Match, SequenceMatcher


def compute_unified_diff(before: list[str], after: list[str]) -> list[str]:
    """Returns the hunks with three lines of context, without file headers or line endings."""
    lines = []
    for hunk in _AnchoredMatcher(before, after).get_grouped_opcodes():
        before_range = _format_range(hunk[0][1], hunk[-1][2])
        after_range = _format_range(hunk[0][3], hunk[-1][4])
        lines.append(f"@@ -{before_range} +{after_range} @@")
        for tag, before_start, before_end, after_start, after_end in hunk:
            if tag == "equal":
                lines += [f" {line}" for line in before[before_start:before_end]]
            else:
                lines += [f"-{line}" for line in before[before_start:before_end]]
                lines += [f"+{line}" for line in after[after_start:after_end]]
    return lines


def _format_range(start: int, end: int) -> str:
    length = end - start
    return f"{start + 1}" if length == 1 else f"{start + bool(length)},{length}"


class _AnchoredMatcher(SequenceMatcher[str]):
    def __init__(self, before: list[str], after: list[str]) -> None:
        super().__init__(None, before, after)
        self._before, self._after = before, after

    def get_matching_blocks(self) -> list[Match]:
        before, after = self._before, self._after
        blocks: list[Match] = []

        def add_block(before_index: int, after_index: int, size: int) -> None:
            """Merges adjacent blocks, because a hunk's context must be one block."""
            last = blocks[-1] if blocks else None
            if last and (last.a + last.size, last.b + last.size) == (before_index, after_index):
                blocks[-1] = last._replace(size=last.size + size)
            elif size:
                blocks.append(Match(before_index, after_index, size))

        before_start = after_start = 0
        for before_end, after_end in [*_find_anchors(before, after), (len(before), len(after))]:
            ranges = before[before_start:before_end], after[after_start:after_end]
            for block in (
                SequenceMatcher(None, *ranges).get_matching_blocks() if all(ranges) else ()
            ):
                add_block(before_start + block.a, after_start + block.b, block.size)
            if before_end < len(before):
                add_block(before_end, after_end, 1)
            before_start, after_start = before_end + 1, after_end + 1
        return [*blocks, Match(len(before), len(after), 0)]


def _find_anchors(before: list[str], after: list[str]) -> list[tuple[int, int]]:
    """Returns the index pairs of the longest common subsequence of the unique lines."""
    before_counts, after_counts = Counter(before), Counter(after)
    after_indices = {line: index for index, line in enumerate(after)}
    # tails[n] is the pair that ends a subsequence of n + 1 pairs at the lowest index in `after`.
    tails: list[tuple[int, int]] = []
    predecessors: dict[tuple[int, int], tuple[int, int] | None] = {}
    for before_index, line in enumerate(before):
        if before_counts[line] == after_counts[line] == 1:
            pair = before_index, after_indices[line]
            length = bisect_left(tails, pair[1], key=lambda tail: tail[1])
            predecessors[pair] = tails[length - 1] if length else None
            tails[length : length + 1] = [pair]
    anchors = tails[-1:]
    while anchors and (predecessor := predecessors[anchors[-1]]):
        anchors.append(predecessor)
    return anchors[::-1]
