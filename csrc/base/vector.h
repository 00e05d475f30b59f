/* Growable arrays. A zeroed one is empty; free(v.items) releases it. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define VECTOR(type)                                                                                         \
    struct {                                                                                                 \
        type *items;                                                                                         \
        size_t count, capacity;                                                                              \
    }
#define ARRAY_LENGTH(array) (sizeof(array) / sizeof *(array))

typedef VECTOR(uint64_t) address_list;

/* Both are false when memory runs out, and leave the vector as it was. */
#define vector_reserve(v, wanted)                                                                            \
    ((wanted) <= (v)->capacity ||                                                                            \
     vector_grow(&(v)->items, &(v)->capacity, (wanted), sizeof(__typeof__(*(v)->items))))
#define vector_push(v, ...)                                                                                  \
    (vector_reserve(v, (v)->count + 1) && ((v)->items[(v)->count++] = (__VA_ARGS__), true))

bool vector_grow(void *items, size_t *capacity, size_t wanted, size_t item_size);
