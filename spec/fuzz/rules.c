/* A whole ELF file: its unwind tables and its code, walked from many places with its own bytes as the stack.
 */
#include "input.h"

#include "object/unwind/roots.h"

typedef struct stack_copy unwind_memory;
#define unwind_read stack_copy_read
#include "unwind.h"

#define PLACES 48

static void step_from(struct rules *rules, struct rulebook *book, uint64_t address, struct stack_copy *stack)
{
    struct unwind_state state = {.known = UW_ALL, .address_mask = ~0ULL, .interrupted = address & 1};
    for (int i = 0; i < UW_REGISTERS; i++)
        state.regs[i] = 64;
    state.regs[UW_PC] = address;
    struct unwind_rule rule = *rule_block_find(rules_block(rules, book, address), book, address);
    if (roots_is_planted(rules, address) && !roots_never_returns(rules, address))
        abort();
    if (rule.kind == RULE_ASK)
        rule = rules_ask(rules, 0, &state, stack);
    if (rule.kind == RULE_ASK || rule.kind > RULE_STOP ||
        (rule.kind == RULE_CFA && rule.cfa_register >= UW_REGISTERS) ||
        unwind_step(&state, &rule, stack) > STATUS_WALKING)
        abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct rules rules = {.object = object_from_fd(input_file(data, size), -1, "input", NULL)};
    struct stack_copy stack = {.parts = {{0, size, data}}, .count = 1};
    struct rulebook book;
    if (!rules.object)
        return 0;
    if (!rulebook_init(&book))
        abort();
    /* The seeds' code follows their PLT. */
    for (uint64_t i = 0; i < PLACES; i++)
        step_from(&rules, &book, rules.object->plt.address + i * 3, &stack);
    rules_free(&rules);
    rulebook_free(&book);
    object_unref(rules.object);
    return 0;
}
