#include "process/regex_code.h"

#include "object/unwind/roots.h"

#define LARGEST_PATTERN (256 << 10)
#define SAVED_BYTES 40
#define PROLOGUE_SIZE 18

#if defined(__x86_64__)

/* The size of the frame that some code makes, below its saved registers; 0 if it is no prologue. */
static uint32_t read_prologue(const uint8_t code[PROLOGUE_SIZE])
{
    /* push rbx, r15, r14, r13 and rbp; then mov rbx, rdi in either encoding; then sub rsp */
    static const uint8_t pushes[] = {0x53, 0x41, 0x57, 0x41, 0x56, 0x41, 0x55, 0x55, 0x48};
    uint32_t size = code[14];
    if (memcmp(code, pushes, sizeof pushes) != 0 || code[11] != 0x48 || code[13] != 0xec)
        return 0;
    if (code[12] == 0x81)
        memcpy(&size, code + 14, sizeof size);
    return size < MAX_FRAME_SIZE ? size : 0;
}

#else

static uint32_t read_prologue(const uint8_t code[PROLOGUE_SIZE])
{
    uint32_t words[2]; /* stp x29, x30, [sp, -size]!; stp x19, x20, [sp, any] */
    memcpy(words, code, sizeof words);
    bool is_one = (words[0] & 0xffe07fff) == 0xa9a07bfd && (words[1] & 0xffc07fff) == 0xa90053f3;
    return is_one ? 8 * (128 - (words[0] >> 15 & 127)) : 0;
}

#endif

static uint32_t find_frame_size(struct process *process, const struct mapping *mapping, uint64_t address)
{
    uint8_t code[BLOCK_BYTES + PROLOGUE_SIZE];
    for (uint64_t end = address + 1; end > mapping->start && address + 1 - end < LARGEST_PATTERN;) {
        uint64_t start = (end - 1) & ~(BLOCK_BYTES - 1);
        memset(code, 0, sizeof code);
        if (reader_read(&process->reader, start, code, end - start + PROLOGUE_SIZE) <= 0)
            return 0;
        for (size_t at = (end - 1 - start) / 4 + 1; at-- > 0;) {
            if (read_prologue(code + 4 * at))
                return read_prologue(code + 4 * at);
        }
        end = start;
    }
    return 0;
}

bool regex_code_precedes(struct process *process, const struct mapping *mapping, uint64_t address)
{
    /* Their allocator starts a mapping with the size of its first block, and a zero for the one before. */
    uint64_t header[2];
    return reader_read(&process->reader, mapping->start, header, sizeof header) == sizeof header &&
           header[0] <= mapping->end - mapping->start && !header[1] &&
           find_frame_size(process, mapping, address);
}

static bool is_return_address(const struct process *process, struct stack_copy *stack, uint64_t place)
{
    uint64_t address;
    const struct mapping *caller =
        stack_copy_read(stack, place, &address) ? NULL : process_mapping_at(process, address);
    return caller && caller->image && caller->image->kind == IMAGE_ELF &&
           roots_follows_call(caller->image->rules.object, address - caller->bias);
}

struct unwind_rule regex_code_rule(struct process *process, const struct mapping *mapping,
                                   const struct unwind_state *state, struct stack_copy *stack)
{
    if (!UW_CALL_PUSH)
        return (struct unwind_rule){.kind = RULE_FRAME_POINTER, .status = STATUS_JIT_CODE};
    uint32_t size = find_frame_size(process, mapping, unwind_address(state));
    size = process->regex_frame_size = size ? size : process->regex_frame_size;
    /* The whole frame; that and a subroutine's return address; and what there is on the way in and out. */
    const uint32_t depths[] = {size + SAVED_BYTES, size + SAVED_BYTES + 8, SAVED_BYTES, 32, 24, 16, 8, 0};
    for (size_t i = 0; size && i < (state->interrupted ? ARRAY_LENGTH(depths) : 2); i++) {
        if (!is_return_address(process, stack, state->regs[UW_SP] + depths[i]))
            continue;
        return (struct unwind_rule){.kind = RULE_CFA,
                                    .cfa_register = UW_SP,
                                    .cfa_offset = (__s32)depths[i] + 8,
                                    .ra = -8,
                                    .aux_offset = -16,
                                    .fp_offset = -8 - SAVED_BYTES,
                                    .places = (depths[i] ? PLACE_AT_CFA << 4 : 0) |
                                              (depths[i] >= SAVED_BYTES ? PLACE_AT_CFA : 0)};
    }
    return (struct unwind_rule){.kind = RULE_STOP, .status = STATUS_JIT_CODE};
}
