#include "runtime/lua_common/source.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/clock.h"
#include "runtime/source_file.h"

#define MAX_LINE 512
#define KEEP_NS NS_PER_SECOND
#define WORD "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_"
#define BLANK " \t\r"

/* A chunk that was loaded from a string, and given no name, has that for its name. */
static void read_source(struct source *source, struct vm_memory *memory)
{
    char name[MAX_VM_TEXT] = "=";
    struct address_range text;
    uint64_t string = memory->walk.source, now = clock_ns(CLOCK_MONOTONIC);
    vm_memory_string(memory, string, name);
    if (*name == '@' && string == source->string && strcmp(name, source->name) == 0 &&
        now - source->read_at < KEEP_NS)
        return;
    free(source->text);
    *source = (struct source){.string = string, .read_at = now};
    memcpy(source->name, name, sizeof name);
    if (*name == '@')
        source->text = source_file_read(memory->reader, name + 1, false);
    else if (*name != '=' && vm_memory_text(memory, string, &text) &&
             text.end - text.start <= MAX_SOURCE_SIZE)
        source->text = vm_memory_copy(memory, text.start, text.end - text.start);
}

static bool is_word(char letter)
{
    return isalnum((unsigned char)letter) || letter == '_';
}

/* NULL unless the line has that keyword just once. */
static const char *find_keyword(const char *line)
{
    const char *found = NULL;
    for (const char *at = line; (at = strstr(at, "function")); at++) {
        if ((at > line && is_word(at[-1])) || is_word(at[strlen("function")]))
            continue;
        if (found)
            return NULL;
        found = at;
    }
    return found;
}

/* The file may have changed since it was loaded. Parameters that go on to the next line are taken on trust.
 */
static bool has_parameters(const struct prototype *prototype, const char *at, bool is_method)
{
    uint32_t index = is_method;
    for (size_t length; (length = strspn(at += strspn(at, BLANK ","), WORD)); at += length) {
        const char *local = index < prototype->locals.count ? prototype->locals.items[index++].name : NULL;
        if (!local || strlen(local) != length || strncmp(local, at, length) != 0)
            return false;
    }
    return *at != ')' || index == prototype->parameters;
}

/* Of `a.b = ` or `a["b"] = `, if that is all there is but for `local`. */
static char *name_assigned(const char *line, const char *end)
{
    line += strspn(line, BLANK);
    line += strncmp(line, "local ", 6) == 0 ? 6 : 0;
    line += strspn(line, BLANK);
    const char *target = line + strspn(line, WORD ".[]'\""), *equals = target + strspn(target, BLANK);
    if (*equals != '=' || equals + 1 + strspn(equals + 1, BLANK) != end)
        return NULL;
    bool is_quoted = target - line > 2 && target[-1] == ']' && strchr("'\"", target[-2]);
    const char *last = target - (is_quoted ? 2 : 0), *first = last;
    while (first > line && is_word(first[-1]))
        first--;
    return first < last && (!is_quoted || (first > line && first[-1] == *last))
               ? strndup(first, (size_t)(last - first))
               : NULL;
}

char *source_name(struct source *source, const struct prototype *prototype, struct vm_memory *memory)
{
    if (!prototype->first_line || prototype->is_built_in || !memory->walk.source)
        return NULL;
    read_source(source, memory);
    const char *at = source->text;
    for (uint32_t number = 1; at && number < prototype->first_line; number++)
        at = (at = strchr(at, '\n')) ? at + 1 : NULL;
    char line[MAX_LINE];
    size_t length = at ? strcspn(at, "\n") : sizeof line;
    if (length >= sizeof line)
        return NULL;
    snprintf(line, length + 1, "%s", at);
    const char *keyword = find_keyword(line), *path = keyword ? keyword + strlen("function") : NULL;
    if (!keyword)
        return NULL;
    path += strspn(path, BLANK);
    const char *end = path + strspn(path, WORD ".:"), *open = end + strspn(end, BLANK), *name = end;
    while (name > path && is_word(name[-1]))
        name--;
    if (*open != '(' || !has_parameters(prototype, open + 1, name > path && name[-1] == ':'))
        return NULL;
    return name < end ? strndup(name, (size_t)(end - name)) : name_assigned(line, keyword);
}
