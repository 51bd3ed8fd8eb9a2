"""Looks for a scheduling fault of ptxas in the kernels.

CS2R zeroes a pair of registers in 9 cycles (on sm_90; the others are held to the same). If a
predicated instruction then writes the pair, ptxas 13.0 to 13.2 may let a reader wait for that one
alone, and lanes with the predicate off read the old value. `pointer = wanted ? base + offset :
nullptr` in a tight loop has caused illegal accesses so. The cure is to reshape the source at the
reported place.
"""

import re
from typing import NamedTuple

ZEROING_CYCLES = 9
LISTED = re.compile(r"/\*([0-9a-f]+)\*/\s+(@\S+ )?(\S+) ?(.*?) ?;\s+/\* \w+ \*/\s+/\* (\w+) \*/")


class Instruction(NamedTuple):
    address: str
    predicate: str
    opcode: str
    operands: list[str]
    stall: int


def instructions_in(listing):
    return [
        Instruction(address, predicate, opcode, operands.split(", "), int(high, 16) >> 41 & 15)
        for address, predicate, opcode, operands, high in LISTED.findall(listing)
    ]


def is_read_early(zeroing, following):
    first = int(zeroing.operands[0][1:])
    pair = {f"R{first}", f"R{first + 1}"}
    cycles = zeroing.stall
    overwritten_under = set()
    for instruction in following:
        if cycles >= ZEROING_CYCLES:
            break
        stores = instruction.opcode.startswith(("ST", "RED"))
        sources = instruction.operands[0 if stores else 1 :]
        if pair & set(re.findall(r"\bR\d+", " ".join(sources))):
            return bool(overwritten_under - {instruction.predicate})
        if instruction.operands[0] in pair:
            if not instruction.predicate:
                break
            overwritten_under.add(instruction.predicate)
        cycles += instruction.stall
    return False


def early_reads(listing):
    code = instructions_in(listing)
    return [
        instruction.address
        for index, instruction in enumerate(code)
        if (instruction.opcode, instruction.operands[-1]) == ("CS2R", "SRZ")
        and not instruction.predicate
        and is_read_early(instruction, code[index + 1 : index + 1 + ZEROING_CYCLES])
    ]


def listing_with(zeroing_stall, readers_predicate=""):
    lines = [
        ("CS2R R30, SRZ", zeroing_stall),
        ("@!P4 IMAD.WIDE.U32 R30, R10, 0x8, R42", 3),
        (readers_predicate + "ISETP.NE.U32.AND P3, PT, R30, RZ, PT", 4),
    ]
    return "".join(
        f"/*{16 * index:04x}*/ {text} ; /* 0x0 */\n /* {stall << 41:#x} */\n"
        for index, (text, stall) in enumerate(lines)
    )


def test_the_fault_is_recognised():
    assert early_reads(listing_with(zeroing_stall=2)) == ["0000"]
    assert early_reads(listing_with(zeroing_stall=6)) == []
    assert early_reads(listing_with(zeroing_stall=2, readers_predicate="@!P4 ")) == []


def test_no_kernel_reads_a_register_early(kernels):
    assert any(
        instruction.opcode == "CS2R"
        for listing in kernels.values()
        for instruction in instructions_in(listing)
    )
    assert [(name, at) for name, listing in kernels.items() for at in early_reads(listing)] == []
