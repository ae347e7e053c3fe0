"""From an object file to an image: code and constants that run at any page-aligned address."""

import io
from dataclasses import dataclass
from enum import IntEnum

from elftools.elf.constants import SH_FLAGS
from elftools.elf.elffile import ELFFile

_PAGE = 4096  # The page of AArch64's ADRP instruction, whatever the system's page size.


class _Relocation(IntEnum):
    """x86-64's and AArch64's, whose numbers do not overlap. pyelftools lacks some of them."""

    X86_64_PC32 = 2
    X86_64_PLT32 = 4
    AARCH64_ADR_PREL_PG_HI21 = 275
    AARCH64_ADD_ABS_LO12_NC = 277
    AARCH64_LDST8_ABS_LO12_NC = 278
    AARCH64_JUMP26 = 282
    AARCH64_CALL26 = 283
    AARCH64_LDST16_ABS_LO12_NC = 284
    AARCH64_LDST32_ABS_LO12_NC = 285
    AARCH64_LDST64_ABS_LO12_NC = 286
    AARCH64_LDST128_ABS_LO12_NC = 299


_LOW_12_SHIFTS = {
    _Relocation.AARCH64_ADD_ABS_LO12_NC: 0,
    **{_Relocation[f"AARCH64_LDST{8 << shift}_ABS_LO12_NC"]: shift for shift in range(5)},
}


@dataclass(frozen=True)
class Image:
    code: bytes
    entries: dict[str, int]


def link(object_code: bytes) -> Image:
    elf = ELFFile(io.BytesIO(object_code))
    image, starts = bytearray(), {}
    for index, section in enumerate(elf.iter_sections()):
        if section["sh_flags"] & SH_FLAGS.SHF_ALLOC:
            assert not section["sh_flags"] & SH_FLAGS.SHF_WRITE, "images hold no writable data"
            image += bytes(-len(image) % max(section["sh_addralign"], 1))
            starts[index] = len(image)
            image += section.data()

    symbols = list(elf.get_section_by_name(".symtab").iter_symbols())
    outside = [s.name for s in symbols if s.name and s["st_shndx"] == "SHN_UNDEF"]
    assert not outside, f"generated code refers to {outside}, and an image has no outside symbols"
    addresses = [starts.get(s["st_shndx"], 0) + s["st_value"] for s in symbols]

    for section in elf.iter_sections("SHT_RELA"):
        for entry in section.iter_relocations():
            place = starts[section["sh_info"]] + entry["r_offset"]
            goal = addresses[entry["r_info_sym"]] + entry["r_addend"]
            field = _field(_Relocation(entry["r_info_type"]), place, goal)
            word = int.from_bytes(image[place : place + 4], "little") | field
            image[place : place + 4] = word.to_bytes(4, "little")

    exported = zip(symbols, addresses, strict=True)
    entries = {s.name: address for s, address in exported if s["st_info"]["bind"] == "STB_GLOBAL"}
    return Image(bytes(image), entries)


def _field(kind: _Relocation, place: int, goal: int) -> int:
    """The bits that a relocation sets in the 32-bit word at `place`."""
    match kind:
        case _Relocation.X86_64_PC32 | _Relocation.X86_64_PLT32:
            return (goal - place) & 0xFFFFFFFF
        case _Relocation.AARCH64_CALL26 | _Relocation.AARCH64_JUMP26:
            return (goal - place) >> 2 & 0x3FFFFFF
        case _Relocation.AARCH64_ADR_PREL_PG_HI21:
            pages = goal // _PAGE - place // _PAGE
            return (pages & 3) << 29 | (pages >> 2 & 0x7FFFF) << 5
    return goal % _PAGE >> _LOW_12_SHIFTS[kind] << 10
