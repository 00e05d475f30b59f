#include "runtime/hotspot/chunks.h"

#include "object/elf/symbols.h"

#define FIRST_WITH_CHUNKS 21

static const struct {
    const char *name;
    enum hs_variable variable;
    uint8_t offset;
} wanted[] = {
    {"_ZN28jdk_internal_vm_Continuation12_tail_offsetE", HS_TAIL, 0},
    {"_ZN26jdk_internal_vm_StackChunk12_cont_offsetE", HS_CHUNK_OWNER, 0},
    {"_ZN26jdk_internal_vm_StackChunk14_parent_offsetE", HS_CHUNK_PARENT, 0},
    {"_ZN26jdk_internal_vm_StackChunk10_sp_offsetE", HS_CHUNK_SP, 0},
    {"_ZN26jdk_internal_vm_StackChunk14_bottom_offsetE", HS_CHUNK_BOTTOM, 0},
    {"_ZN23InstanceStackChunkKlass16_offset_of_stackE", HS_CHUNK_STACK, 0},
    {"_ZN17ContinuationEntry10_return_pcE", HS_ENTRY_RETURN, 0},
    {"_ZN13SharedRuntime18_cont_doYield_stubE", HS_YIELD_BLOB, 0},
    {"_ZN12StubRoutines10_cont_thawE", HS_THAW, 0},
    {"ZPointerLoadShift", HS_ZGC_SHIFT, 0},
    {"UseCompressedOops", HS_IS_COMPRESSED, 0},
    {"_ZN14CompressedOops5_baseE", HS_HEAP_BASE, 0},
    {"_ZN14CompressedOops6_shiftE", HS_HEAP_SHIFT, 0},
    /* In earlier versions those two are one structure. */
    {"_ZN14CompressedOops11_narrow_oopE", HS_HEAP_BASE, 0},
    {"_ZN14CompressedOops11_narrow_oopE", HS_HEAP_SHIFT, 8},
};

void hs_find_chunk_variables(const struct vm *vm, struct hs_details *details)
{
    __s32 found[HS_VARIABLES] = {0};
    struct sections *file =
        details->major >= FIRST_WITH_CHUNKS ? sections_open(vm->image->rules.object) : NULL;
    struct elf_section *table = file ? sections_find(file, ".symtab") : NULL;
    struct symbol symbol;
    bool is_of_thread, has_all = true;
    for (size_t cursor = 0; table && symbols_next_variable(table, &cursor, &symbol, &is_of_thread);) {
        for (size_t i = 0; i < ARRAY_LENGTH(wanted); i++) {
            if (strcmp(symbol.name, wanted[i].name) == 0)
                found[wanted[i].variable] =
                    (__s32)(symbol.start + wanted[i].offset + vm->bias - vm->place.interpreter);
        }
    }
    if (file)
        sections_close(file);
    for (size_t i = 0; i < HS_ZGC_SHIFT; i++)
        has_all &= found[i] != 0;
    for (size_t i = 0; i < HS_VARIABLES; i++)
        details->layout.variables[i] = has_all ? found[i] : 0;
}
