#include "runtime/hotspot/blobs.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/hash.h"
#include "runtime/hotspot/numbers.h"

#define LARGEST_PLACES (4 << 20)
#define LONGEST_SCOPE 15 /* its first three numbers */
#define LONGEST_STUB_NAME 64
#define BLOB_OVERHEAD 128

/* A method's own bytecode, or that of one that it has inlined. */
struct scope {
    const struct hs_method *method;
    const struct scope *caller;
    struct store_frame frame;
};

/* The scope of an instruction. There is one at least for each call and each poll for a safepoint. */
struct place {
    uint32_t end, scope;
};

/* A compiled method, or a stub. */
struct blob {
    struct store_frame stub; /* holds its image */
    const struct hs_method *method;
    uint64_t method_address, code, scopes_address, metadata;
    VECTOR(struct place) places;
    struct table scopes, inlined; /* by their offsets, and by their numbers */
};

static void free_blob(struct blob *blob)
{
    size_t cursor = 0;
    for (struct table_slot *slot; (slot = table_next(&blob->scopes, &cursor));)
        free(table_pointer(slot->value));
    table_clear(&blob->scopes);
    table_clear(&blob->inlined);
    image_unref(blob->stub.origin);
    free(blob->places.items);
    free(blob);
}

static uint64_t offset_of(const struct hs_reader *reader, uint16_t field)
{
    return (uint32_t)hs_blob_field(reader, field);
}

static void read_places(const struct hs_details *details, struct hs_reader *reader, uint64_t start,
                        uint64_t size, struct blob *blob)
{
    uint8_t *bytes = size <= LARGEST_PLACES ? malloc(size + 1) : NULL;
    bool is_read = bytes && !hs_read(&reader->walk, bytes, size, start);
    for (size_t at = 0; is_read && at + details->place_size <= size; at += details->place_size) {
        struct place place;
        memcpy(&place.end, bytes + at + details->place_offset, sizeof place.end);
        memcpy(&place.scope, bytes + at + details->place_scope, sizeof place.scope);
        if (place.scope)
            is_read = vector_push(&blob->places, place);
    }
    blob->places.count = is_read ? blob->places.count : 0;
    free(bytes);
}

/* JDK 23 moved the tables out of the code cache, and JDK 25 the list of methods. */
static void read_compiled(const struct hs_details *details, struct hs_reader *reader, uint64_t address,
                          struct blob *blob)
{
    bool is_apart = details->layout.has_offsets;
    uint64_t base = is_apart ? hs_blob_field(reader, details->immutable_data) : address;
    uint64_t start = offset_of(reader, details->places);
    uint64_t end = offset_of(reader, is_apart ? details->scopes_offset : details->places_end);
    blob->method_address = hs_blob_field(reader, details->layout.method);
    blob->code = hs_blob_code(reader, address);
    blob->scopes_address = is_apart ? base + end : hs_blob_field(reader, details->scopes);
    if (details->metadata == HS_ABSENT)
        blob->metadata =
            hs_blob_field(reader, details->mutable_data) + offset_of(reader, details->relocation_size);
    else if (is_apart)
        blob->metadata =
            address + offset_of(reader, details->blob_data) + (uint16_t)offset_of(reader, details->metadata);
    else
        blob->metadata = address + offset_of(reader, details->metadata);
    read_places(details, reader, base + start, end - start, blob);
}

static void name_stub(const struct hs_details *details, struct hs_reader *reader, struct weaving *weaving,
                      struct blob *blob)
{
    char text[LONGEST_STUB_NAME] = "", name[LONGEST_STUB_NAME + 16];
    reader_read(reader->reader, hs_blob_field(reader, details->blob_name), text, sizeof text - 1);
    snprintf(name, sizeof name, "[stub %s]", text);
    if (*text && (blob->stub = weave_function(weaving, name, "", 0, 0)).origin)
        image_ref(blob->stub.origin);
}

/* The VM frees compiled code before the methods that it has inlined, and may first forget its own. */
static bool is_still_there(const struct hs_vm *vm, struct hs_reader *reader, const struct hs_entry *entry,
                           const struct blob *blob)
{
    return hs_read_blob(reader, entry->address) == entry->identity &&
           (!entry->identity || hs_blob_field(reader, vm->details.layout.method) == blob->method_address);
}

static struct blob *find_blob(struct hs_vm *vm, struct hs_reader *reader, const struct hs_entry *entry,
                              struct weaving *weaving)
{
    uint64_t key = hash_mix(hash_mix(0, entry->address), entry->identity);
    struct blob *blob = table_pointer(table_get(&vm->blobs, key));
    if (blob || hs_read_blob(reader, entry->address) != entry->identity || !(blob = calloc(1, sizeof *blob)))
        return blob;
    if (entry->identity) {
        read_compiled(&vm->details, reader, entry->address, blob);
        blob->method = hs_methods_get(vm, reader, blob->method_address, 0, weaving);
    } else {
        name_stub(&vm->details, reader, weaving, blob);
    }
    if ((!blob->method && !blob->stub.origin) || !is_still_there(vm, reader, entry, blob) ||
        !table_put(&vm->blobs, key, (uintptr_t)blob)) {
        free_blob(blob);
        return NULL;
    }
    vm->bytes += BLOB_OVERHEAD + blob->places.capacity * sizeof *blob->places.items;
    return blob;
}

/* That of the first place that ends after an address, or else of the last; 0 if there is none. */
static uint32_t scope_near(const struct blob *blob, uint64_t address)
{
    size_t low = 0, high = blob->places.count;
    while (low + 1 < high) {
        size_t middle = (low + high - 1) / 2;
        if (blob->places.items[middle].end > address - blob->code)
            high = middle + 1;
        else
            low = middle + 1;
    }
    return high ? blob->places.items[low].scope : 0;
}

struct scope_search {
    struct hs_vm *vm;
    struct hs_reader *reader;
    const struct hs_entry *entry;
    struct blob *blob;
    struct weaving *weaving;
};

static const struct hs_method *find_inlined(const struct scope_search *search, uint32_t number)
{
    struct blob *blob = search->blob;
    const struct hs_method *method = table_pointer(table_get(&blob->inlined, number));
    if (method || !number)
        return method;
    uint64_t address = hs_read_number(search->reader, blob->metadata + 8ULL * (number - 1), 8);
    method = address == blob->method_address
                 ? blob->method
                 : hs_methods_get(search->vm, search->reader, address, 0, search->weaving);
    if (!method || !is_still_there(search->vm, search->reader, search->entry, blob))
        return NULL;
    table_put(&blob->inlined, number, (uintptr_t)method);
    return method;
}

/* A scope begins with its caller's offset, its method's number, and 1 + its bytecode's. */
static const struct scope *find_scope(const struct scope_search *search, uint32_t offset, size_t room)
{
    struct blob *blob = search->blob;
    struct scope *scope = table_pointer(table_get(&blob->scopes, offset)), found = {0};
    uint8_t bytes[LONGEST_SCOPE] = {0};
    if (scope || !room ||
        reader_read(search->reader->reader, blob->scopes_address + offset, bytes, sizeof bytes) < 3)
        return scope;
    struct cursor in = cursor_over(bytes, sizeof bytes);
    uint32_t major = search->vm->details.major;
    uint32_t caller = hs_next_number(&in, major), number = hs_next_number(&in, major);
    uint32_t bytecode = hs_next_number(&in, major);
    if (!is_still_there(search->vm, search->reader, search->entry, blob) ||
        !(found.method = find_inlined(search, number)) ||
        (caller ? !(found.caller = find_scope(search, caller, room - 1)) : found.method != blob->method))
        return NULL;
    found.frame = hs_method_frame(found.method, bytecode - (bytecode > 0));
    if (!(scope = malloc(sizeof *scope)) || !table_put(&blob->scopes, offset, (uintptr_t)scope)) {
        free(scope);
        return NULL;
    }
    search->vm->bytes += BLOB_OVERHEAD;
    *scope = found;
    return scope;
}

size_t hs_blobs_frames(struct hs_vm *vm, struct hs_reader *reader, const struct hs_entry *entry,
                       uint64_t address, struct weaving *weaving, struct store_frame frames[HS_MAX_INLINED])
{
    struct scope_search search = {vm, reader, entry, find_blob(vm, reader, entry, weaving), weaving};
    if (!search.blob || !search.blob->method)
        return 0;
    uint32_t offset = entry->place ? 0 : scope_near(search.blob, address);
    const struct scope *scope = offset ? find_scope(&search, offset, HS_MAX_INLINED) : NULL;
    size_t count = 0;
    for (; scope && count < HS_MAX_INLINED; scope = scope->caller)
        frames[count++] = scope->frame;
    if (count)
        return count;
    if (offset)
        frames[count++] = weave_note(weaving, "inlined methods could not be read");
    frames[count++] = search.blob->method->frame;
    return count;
}

struct store_frame hs_blobs_stub(struct hs_vm *vm, struct hs_reader *reader, const struct hs_entry *entry,
                                 struct weaving *weaving)
{
    const struct blob *blob = find_blob(vm, reader, entry, weaving);
    return !blob ? (struct store_frame){0} : blob->method ? blob->method->frame : blob->stub;
}

void hs_blobs_clear(struct hs_vm *vm)
{
    size_t cursor = 0;
    for (struct table_slot *slot; (slot = table_next(&vm->blobs, &cursor));)
        free_blob(table_pointer(slot->value));
    table_clear(&vm->blobs);
}
