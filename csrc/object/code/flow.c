#include "object/code/flow.h"

#if defined(__x86_64__)

#include <Zydis/Zydis.h>

static int kind_of(const ZydisDecodedInstruction *instruction)
{
    switch (instruction->mnemonic) {
    case ZYDIS_MNEMONIC_CALL:
        return FLOW_CALL;
    case ZYDIS_MNEMONIC_JMP:
        return FLOW_JUMP;
    case ZYDIS_MNEMONIC_RET:
        return FLOW_RETURN;
    case ZYDIS_MNEMONIC_HLT:
    case ZYDIS_MNEMONIC_INT3:
    case ZYDIS_MNEMONIC_UD0:
    case ZYDIS_MNEMONIC_UD1:
    case ZYDIS_MNEMONIC_UD2:
        return FLOW_TRAP;
    default:
        return instruction->raw.imm[0].is_relative ? FLOW_BRANCH : FLOW_NEXT;
    }
}

/* Kernels have taken vector instructions for the jumps that have the same opcode byte, and skipped them. */
static bool defies_probes(const ZydisDecodedInstruction *instruction)
{
    for (int i = 0; i < instruction->raw.prefix_count; i++) {
        uint8_t prefix = instruction->raw.prefixes[i].value;
        if (prefix == 0xf0 || (prefix & 0xe7) == 0x26) /* lock, and the segments es, cs, ss and ds */
            return true;
    }
    bool is_of_integers =
        instruction->meta.isa_ext == ZYDIS_ISA_EXT_BMI1 || instruction->meta.isa_ext == ZYDIS_ISA_EXT_BMI2;
    return instruction->encoding != ZYDIS_INSTRUCTION_ENCODING_LEGACY && !is_of_integers;
}

bool flow_decode(const uint8_t *code, size_t size, uint64_t address, struct flow *flow)
{
    ZydisDecoder decoder;
    ZydisDecodedInstruction instruction;
    ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
    if (ZYAN_FAILED(ZydisDecoderDecodeInstruction(&decoder, NULL, code, size, &instruction)))
        return false;
    *flow = (struct flow){.kind = kind_of(&instruction), .size = instruction.length};
    flow->defies_probes = defies_probes(&instruction);
    uint64_t next = address + flow->size;
    if (instruction.raw.imm[0].is_relative) {
        flow->target = next + (uint64_t)instruction.raw.imm[0].value.s;
    } else if (flow->kind == FLOW_CALL || flow->kind == FLOW_JUMP) {
        flow->is_indirect = true;
        if (instruction.raw.modrm.mod == 0 && instruction.raw.modrm.rm == 5)
            flow->target = next + (uint64_t)instruction.raw.disp.value;
    }
    return true;
}

#else

#include <string.h>

static uint64_t relative(uint64_t address, uint32_t word, unsigned low, unsigned width)
{
    return address + (uint64_t)((int64_t)((uint64_t)word << (64 - low - width)) >> (64 - width)) * 4;
}

bool flow_decode(const uint8_t *code, size_t size, uint64_t address, struct flow *flow)
{
    uint32_t word;
    if (size < sizeof word)
        return false;
    memcpy(&word, code, sizeof word);
    *flow = (struct flow){.kind = FLOW_NEXT, .size = sizeof word};
    /* Loads relative to the pc, exclusive loads and stores, and branches that authenticate. */
    flow->defies_probes = (word & 0x3b000000) == 0x18000000 || (word & 0x3f800000) == 0x08000000 ||
                          (word & 0xfe9ff800) == 0xd61f0800;
    if ((word & 0x7c000000) == 0x14000000) { /* b, bl */
        flow->kind = word >> 31 ? FLOW_CALL : FLOW_JUMP;
        flow->target = relative(address, word, 0, 26);
    } else if ((word & 0xff000000) == 0x54000000 ||
               (word & 0x7c000000) == 0x34000000) { /* b.cond, cbz, tbz */
        flow->kind = FLOW_BRANCH;
        flow->target = relative(address, word, 5, (word & 0x7e000000) == 0x36000000 ? 14 : 19);
    } else if ((word & 0xfe9ff000) == 0xd61f0000) { /* br, blr and ret, with authentication or not */
        unsigned which = word >> 21 & 3;
        flow->kind = which == 0 ? FLOW_JUMP : which == 1 ? FLOW_CALL : FLOW_RETURN;
        flow->is_indirect = which < 2;
    } else if (!(word >> 16) || (word & 0xffe0001f) == 0xd4200000) { /* udf, brk */
        flow->kind = FLOW_TRAP;
    }
    return true;
}

#endif
