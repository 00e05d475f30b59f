#include "object/dwarf/scopes.h"

#include <dwarf.h>
#include <stdlib.h>

#include "object/dwarf/value.h"

#define MAX_NESTING 1024
#define MAX_ORIGINS 16
#define NO_SCOPE UINT32_MAX

struct scope {
    const char *name;
    uint32_t entry;  /* its offset in the unit, or 0 once its name has been looked for */
    uint32_t parent; /* NO_SCOPE for a function */
    uint32_t start_line;
    union {
        struct {
            uint32_t call_file, call_line;
        };
        struct {
            uint32_t first_call, end_call; /* of a function: its stretch of `calls` */
        };
    };
};

/* Returns the scope that the entry's children are in. */
static uint32_t add_scope(struct debug_scopes *scopes, const struct debug_entry *entry, uint32_t offset,
                          uint32_t parent)
{
    bool is_function = entry->tag == DW_TAG_subprogram;
    uint32_t position = (uint32_t)scopes->scopes.count;
    if ((!is_function && parent == NO_SCOPE) || !vector_reserve(&scopes->scopes, (size_t)position + 1))
        return NO_SCOPE;
    indexed_ranges *ranges = is_function ? &scopes->functions : &scopes->calls;
    size_t before = ranges->count;
    debug_entry_ranges(scopes->unit, entry, ranges, position);
    /* A call with no code of its own is still a link in the chain of those inside it. */
    if (ranges->count == before && is_function)
        return NO_SCOPE;
    struct scope *scope = &scopes->scopes.items[scopes->scopes.count++];
    *scope = (struct scope){.entry = offset, .parent = is_function ? NO_SCOPE : parent};
    if (is_function) {
        scope->first_call = scope->end_call = (uint32_t)scopes->calls.count;
    } else {
        scope->call_file = (uint32_t)debug_entry_number(entry, AT_CALL_FILE);
        scope->call_line = (uint32_t)debug_entry_number(entry, AT_CALL_LINE);
    }
    return position;
}

uint64_t debug_scopes_load(struct debug_scopes *scopes, struct debug_unit *unit)
{
    *scopes = (struct debug_scopes){.unit = unit};
    if (!debug_sections_spend(unit->file, unit->end - unit->offset))
        return 0;
    struct cursor cursor = section_bytes(unit->file->info, unit->offset, unit->end - unit->offset);
    const uint8_t *start = cursor_take(&cursor, unit->first_entry - unit->offset).at;
    uint32_t inside[MAX_NESTING] = {NO_SCOPE};
    struct debug_entry entry;
    for (size_t depth = 0; depth + 1 < MAX_NESTING;) {
        uint32_t offset = (uint32_t)(cursor.at - start), scope = inside[depth];
        if (!debug_entry_next(unit, &cursor, &entry) || (!entry.tag && depth-- <= 1))
            break;
        if (entry.tag == DW_TAG_subprogram || entry.tag == DW_TAG_inlined_subroutine)
            scope = add_scope(scopes, &entry, offset, scope);
        if (entry.has_children)
            inside[++depth] = scope;
        if (!entry.tag && scope != NO_SCOPE && scopes->scopes.items[scope].parent == NO_SCOPE)
            scopes->scopes.items[scope].end_call = (uint32_t)scopes->calls.count;
    }
    ranges_sort(&scopes->functions);
    return scopes->scopes.capacity * sizeof(struct scope) +
           (scopes->functions.capacity + scopes->calls.capacity) * sizeof(struct indexed_range);
}

/* A concrete entry leaves its names to its abstract origin, and that to its declaration. */
static void find_name(const struct debug_scopes *scopes, struct scope *scope)
{
    struct debug_unit *unit = scopes->unit;
    struct debug_entry entry;
    const char *linkage_name = NULL;
    bool found = debug_entry_at(unit, unit->offset + scope->entry, &entry);
    for (int step = 0; found && step < MAX_ORIGINS; step++) {
        if (!linkage_name)
            linkage_name = debug_entry_string(unit, &entry, AT_LINKAGE_NAME);
        if (!linkage_name && !scope->name)
            scope->name = debug_entry_string(unit, &entry, AT_NAME);
        if (!scope->start_line)
            scope->start_line = (uint32_t)debug_entry_number(&entry, AT_DECL_LINE);
        found = !(linkage_name && scope->start_line) && debug_entry_follow(&unit, &entry);
    }
    if (linkage_name)
        scope->name = linkage_name;
    scope->entry = 0;
}

uint64_t debug_scopes_detach(struct debug_scopes *scopes)
{
    uint64_t size = 0;
    for (size_t i = 0; i < scopes->scopes.count; i++) {
        struct scope *scope = &scopes->scopes.items[i];
        find_name(scopes, scope);
        char *copy = table_pointer(table_get(&scopes->copies, (uintptr_t)scope->name));
        if (scope->name && !copy && debug_sections_spend(scopes->unit->file, strlen(scope->name))) {
            copy = strdup(scope->name);
            size += strlen(scope->name);
            if (copy && !table_put(&scopes->copies, (uintptr_t)scope->name, (uintptr_t)copy)) {
                free(copy);
                copy = NULL;
            }
        }
        scope->name = copy;
    }
    scopes->unit = NULL;
    return size;
}

void debug_scopes_free(struct debug_scopes *scopes)
{
    size_t at = 0;
    for (struct table_slot *slot; (slot = table_next(&scopes->copies, &at));)
        free(table_pointer(slot->value));
    table_clear(&scopes->copies);
    free(scopes->scopes.items);
    free(scopes->functions.items);
    free(scopes->calls.items);
}

/* A call's entry comes after those of the calls around it, so the last that holds the address is innermost.
 */
static uint32_t innermost(const struct debug_scopes *scopes, uint32_t function, uint64_t address)
{
    const struct scope *scope = &scopes->scopes.items[function];
    for (uint32_t i = scope->end_call; i > scope->first_call; i--) {
        const struct indexed_range *call = &scopes->calls.items[i - 1];
        if (address - call->start < call->size)
            return call->value;
    }
    return function;
}

bool debug_scopes_find(struct debug_scopes *scopes, struct debug_lines *lines, uint64_t address,
                       struct source_frames *frames, uint64_t *start)
{
    const struct indexed_range *function = ranges_find(&scopes->functions, address);
    if (!function)
        return false;
    *start = function->start;
    struct scope *chain[MAX_NESTING];
    size_t length = 0;
    for (uint32_t at = innermost(scopes, function->value, address); at != NO_SCOPE;
         at = chain[length++]->parent)
        chain[length] = &scopes->scopes.items[at];
    frames->count = length < MAX_INLINE_DEPTH ? length : MAX_INLINE_DEPTH;
    for (size_t depth = 0; depth < frames->count; depth++) {
        /* A chain that is too long keeps its innermost call, which the line belongs to. */
        size_t link = depth + 1 < frames->count ? length - 1 - depth : 0;
        if (chain[link]->entry)
            find_name(scopes, chain[link]);
        frames->items[depth] = (struct source_frame){
            .name = chain[link]->name,
            .file = link ? debug_lines_file(lines, chain[link - 1]->call_file) : NULL,
            .line = link ? chain[link - 1]->call_line : 0,
            .start_line = chain[link]->start_line,
        };
    }
    return true;
}
