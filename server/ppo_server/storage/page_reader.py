"""Reads a table's rows from the pages of a damaged SQLite file.

SQLite stops at the first bad page, and cannot reach the intact pages below one. The layout is that
of https://www.sqlite.org/fileformat.html, with UTF-8, `auto_vacuum` and no reserved bytes.
"""

import struct
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cached_property

Value = int | float | str | bytes | None

_INTERIOR_PAGE, _LEAF_PAGE = 5, 13
_CHILD_POINTER = 5
"""The pointer map's type for a b-tree page other than a root."""
_LOCK_BYTE_OFFSET = 2**30
_INTEGER_SIZES = {1: 1, 2: 2, 3: 3, 4: 4, 5: 6, 6: 8}
_CONSTANTS = {0: None, 8: 0, 9: 1}
_MALFORMED = (ValueError, IndexError, struct.error)


class PageReader:
    """`read_bytes` takes an offset and a size. The file's log must have been checkpointed."""

    def __init__(
        self, read_bytes: Callable[[int, int], bytes], page_size: int, page_count: int
    ) -> None:
        self._read_bytes = read_bytes
        self._page_size = page_size
        self._page_count = page_count

    def read_rows(self, root_page: int) -> Iterator[tuple[int, list[Value]]]:
        """Yields the rowid and the values of each readable row of a table."""
        pending_pages, visited_pages = [root_page], set()
        while pending_pages:
            if (number := pending_pages.pop()) in visited_pages:
                continue
            visited_pages.add(number)
            # The pointer map lists a page's children too, so either may be the damaged one.
            children = set(self._children_by_parent.get(number, ()))
            with suppress(*_MALFORMED):
                page = self._read_page(number)
                if page[0] == _LEAF_PAGE:
                    yield from self._read_leaf(page)
                elif page[0] == _INTERIOR_PAGE:
                    pointers = (8, *_read_cell_offsets(page, 12))
                    linked = {int.from_bytes(page[offset : offset + 4]) for offset in pointers}
                    children |= linked - self._mapped_pages
            pending_pages += sorted(children, reverse=True)

    @cached_property
    def _children_by_parent(self) -> dict[int, list[int]]:
        children, entry_count = defaultdict(list), self._page_size // 5
        for position in range(2, self._page_count + 1, entry_count + 1):
            is_lock_page = position == _LOCK_BYTE_OFFSET // self._page_size + 1
            with suppress(*_MALFORMED):
                data = self._read_page(position + is_lock_page)[: 5 * (entry_count - is_lock_page)]
                entries = enumerate(struct.iter_unpack(">BI", data), position + is_lock_page + 1)
                for number, (kind, parent) in entries:
                    if kind == _CHILD_POINTER and max(number, parent) <= self._page_count:
                        children[parent].append(number)
        return children

    @cached_property
    def _mapped_pages(self) -> set[int]:
        return {number for children in self._children_by_parent.values() for number in children}

    def _read_page(self, number: int) -> bytes:
        if not 1 <= number <= self._page_count:
            raise ValueError(f"Page {number} is outside the file.")
        return self._read_bytes((number - 1) * self._page_size, self._page_size)

    def _read_leaf(self, page: bytes) -> Iterator[tuple[int, list[Value]]]:
        for offset in _read_cell_offsets(page, 8):
            with suppress(*_MALFORMED):
                size, offset = _read_varint(page, offset)
                rowid, offset = _read_varint(page, offset)
                if rowid < 2**63:
                    yield rowid, _decode_record(self._read_payload(page, offset, size))

    def _read_payload(self, page: bytes, offset: int, size: int) -> bytes:
        max_local, min_local = self._page_size - 35, (self._page_size - 12) * 32 // 255 - 23
        if size <= max_local:
            return page[offset : offset + size]
        if size > self._page_size * self._page_count:
            raise ValueError(f"A payload of {size} bytes exceeds the file.")
        local_size = min_local + (size - min_local) % (self._page_size - 4)
        end = offset + (local_size if local_size <= max_local else min_local)
        payload, pointer = bytearray(page[offset:end]), page[end : end + 4]
        while len(payload) < size:
            overflow_page = self._read_page(int.from_bytes(pointer))
            pointer = overflow_page[:4]
            payload += overflow_page[4 : 4 + size - len(payload)]
        return bytes(payload)


def _read_cell_offsets(page: bytes, header_size: int) -> tuple[int, ...]:
    return struct.unpack_from(f">{int.from_bytes(page[3:5])}H", page, header_size)


def _read_varint(data: bytes, offset: int) -> tuple[int, int]:
    """Returns the value, and the offset after it."""
    value = 0
    for position in range(offset, offset + 8):
        value = value << 7 | data[position] & 0x7F
        if data[position] < 0x80:
            return value, position + 1
    return value << 8 | data[offset + 8], offset + 9


def _decode_record(payload: bytes) -> list[Value]:
    header_size, type_offset = _read_varint(payload, 0)
    values: list[Value] = []
    end = header_size
    while type_offset < header_size:
        serial_type, type_offset = _read_varint(payload, type_offset)
        start = end
        if serial_type in _CONSTANTS:
            values.append(_CONSTANTS[serial_type])
        elif serial_type in _INTEGER_SIZES:
            end += _INTEGER_SIZES[serial_type]
            values.append(int.from_bytes(payload[start:end], signed=True))
        elif serial_type == 7:
            end += 8
            values.append(struct.unpack(">d", payload[start:end])[0])
        elif serial_type >= 12:
            end += (serial_type - 12) // 2
            data = payload[start:end]
            values.append(data.decode(errors="replace") if serial_type % 2 else data)
        else:
            raise ValueError(f"Serial type {serial_type} is reserved.")
    if end != len(payload) or not values:
        raise ValueError(f"A record of {end} bytes has a payload of {len(payload)}.")
    return values
