#include "object/unwind/emulate.h"

#include "object/code/code.h"
#include "object/elf/fde.h"

#define MAX_STEPS 256
#define BRANCH_SLOTS 1024
#define MAX_PLT_STEPS 8
#define PLT_HEADER_SIZE (UW_CALL_PUSH ? 16 : 32)

struct machine {
    struct unwind_state state;
    uint64_t pushed_from; /* below this the stack holds what the emulation pushed, not what was copied */
    bool result_is_zero;
    bool takes_branch[BRANCH_SLOTS]; /* by address */
};

static bool pop(struct machine *machine, const struct instruction *instruction, struct stack_copy *stack)
{
    struct unwind_state *state = &machine->state;
    for (uint64_t i = 0; i < 2; i++) {
        int number = instruction->registers[i];
        uint64_t from = state->regs[UW_SP] + 8 * i;
        if (number < 0)
            continue;
        if (from >= machine->pushed_from && stack_copy_read(stack, from, &state->regs[number]))
            return false;
        state->known |= UW_BIT(number);
    }
    return true;
}

/*
 * A conditional jump falls through, but for the one by which a new thread leaves clone. A branch is taken
 * every other time, which finds the way out of the vDSO's retry loops.
 */
static bool execute(struct machine *machine, const struct instruction *instruction, struct stack_copy *stack,
                    uint64_t *address)
{
    struct unwind_state *state = &machine->state;
    if (instruction->kind == BRANCH) {
        bool *taken = &machine->takes_branch[*address / 4 % BRANCH_SLOTS];
        *address += *taken ? (uint64_t)instruction->value : instruction->size;
        *taken = !*taken;
        return true;
    }
    if (instruction->kind == JUMP || instruction->kind == JUMP_IF_ZERO) {
        bool taken = instruction->kind == JUMP || machine->result_is_zero;
        *address += taken ? (uint64_t)instruction->value : instruction->size;
        return true;
    }
    if (instruction->kind == POP && !pop(machine, instruction, stack))
        return false;
    if (instruction->kind == CALL && !UW_CALL_PUSH)
        state->known &= ~UW_BIT(UW_AUX);
    state->regs[UW_SP] += (uint64_t)instruction->value;
    if (state->regs[UW_SP] > machine->pushed_from)
        machine->pushed_from = state->regs[UW_SP];
    *address += instruction->size;
    return true;
}

enum emulated emulate_forward(struct object *object, uint64_t bias, struct unwind_state *state,
                              struct stack_copy *stack, uint64_t *address)
{
    struct machine machine = {.state = *state, .pushed_from = state->regs[UW_SP]};
    struct fde gap;
    *address = state->regs[UW_PC] - bias;
    if (!(state->known & UW_BIT(UW_SP)))
        return EMULATED_NOTHING;
    /* In a body of code a path may run past a call that never returns, so only a PLT stub is followed there.
     */
    bool covered = fde_find(object, unwind_address(state) - bias, &gap);
    const struct segment *text = object_segment_at(object, *address);
    fde_free(&gap);
    if (covered || !text)
        return EMULATED_NOTHING;
    gap.start = gap.start > text->address ? gap.start : text->address;
    gap.end = gap.end < text->address + text->size ? gap.end : text->address + text->size;
    bool stubs = gap.end - gap.start <= MAX_STUB_GAP || object->is_vdso ||
                 (*address - object->plt.address >= object->plt.size &&
                  gap.end - gap.start <= MAX_STUB_GAP + object->plt.size);
    if (!state->interrupted && !UW_CALL_PUSH)
        machine.state.known &= ~UW_BIT(UW_AUX);

    bool may_be_astray = !state->interrupted; /* past a call that never returns, and into the next function */
    for (int step = 0; step < (stubs ? MAX_STEPS : MAX_PLT_STEPS); step++) {
        struct fde next;
        if (step && *address - gap.start >= gap.end - gap.start && fde_find(object, *address, &next)) {
            fde_free(&next);
            if (may_be_astray)
                break;
            *state = machine.state;
            state->regs[UW_PC] = *address + bias;
            state->interrupted = 1;
            return EMULATED_TO_ENTRY;
        }
        uint8_t code[MAX_INSTRUCTION_SIZE] = {0};
        struct instruction instruction;
        if (!object_read(object, *address, code, sizeof code) || !code_decode(code, &instruction) ||
            (!stubs && instruction.kind == CALL))
            break;
        if (instruction.kind == LEAVE) {
            /* The PLT's header leaves two words for the resolver. */
            if (*address - object->plt.address < PLT_HEADER_SIZE && object->plt.size && object->is_dynamic)
                machine.state.regs[UW_SP] += 16;
            *state = machine.state;
            state->interrupted = 1;
            state->guessed = GUESS_STEPS;
            return EMULATED_TO_RETURN;
        }
        may_be_astray = instruction.kind == CALL || (may_be_astray && instruction.kind == PLAIN);
        if (instruction.kind == TEST_RESULT)
            machine.result_is_zero = !step && state->interrupted && !state->regs[UW_RESULT];
        if (!execute(&machine, &instruction, stack, address))
            break;
    }
    return EMULATED_NOTHING;
}
