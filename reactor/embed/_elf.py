"""Reads from a shared library what it needs from others, and whether its own calls can be redirected."""

import mmap
import os
import struct
from collections.abc import Iterator
from contextlib import contextmanager

_PT_LOAD, _PT_DYNAMIC = 1, 2
_DT_STRTAB, _DT_SYMTAB, _DT_RELA, _DT_STRSZ, _DT_REL, _DT_PLTREL, _DT_JMPREL = 5, 6, 7, 10, 17, 20, 23
_SIZE_TAGS = {_DT_RELA: 8, _DT_REL: 18, _DT_JMPREL: 2}
_DT_MIPS_SYMTABNO, _DT_MIPS_GOTSYM, _EM_MIPS = 0x70000011, 0x70000013, 8

# A library that is loaded in this process has our byte order and word size, as "N" does.
_WORD = struct.calcsize("N")
_HEADER = "18xH4xNNN6xHH"
_SEGMENT = "I4xNNNN" if _WORD == 8 else "INNNN"
_SYMBOL, _SYMBOL_SIZE, _SYMBOL_SHIFT = ("I2xH", 24, 32) if _WORD == 8 else ("I10xH", 16, 8)


class _Library:
    """Uses the program headers alone, since OpenWrt strips the section headers off."""

    def __init__(self, image: mmap.mmap) -> None:
        self._image = image
        self._machine, _, table, _, size, count = struct.unpack_from(_HEADER, image)
        self._loaded: list[tuple[int, int, int]] = []
        self._tags: dict[int, int] = {}
        for index in range(count):
            kind, offset, address, _, length = struct.unpack_from(_SEGMENT, image, table + index * size)
            if kind == _PT_LOAD:
                self._loaded.append((offset, address, length))
            elif kind == _PT_DYNAMIC:
                self._tags = dict(struct.iter_unpack("NN", image[offset : offset + length]))

    def _offset(self, tag: int) -> int:
        address = self._tags[tag]
        return next(
            at + address - start for at, start, size in self._loaded if start <= address < start + size
        )

    def has_symbol(self, name: bytes) -> bool:
        """In its dynamic symbols, or in the static ones, which lie beyond what is loaded."""
        if _DT_STRTAB not in self._tags:
            return False
        strings, unloaded = self._offset(_DT_STRTAB), max(at + size for at, _, size in self._loaded)
        ranges = [(strings, strings + self._tags[_DT_STRSZ]), (unloaded, len(self._image))]
        return any(self._image.find(b"\0" + name + b"\0", *where) >= 0 for where in ranges)

    def linked_names(self) -> dict[bytes, bool]:
        """The symbols that it asks the dynamic linker for, each with whether it also defines it."""
        if _DT_SYMTAB not in self._tags:
            return {}
        symbols, strings, found = self._offset(_DT_SYMTAB), self._offset(_DT_STRTAB), {}
        for index in self._relocated_symbols():
            name, section = struct.unpack_from(_SYMBOL, self._image, symbols + index * _SYMBOL_SIZE)
            found[self._image[strings + name : self._image.find(b"\0", strings + name)]] = section != 0
        return found

    def _relocated_symbols(self) -> set[int]:
        if self._machine == _EM_MIPS:  # It has no relocations for calls: a range of symbols is in the GOT.
            return set(range(self._tags[_DT_MIPS_GOTSYM], self._tags[_DT_MIPS_SYMTABNO]))
        found = set()
        for tag in _SIZE_TAGS.keys() & self._tags.keys():
            if size := self._tags[_SIZE_TAGS[tag]]:
                entry = "NNN" if (self._tags[_DT_PLTREL] if tag == _DT_JMPREL else tag) == _DT_RELA else "NN"
                table = self._image[self._offset(tag) : self._offset(tag) + size]
                found |= {fields[1] >> _SYMBOL_SHIFT for fields in struct.iter_unpack(entry, table)}
        return found


@contextmanager
def _opened(path: str) -> Iterator[_Library | None]:
    with open(path, "rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as image:
        yield _Library(image) if image[:4] == b"\x7fELF" else None


def binds_to_itself(path: str, name: bytes) -> bool:
    """Whether the library has the function, and calls it without asking the dynamic linker."""
    with _opened(path) as library:
        return library is not None and library.has_symbol(name) and name not in library.linked_names()


def imports(path: str) -> list[str]:
    """What the library needs from others."""
    with _opened(path) as library:
        linked = {} if library is None else library.linked_names()
    return sorted(os.fsdecode(name) for name, is_its_own in linked.items() if not is_its_own)
