#include "symbolize/demangle.h"

#include <ctype.h>
#include <setjmp.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>

#define HAVE_DECL_BASENAME 1
#include <libiberty/demangle.h>

#define HASH_LENGTH 13

typedef int (*demangler)(const char *, int, demangle_callbackref, void *);

struct output {
    char *text;
    size_t length;
    jmp_buf overflow;
};

static void append(const char *text, size_t length, void *context)
{
    struct output *output = context;
    /* Back-references let a short symbol expand for ever, and the demanglers have no way to be stopped. */
    if (length >= MAX_NAME_SIZE - output->length)
        longjmp(output->overflow, 1);
    memcpy(output->text + output->length, text, length);
    output->length += length;
    output->text[output->length] = '\0';
}

static bool run(demangler function, const char *symbol, int options, char *text)
{
    struct output output = {.text = text};
    if (setjmp(output.overflow))
        return false;
    return function(symbol, options, append, &output) && output.length;
}

static size_t count_digits(const char *text)
{
    size_t count = 0;
    while (isalnum((unsigned char)text[count]))
        count++;
    return count;
}

/*
 * libiberty counts through the lifetimes of a Rust binder (F or D, G, a number in base 62, _) even where it
 * prints nothing, however many they are. A crate's hash can look like one, and is then passed as zeros:
 * hashes are not printed.
 */
static bool defuse_binders(char *symbol)
{
    for (char *at = symbol; (at = strchr(at + 1, 'G'));) {
        size_t digits = count_digits(at + 1);
        if ((at[-1] != 'F' && at[-1] != 'D') || digits < 3 || at[1 + digits] != '_')
            continue;
        const char *start = at - symbol > HASH_LENGTH ? at - HASH_LENGTH : symbol;
        if (digits > HASH_LENGTH || !memmem(start, (size_t)(at - start), "Cs", 2))
            return false;
        memset(at + 1, '0', digits);
    }
    return true;
}

static bool ends_with(const char *text, size_t length, const char *suffix)
{
    size_t size = strlen(suffix);
    return length >= size && memcmp(text + length - size, suffix, size) == 0;
}

/* Steps over the <...> that starts at `at`. Comparisons inside it stand in parentheses. */
static char *skip_arguments(char *at)
{
    int angles = 0, parentheses = 0;
    do {
        parentheses += (*at == '(') - (*at == ')');
        if (parentheses == 0)
            angles += (*at == '<') - (*at == '>' && at[-1] != '-');
        at++;
    } while (*at && angles > 0);
    return at;
}

/* Drops template arguments and ABI tags in place. The <Type as Trait> of a Rust path is not an argument. */
static void drop_arguments(char *text)
{
    size_t length = 0;
    for (char *at = text; *at;) {
        if (ends_with(text, length, "operator") && strchr("<>-", *at)) {
            for (size_t count = strspn(at, "<>=-"); count; count--)
                text[length++] = *at++;
            at = at[0] == ' ' && at[1] == '<' ? skip_arguments(at + 1) : at;
        } else if (strncmp(at, "[abi:", 5) == 0 && strchr(at, ']')) {
            at = strchr(at, ']') + 1;
        } else if (*at == '<' && length && !strchr(" <(&[", text[length - 1]) &&
                   strncmp(at, "<impl ", 6) != 0) {
            length -= ends_with(text, length, "::") ? 2 : 0;
            at = skip_arguments(at);
        } else {
            text[length++] = *at++;
        }
    }
    text[length] = '\0';
}

static bool demangle_plain(char *symbol, struct readable_name *name)
{
    if (symbol[0] != '_' || (symbol[1] != 'Z' && (symbol[1] != 'R' || !defuse_binders(symbol))))
        return false;
    if (run(rust_demangle_callback, symbol, 0, name->full))
        memcpy(name->brief, name->full, strlen(name->full) + 1);
    else if (!run(cplus_demangle_v3_callback, symbol, 0, name->brief))
        return false;
    else if (!run(cplus_demangle_v3_callback, symbol, DMGL_PARAMS | DMGL_ANSI, name->full))
        memcpy(name->full, name->brief, strlen(name->brief) + 1);
    drop_arguments(name->brief);
    return true;
}

static void append_suffix(char *text, const char *suffix)
{
    size_t length = strlen(text);
    snprintf(text + length, MAX_NAME_SIZE - length, "%s", suffix);
}

void demangle(const char *symbol, struct readable_name *name)
{
    char plain[MAX_NAME_SIZE];
    const char *tail = strchrnul(symbol, '@');
    /* Go's names can hold an @ too, but not before a capital. */
    bool is_stub = strcmp(tail, "@plt") == 0;
    if (tail[0] && !is_stub && tail[1] != '@' && !isupper((unsigned char)tail[1]))
        tail += strlen(tail);
    size_t length = (size_t)(tail - symbol) < sizeof plain ? (size_t)(tail - symbol) : sizeof plain - 1;
    memcpy(plain, symbol, length);
    plain[length] = '\0';
    if (!demangle_plain(plain, name)) {
        memcpy(name->full, symbol, length);
        name->full[length] = '\0';
        name->brief[0] = '\0';
    }
    if (strcmp(name->brief, name->full) == 0)
        name->brief[0] = '\0';
    if (is_stub)
        append_suffix(name->full, tail);
    if (is_stub && name->brief[0])
        append_suffix(name->brief, tail);
}
