#include "runtime/hotspot/blobs.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/hash.h"
#include "object/code/code.h"
#include "object/code/flow.h"
#include "runtime/hotspot/natives.h"
#include "runtime/hotspot/numbers.h"

#define LARGEST_PLACES (4 << 20)
#define LONGEST_SCOPE 15 /* its first three numbers */
#define LONGEST_STUB_NAME 64
#define FOLLOWED_BYTES 256
#define MAX_FOLLOWED 8 /* pieces of that size */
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

/* A compiled method. */
struct blob {
    const struct hs_method *method;
    uint64_t method_address, code, scopes_address, metadata;
    VECTOR(struct place) places;
    struct table followed;        /* 1 + the index of a place, by an address that leads to it */
    struct table scopes, inlined; /* by their offsets, and by their numbers */
};

static void free_blob(struct blob *blob)
{
    size_t cursor = 0;
    for (struct table_slot *slot; (slot = table_next(&blob->scopes, &cursor));)
        free(table_pointer(slot->value));
    table_clear(&blob->scopes);
    table_clear(&blob->inlined);
    table_clear(&blob->followed);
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

/* The VM frees compiled code before the methods that it has inlined, and may first forget its own. */
static bool is_still_there(const struct hs_vm *vm, struct hs_reader *reader, const struct hs_entry *entry,
                           const struct blob *blob)
{
    return hs_read_blob(reader, entry->address) == entry->identity &&
           hs_blob_field(reader, vm->details.layout.method) == blob->method_address;
}

static struct blob *find_blob(struct hs_vm *vm, struct hs_reader *reader, const struct hs_entry *entry,
                              struct weaving *weaving)
{
    uint64_t key = hash_mix(hash_mix(0, entry->address), entry->identity);
    struct blob *blob = table_pointer(table_get(&vm->blobs, key));
    if (blob || hs_read_blob(reader, entry->address) != entry->identity || !(blob = calloc(1, sizeof *blob)))
        return blob;
    read_compiled(&vm->details, reader, entry->address, blob);
    blob->method = hs_methods_get(vm, reader, blob->method_address, 0, weaving);
    if (!blob->method || !is_still_there(vm, reader, entry, blob) ||
        !table_put(&vm->blobs, key, (uintptr_t)blob)) {
        free_blob(blob);
        return NULL;
    }
    vm->bytes += BLOB_OVERHEAD + blob->places.capacity * sizeof *blob->places.items;
    return blob;
}

/* The index of the first place that ends after an address, or else of the last. There must be one. */
static size_t place_after(const struct blob *blob, uint64_t address)
{
    size_t low = 0, high = blob->places.count;
    while (low + 1 < high) {
        size_t middle = (low + high - 1) / 2;
        if (blob->places.items[middle].end > address - blob->code)
            high = middle + 1;
        else
            low = middle + 1;
    }
    return low;
}

/* What lies next in memory may be another branch altogether, so this goes by the jumps that are always taken.
 */
static size_t follow_code(struct hs_reader *reader, const struct blob *blob, uint64_t address)
{
    uint8_t code[FOLLOWED_BYTES];
    for (int i = 0; i < MAX_FOLLOWED && !hs_read(&reader->walk, code, sizeof code, address); i++) {
        uint64_t end = blob->code + blob->places.items[place_after(blob, address)].end, at = address;
        struct flow flow = {.kind = FLOW_NEXT};
        while (at - address < sizeof code - MAX_INSTRUCTION_SIZE && at != end && flow.kind != FLOW_JUMP) {
            if (!flow_decode(code + (at - address), MAX_INSTRUCTION_SIZE, at, &flow) ||
                flow.kind == FLOW_RETURN || flow.kind == FLOW_TRAP ||
                (flow.kind == FLOW_JUMP && flow.is_indirect))
                return blob->places.count;
            at = at < end && at + flow.size > end ? end : at + flow.size;
        }
        if (at == end)
            return place_after(blob, end - 1);
        address = flow.kind == FLOW_JUMP ? flow.target : at;
    }
    return blob->places.count;
}

/* The index of the place that the code comes to next; their count if it comes to none. */
static size_t place_reached(struct hs_vm *vm, struct hs_reader *reader, struct blob *blob, uint64_t address)
{
    uint64_t known = table_get(&blob->followed, address);
    if (!known) {
        table_put(&blob->followed, address, known = 1 + follow_code(reader, blob, address));
        vm->bytes += 2 * sizeof(struct table_slot);
    }
    return known - 1;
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

/* Fills `frames`, innermost first. Returns 0 if they cannot be read. */
static size_t list_place(const struct scope_search *search, size_t place,
                         struct store_frame frames[HS_MAX_INLINED])
{
    size_t count = 0;
    if (place >= search->blob->places.count) {
        frames[0] = search->blob->method->frame;
        return 1;
    }
    for (const struct scope *scope =
             find_scope(search, search->blob->places.items[place].scope, HS_MAX_INLINED);
         scope && count < HS_MAX_INLINED; scope = scope->caller)
        frames[count++] = scope->frame;
    return count;
}

/* A call that needs no safepoint has no place, and is taken to be in what the places around it have in
 * common. */
static size_t list_between(const struct scope_search *search, size_t before, size_t after,
                           struct store_frame frames[HS_MAX_INLINED])
{
    struct store_frame others[HS_MAX_INLINED];
    size_t count = list_place(search, after, frames), other_count = list_place(search, before, others),
           shared = 1;
    if (!count || !other_count)
        return 0;
    while (shared < count && shared < other_count &&
           frames[count - shared].address == others[other_count - shared].address &&
           frames[count - shared - 1].origin == others[other_count - shared - 1].origin)
        shared++;
    memmove(frames, frames + count - shared, shared * sizeof *frames);
    return shared;
}

size_t hs_blobs_frames(struct hs_vm *vm, struct hs_reader *reader, const struct hs_entry *entry,
                       uint64_t address, struct weaving *weaving, struct store_frame frames[HS_MAX_INLINED])
{
    struct blob *blob = find_blob(vm, reader, entry, weaving);
    struct scope_search search = {vm, reader, entry, blob, weaving};
    if (!blob)
        return 0;
    size_t count, next = blob->places.count ? place_after(blob, address) : 0;
    if (!blob->places.count || entry->place == HS_AT_EDGE)
        count = list_place(&search, blob->places.count, frames);
    else if (entry->place == HS_INTERRUPTED)
        count = list_place(&search, place_reached(vm, reader, blob, address), frames);
    else if (blob->code + blob->places.items[next].end == address + 1)
        count = list_place(&search, next, frames);
    else
        count = list_between(&search, next - 1, place_reached(vm, reader, blob, address + 1), frames);
    if (count)
        return count;
    frames[count++] = weave_note(weaving, "inlined methods could not be read");
    frames[count++] = blob->method->frame;
    return count;
}

struct store_frame hs_blobs_stub(struct vm *vm, struct hs_reader *reader, const struct hs_entry *entry,
                                 uint64_t address, struct weaving *weaving)
{
    struct hs_vm *own = vm->state;
    if (entry->identity) {
        const struct blob *blob = find_blob(own, reader, entry, weaving);
        return blob ? blob->method->frame : (struct store_frame){0};
    }
    struct store_frame frame = {table_pointer(table_get(&own->stubs, address)), 0, 0};
    if (frame.origin || hs_read_blob(reader, entry->address) != 0)
        return frame;
    char text[LONGEST_STUB_NAME] = "", name[LONGEST_STUB_NAME + 16];
    uint64_t of_blob = hs_blob_field(reader, own->details.layout.blob_name),
             own_name = hs_routine_name(vm, reader, address);
    reader_read(reader->reader, own_name ? own_name : of_blob, text, sizeof text - 1);
    snprintf(name, sizeof name, "[stub %s]", text);
    if (*text && (frame = weave_function(weaving, name, "", 0, 0)).origin &&
        table_put(&own->stubs, address, (uintptr_t)frame.origin)) {
        image_ref(frame.origin);
        own->bytes += 2 * sizeof(struct table_slot);
    }
    return frame;
}

void hs_blobs_clear(struct hs_vm *vm)
{
    size_t cursor = 0;
    for (struct table_slot *slot; (slot = table_next(&vm->blobs, &cursor));)
        free_blob(table_pointer(slot->value));
    cursor = 0;
    for (struct table_slot *slot; (slot = table_next(&vm->stubs, &cursor));)
        image_unref(table_pointer(slot->value));
    table_clear(&vm->blobs);
    table_clear(&vm->stubs);
}
