#include "runtime/v8/text.h"

#include <iconv.h>

/* The bits of a string's type. */
enum {
    SEQUENCE,
    PAIR,
    EXTERNAL,
    SLICE,
    THIN = 5,
    SHAPE_BITS = 7,
    IS_NARROW = 8,
    IS_UNCACHED = 16,
    STRING_TYPES = 128
};

#define LENGTH_WORD 8 /* its upper half */
#define FIRST 16
#define SECOND 24
#define MAX_PIECES 4096

bool v8_is_string(struct v8_reader *reader, uint64_t object)
{
    return (uint32_t)v8_type(reader, object) < STRING_TYPES;
}

uint32_t v8_string_length(struct v8_reader *reader, uint64_t string)
{
    return v8_is_string(reader, string) ? (uint32_t)(v8_word(reader, string, LENGTH_WORD) >> 32) : 0;
}

static bool copy_characters(struct v8_reader *reader, uint64_t address, bool is_narrow, uint32_t count,
                            uint16_t *units)
{
    if (v8_read(&reader->walk, units, (size_t)count << !is_narrow, address))
        return false;
    for (size_t i = count; is_narrow && i-- > 0;)
        units[i] = ((uint8_t *)units)[i];
    return true;
}

static bool copy(struct v8_reader *reader, uint64_t string, uint32_t from, uint32_t count, uint16_t *units,
                 int *pieces)
{
    while (count && --*pieces > 0) {
        int32_t type = v8_type(reader, string), shape = type & SHAPE_BITS;
        if ((uint32_t)type >= STRING_TYPES || (shape == EXTERNAL && type & IS_UNCACHED))
            return false;
        if (shape == SEQUENCE || shape == EXTERNAL) {
            uint64_t start = shape == SEQUENCE ? string - 1 + FIRST : v8_word(reader, string, SECOND);
            return copy_characters(reader, start + ((uint64_t)from << !(type & IS_NARROW)), type & IS_NARROW,
                                   count, units);
        }
        uint64_t first = v8_word(reader, string, FIRST),
                 second = shape == THIN ? 0 : v8_word(reader, string, SECOND);
        from += shape == SLICE ? (uint32_t)v8_small(second) : 0;
        uint32_t length = shape == PAIR ? v8_string_length(reader, first) : UINT32_MAX;
        uint32_t part = from >= length ? 0 : length - from < count ? length - from : count;
        if (part < count && !copy(reader, second, from + part - length, count - part, units + part, pieces))
            return false;
        string = first;
        count = part;
    }
    return !count;
}

bool v8_string_copy(struct v8_reader *reader, uint64_t string, uint32_t from, uint32_t count, uint16_t *units)
{
    return copy(reader, string, from, count, units, &(int){MAX_PIECES});
}

void v8_string_text(struct v8_reader *reader, uint64_t string, char text[V8_TEXT_BYTES])
{
    uint16_t units[V8_MAX_TEXT];
    uint32_t length = v8_string_length(reader, string), count = length < V8_MAX_TEXT ? length : V8_MAX_TEXT;
    size_t size = v8_string_copy(reader, string, length - count, count, units) ? 2UL * count : 0,
           room = V8_TEXT_BYTES - 1;
    iconv_t converter = iconv_open("UTF-8//IGNORE", "UTF-16LE");
    if ((intptr_t)converter != -1) {
        iconv(converter, &(char *){(char *)units}, &size, &text, &room);
        iconv_close(converter);
    }
    *text = '\0';
}
