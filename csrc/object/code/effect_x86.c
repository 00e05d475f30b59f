#include "object/code/effect.h"

#if defined(__x86_64__)

#include <Zydis/Zydis.h>

static bool is_register(const ZydisDecodedOperand *operand, ZydisRegister name)
{
    return operand->type == ZYDIS_OPERAND_TYPE_REGISTER && operand->reg.value == name;
}

static bool is_on_stack(const ZydisDecodedOperand *operand)
{
    return operand->type == ZYDIS_OPERAND_TYPE_MEMORY && operand->mem.base == ZYDIS_REGISTER_RSP &&
           operand->mem.index == ZYDIS_REGISTER_NONE;
}

static bool is_small(int64_t amount)
{
    return amount > -(1 << 30) && amount < 1 << 30;
}

static void note_writes(const ZydisDecodedInstruction *instruction, const ZydisDecodedOperand *operands,
                        struct effect *effect)
{
    for (size_t i = 0; i < instruction->operand_count; i++) {
        if (operands[i].type != ZYDIS_OPERAND_TYPE_REGISTER ||
            !(operands[i].actions & ZYDIS_OPERAND_ACTION_MASK_WRITE))
            continue;
        ZydisRegister whole =
            ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, operands[i].reg.value);
        effect->sets_sp |= whole == ZYDIS_REGISTER_RSP;
        if (whole == ZYDIS_REGISTER_RBP)
            effect->fp.use = USE_OVERWRITTEN;
    }
}

static void grow(struct effect *effect, int64_t amount)
{
    effect->sets_sp = !is_small(amount);
    effect->growth = effect->sets_sp ? 0 : (int32_t)amount;
}

/* Replaces "is written" by what is written, for the forms that build and take down frames. */
static void refine(const ZydisDecodedInstruction *instruction, const ZydisDecodedOperand *operands,
                   struct effect *effect)
{
    const ZydisDecodedOperand *to = &operands[0], *from = &operands[1];
    bool to_sp = is_register(to, ZYDIS_REGISTER_RSP), to_fp = is_register(to, ZYDIS_REGISTER_RBP);
    switch (instruction->mnemonic) {
    case ZYDIS_MNEMONIC_PUSH:
    case ZYDIS_MNEMONIC_PUSHFQ:
        grow(effect, instruction->operand_width / 8);
        effect->fp = (struct register_effect){to_fp ? USE_STORED : USE_NONE, -8};
        break;
    case ZYDIS_MNEMONIC_POP:
    case ZYDIS_MNEMONIC_POPFQ:
        if (!to_sp || instruction->mnemonic == ZYDIS_MNEMONIC_POPFQ)
            grow(effect, -instruction->operand_width / 8);
        if (to_fp)
            effect->fp.use = USE_LOADED;
        break;
    case ZYDIS_MNEMONIC_LEAVE:
        *effect = (struct effect){effect->flow, .growth = -8, .fp.use = USE_LOADED, .sets_sp = true};
        break;
    case ZYDIS_MNEMONIC_ADD:
    case ZYDIS_MNEMONIC_SUB:
        if (to_sp && from->type == ZYDIS_OPERAND_TYPE_IMMEDIATE)
            grow(effect,
                 instruction->mnemonic == ZYDIS_MNEMONIC_SUB ? from->imm.value.s : -from->imm.value.s);
        break;
    case ZYDIS_MNEMONIC_LEA:
        if (to_sp && is_on_stack(from))
            grow(effect, -from->mem.disp.value);
        else if (to_fp && is_on_stack(from))
            effect->fp = (struct register_effect){USE_POINTED, (int32_t)from->mem.disp.value};
        break;
    case ZYDIS_MNEMONIC_MOV:
        if (to_fp && is_register(from, ZYDIS_REGISTER_RSP))
            effect->fp.use = USE_POINTED;
        else if (to_fp && is_on_stack(from))
            effect->fp = (struct register_effect){USE_LOADED, (int32_t)from->mem.disp.value};
        else if (is_on_stack(to) && is_register(from, ZYDIS_REGISTER_RBP))
            effect->fp = (struct register_effect){USE_STORED, (int32_t)to->mem.disp.value};
        break;
    default:
        break;
    }
}

/* Decoding operands doubles the cost, and most instructions show in their ModRM byte that it is needless. */
static bool may_matter(const ZydisDecodedInstruction *instruction)
{
    if (!(instruction->attributes & ZYDIS_ATTRIB_HAS_MODRM) ||
        instruction->encoding != ZYDIS_INSTRUCTION_ENCODING_LEGACY ||
        instruction->mnemonic == ZYDIS_MNEMONIC_PUSH || instruction->mnemonic == ZYDIS_MNEMONIC_POP)
        return true;
    return (instruction->raw.modrm.reg & 6) == 4 ||
           (instruction->raw.modrm.mod == 3 && (instruction->raw.modrm.rm & 6) == 4);
}

static bool may_branch(const ZydisDecodedInstruction *instruction)
{
    ZydisInstructionCategory category = instruction->meta.category;
    return instruction->meta.branch_type != ZYDIS_BRANCH_TYPE_NONE || instruction->raw.imm[0].is_relative ||
           category == ZYDIS_CATEGORY_SYSTEM || category == ZYDIS_CATEGORY_INTERRUPT ||
           category == ZYDIS_CATEGORY_MISC;
}

bool effect_decode(const uint8_t *code, size_t size, uint64_t address, struct effect *effect)
{
    ZydisDecoder decoder;
    ZydisDecoderContext context;
    ZydisDecodedInstruction instruction;
    ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
    if (ZYAN_FAILED(ZydisDecoderDecodeInstruction(&decoder, &context, code, size, &instruction)))
        return false;
    *effect = (struct effect){
        .flow = {.kind = FLOW_NEXT, .size = instruction.length},
        .is_padding = instruction.mnemonic == ZYDIS_MNEMONIC_NOP,
        .is_system_call = instruction.mnemonic == ZYDIS_MNEMONIC_SYSCALL,
    };
    if (instruction.mnemonic != ZYDIS_MNEMONIC_LEA && may_branch(&instruction) &&
        !flow_decode(code, size, address, &effect->flow))
        return false;
    if (effect->flow.kind != FLOW_NEXT || effect->is_padding || effect->is_system_call ||
        !may_matter(&instruction))
        return true;
    ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
    operands[0].type = operands[1].type = ZYDIS_OPERAND_TYPE_UNUSED;
    if (ZYAN_FAILED(ZydisDecoderDecodeOperands(&decoder, &context, &instruction, operands,
                                               instruction.operand_count)))
        return false;
    note_writes(&instruction, operands, effect);
    refine(&instruction, operands, effect);
    return true;
}

#endif
