#include "symbolize/demangle.h"

#include <ctype.h>
#include <setjmp.h>
#include <stdbool.h>
#include <string.h>

#define HAVE_DECL_BASENAME 1
#include <libiberty/demangle.h>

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

/* libiberty counts through the lifetimes of a Rust binder even where it prints nothing, however many. */
static bool has_huge_binder(const char *symbol)
{
    for (const char *at = symbol; (at = strchr(at + 1, 'G'));) {
        size_t digits = 0;
        while (isalnum((unsigned char)at[1 + digits]))
            digits++;
        if ((at[-1] == 'F' || at[-1] == 'D') && digits > 3 && digits < 12 && at[1 + digits] == '_' &&
            memmem(symbol, (size_t)(at - symbol), "Cs", 2) == NULL)
            return true;
    }
    return false;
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

void demangle(const char *symbol, struct readable_name *name)
{
    char plain[MAX_NAME_SIZE];
    const char *version = strchr(symbol, '@');
    /* Only an upper-case tail is a version: Go's names, and ours for PLT stubs, hold an @ too. */
    bool has_version = version && (version[1] == '@' || isupper((unsigned char)version[1]));
    size_t length = has_version ? (size_t)(version - symbol) : strlen(symbol);
    length = length < sizeof plain ? length : sizeof plain - 1;
    memcpy(plain, symbol, length);
    plain[length] = '\0';

    bool is_mangled = plain[0] == '_' && (plain[1] == 'Z' || (plain[1] == 'R' && !has_huge_binder(plain)));
    if (is_mangled && run(rust_demangle_callback, plain, 0, name->full)) {
        memcpy(name->brief, name->full, strlen(name->full) + 1);
    } else if (is_mangled && run(cplus_demangle_v3_callback, plain, 0, name->brief)) {
        if (!run(cplus_demangle_v3_callback, plain, DMGL_PARAMS | DMGL_ANSI, name->full))
            memcpy(name->full, name->brief, strlen(name->brief) + 1);
    } else {
        memcpy(name->full, plain, length + 1);
        name->brief[0] = '\0';
    }
    drop_arguments(name->brief);
    if (strcmp(name->brief, name->full) == 0)
        name->brief[0] = '\0';
}
