#include "symbolize/jit_code.h"

#include <stdlib.h>
#include <string.h>

#define PAGE_SHIFT 12
#define MAX_CODE_SIZE (1 << 30)
#define MAX_ENTRIES (1 << 22)
#define MAX_LINKS (1 << 23)
#define MAX_PAGES (1 << 20)
#define MAX_NAMES_SIZE (256 << 20)
#define MAX_SEARCH 65536 /* entries of one page; the drain thread must not be held up */

struct jit_link {
    uint32_t entry, older;
};

static void add_entry(struct jit_code *code, uint64_t start, uint64_t size, uint64_t since_ns, uint32_t name)
{
    if (!size || size > MAX_CODE_SIZE || start + size < start || code->is_full)
        return;
    code->is_full = code->entries.count == MAX_ENTRIES ||
                    !vector_push(&code->entries, (struct jit_entry){start, since_ns, (uint32_t)size, name});
    for (uint64_t page = start >> PAGE_SHIFT; !code->is_full && page <= (start + size - 1) >> PAGE_SHIFT;
         page++) {
        struct jit_link link = {(uint32_t)code->entries.count, (uint32_t)table_get(&code->pages, page)};
        code->is_full = code->links.count == MAX_LINKS || code->pages.count == MAX_PAGES ||
                        !vector_push(&code->links, link) || !table_put(&code->pages, page, code->links.count);
    }
}

void jit_code_add(struct jit_code *code, uint64_t start, uint64_t size, uint64_t since_ns, const char *name)
{
    size_t offset = code->names.count, length = strlen(name) + 1;
    if (code->is_full || offset + length > MAX_NAMES_SIZE || !vector_reserve(&code->names, offset + length)) {
        code->is_full = true;
        return;
    }
    memcpy(code->names.items + offset, name, length);
    code->names.count += length;
    add_entry(code, start, size, since_ns, (uint32_t)offset);
}

void jit_code_move(struct jit_code *code, uint64_t from, uint64_t to, uint64_t size, uint64_t since_ns)
{
    uint32_t number = jit_code_find(code, from, since_ns);
    if (number)
        add_entry(code, to, size, since_ns, code->entries.items[number - 1].name);
}

uint32_t jit_code_find(const struct jit_code *code, uint64_t address, uint64_t time_ns)
{
    uint32_t found = 0;
    uint64_t next = table_get(&code->pages, address >> PAGE_SHIFT);
    for (int steps = 0; next && steps < MAX_SEARCH; steps++) {
        struct jit_link link = code->links.items[next - 1];
        const struct jit_entry *entry = &code->entries.items[link.entry - 1];
        if (address - entry->start < entry->size) {
            found = link.entry;
            if (entry->since_ns <= time_ns)
                break;
        }
        next = link.older;
    }
    return found;
}

void jit_code_free(struct jit_code *code)
{
    free(code->entries.items);
    free(code->names.items);
    free(code->links.items);
    table_clear(&code->pages);
    *code = (struct jit_code){0};
}
