#include "object/code/code.h"

#if defined(__x86_64__)

#include "base/cursor.h"

enum { RBX = 3, RSP = 4, RBP = 5 };

static const uint8_t endbr64[] = {0xf3, 0x0f, 0x1e, 0xfa};

struct operands {
    unsigned reg; /* a register, or more of the opcode */
    int direct;   /* the other register, or -1 for memory */
};

static struct operands read_operands(struct cursor *in, unsigned rex)
{
    unsigned modrm = (unsigned)cursor_unsigned(in, 1), mode = modrm >> 6, base = modrm & 7;
    struct operands operands = {modrm >> 3 & 7, mode == 3 ? (int)(base | (rex & 1) << 3) : -1};
    if (mode != 3 && base == 4)
        base = cursor_unsigned(in, 1) & 7;
    cursor_take(in, mode == 1 ? 1 : mode == 2 || (mode == 0 && base == 5) ? 4 : 0);
    return operands;
}

/* The forms with a ModRM byte. None may write the stack pointer, but for adding a constant. */
static bool decode_with_operands(struct cursor *in, unsigned opcode, unsigned rex, struct instruction *out)
{
    struct operands operands = read_operands(in, rex);
    switch (opcode) {
    case 0x85: /* test */
        out->kind = operands.direct == 0 && operands.reg == 0 && !(rex & 4) ? TEST_RESULT : PLAIN;
        return true;
    case 0x39: /* cmp */
    case 0x3b:
        return true;
    case 0x8b: /* mov and lea, to the register */
    case 0x8d:
        return operands.reg != RSP || rex & 4;
    case 0x01: /* add, sub, xor, mov and shift by one, to the other operand */
    case 0x29:
    case 0x31:
    case 0x89:
    case 0xd1:
        return operands.direct != RSP;
    case 0x80: /* arithmetic, shifts and mov with a byte constant */
    case 0x83:
    case 0xc1:
    case 0xc6: {
        int64_t constant = cursor_signed(in, 1);
        if (operands.direct != RSP)
            return true;
        out->value = operands.reg == 5 ? -constant : constant;
        return opcode == 0x83 && (operands.reg == 0 || operands.reg == 5);
    }
    case 0xff:
        out->kind = operands.reg == 2 ? CALL : operands.reg == 4 ? LEAVE : PUSH;
        out->value = operands.reg == 6 ? -8 : 0;
        return operands.reg == 2 || operands.reg == 4 || operands.reg == 6;
    default:
        return false;
    }
}

static bool decode(struct cursor *in, struct instruction *out)
{
    unsigned opcode = (unsigned)cursor_unsigned(in, 1), rex = 0;
    if (opcode == 0xf2 || opcode == 0xf3) /* bnd, and the rep of "rep ret" */
        opcode = (unsigned)cursor_unsigned(in, 1);
    if ((opcode & 0xf0) == 0x40) {
        rex = opcode;
        opcode = (unsigned)cursor_unsigned(in, 1);
    }
    if ((opcode & 0xf8) == 0x50 || opcode == 0x68) {
        cursor_take(in, opcode == 0x68 ? 4 : 0);
        *out = (struct instruction){.kind = PUSH, .value = -8};
    } else if ((opcode & 0xf8) == 0x58) {
        unsigned number = (opcode & 7) | (rex & 1) << 3;
        *out = (struct instruction){POP, 0, 8, {number == RBP ? UW_FP : number == RBX ? UW_AUX : -1, -1}};
        return number != RSP;
    } else if ((opcode & 0xf0) == 0x70) {
        int64_t distance = cursor_signed(in, 1);
        if (opcode == 0x74)
            *out = (struct instruction){.kind = JUMP_IF_ZERO, .value = distance};
    } else if (opcode == 0xe9 || opcode == 0xeb) {
        *out = (struct instruction){.kind = JUMP, .value = cursor_signed(in, opcode == 0xe9 ? 4 : 1)};
    } else if (opcode == 0xe8 || opcode == 0x3d || ((opcode & 0xf8) == 0xb8 && !(rex & 8))) {
        cursor_take(in, 4);
        out->kind = opcode == 0xe8 ? CALL : PLAIN;
    } else if (opcode == 0x0f) {
        unsigned second = (unsigned)cursor_unsigned(in, 1);
        if (second == 0x1e || second == 0x1f) /* endbr64 and nop */
            read_operands(in, rex);
        else if ((second & 0xf0) == 0x80)
            cursor_take(in, 4);
        else
            return second == 0x05; /* syscall */
    } else if (opcode == 0xc3 || opcode == 0x90) {
        out->kind = opcode == 0xc3 ? LEAVE : PLAIN;
    } else {
        return decode_with_operands(in, opcode, rex, out);
    }
    return true;
}

bool code_decode(const uint8_t *code, struct instruction *instruction)
{
    struct cursor in = cursor_over(code, MAX_INSTRUCTION_SIZE);
    *instruction = (struct instruction){.kind = PLAIN};
    bool understood = decode(&in, instruction);
    instruction->size = (size_t)(in.at - code);
    if (instruction->kind == JUMP || instruction->kind == JUMP_IF_ZERO)
        instruction->value += (int64_t)instruction->size;
    return understood;
}

bool code_ends_with_call(const uint8_t *end)
{
    for (size_t size = 2; size <= 7; size++) {
        uint8_t code[MAX_INSTRUCTION_SIZE] = {0};
        struct instruction instruction;
        memcpy(code, end - size, size);
        if (code_decode(code, &instruction) && instruction.kind == CALL && instruction.size == size)
            return true;
    }
    return false;
}

bool code_is_entry(const uint8_t *code)
{
    if (memcmp(code, endbr64, sizeof endbr64) == 0)
        code += sizeof endbr64;
    /* mov %rsp,%rdi, or clearing the frame pointer */
    return memcmp(code, "\x48\x89\xe7", 3) == 0 || memcmp(code + (code[0] == 0x48), "\x31\xed", 2) == 0;
}

const struct code_mark code_fiber_exit_marks[] = {{0xdc, 2}, {0xdc, 6}, {0xf4, 8}, {0xf4, 12}};

bool code_is_fiber_exit(const uint8_t *code)
{
    const uint8_t *at = code + (memcmp(code, endbr64, sizeof endbr64) == 0 ? sizeof endbr64 : 0);
    if (at[0] != 0x48)
        return false;
    /* mov %rbx,%rsp; mov (%rsp),%rdi; test %rdi,%rdi */
    bool is_glibc = memcmp(at, "\x48\x89\xdc\x48\x8b\x3c\x24\x48\x85\xff", 10) == 0;
    /* xor %rdi,%rdi; call _exit; hlt */
    bool is_boost = memcmp(at, "\x48\x31\xff\xe8", 4) == 0 && at[8] == 0xf4;
    return (is_glibc || is_boost) && !code_ends_with_call(code);
}

bool code_has_frame_pointers(const uint8_t *code, size_t size)
{
    return memmem(code, size, "\x55\x48\x89\xe5", 4) || memmem(code, size, "\x55\x48\x8b\xec", 4);
}

bool code_favours_frame_pointers(const uint8_t *code, size_t size)
{
    size_t setups = 0, reservations = 0;
    for (size_t at = 0; at + 4 <= size; at++) {
        if (code[at + 1] != 0x48)
            continue;
        setups +=
            memcmp(code + at, "\x55\x48\x89\xe5", 4) == 0 || memcmp(code + at, "\x55\x48\x8b\xec", 4) == 0;
        reservations += (code[at + 2] | 2) == 0x83 && code[at + 3] == 0xec; /* sub $n,%rsp */
    }
    return setups && 3 * setups >= reservations;
}

const uint8_t *code_find_sigreturn(const uint8_t *code, size_t size, size_t *found_size)
{
    static const uint8_t sigreturn[] = {0x48, 0xc7, 0xc0, 0x0f, 0, 0, 0, 0x0f, 0x05};
    *found_size = sizeof sigreturn;
    return memmem(code, size, sigreturn, sizeof sigreturn);
}

#endif
