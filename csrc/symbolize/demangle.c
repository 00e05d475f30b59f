#include "symbolize/demangle.h"

#include <ctype.h>
#include <setjmp.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define HAVE_DECL_BASENAME 1
#if __has_include(<libiberty/demangle.h>)
#include <libiberty/demangle.h>
#else
#include <demangle.h> /* Fedora */
#endif

#define HASH_LENGTH 13
/* libiberty's own limit of 1,024 leaves real names mangled. It takes 80 bytes of stack for each character. */
#define MAX_CPP_LENGTH 3000
#define MAX_TREE_SIZE 20000
#define MAX_TREE_DEPTH 1024
#define HARMLESS_REFERENCES 42 /* they make a tree of at most 3^14 nodes */

typedef int (*demangler)(const char *, int, demangle_callbackref, void *);

struct output {
    char *text;
    size_t length;
    jmp_buf overflow;
};

static void append(const char *text, size_t length, void *context)
{
    struct output *output = context;
    if (!length)
        return;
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

struct tree_walk {
    void *nodes;
    size_t size; /* of `nodes`, in bytes */
    int visits;
};

static bool is_small(struct tree_walk *walk, const struct demangle_component *node, int depth)
{
    /* The kinds of node vary with the library's version, so a child is whatever points at another node. */
    size_t offset = (uintptr_t)node - (uintptr_t)walk->nodes;
    if (offset >= walk->size || offset % sizeof *node)
        return true;
    switch (node->type) {
    case DEMANGLE_COMPONENT_NAME:
    case DEMANGLE_COMPONENT_SUB_STD:
    case DEMANGLE_COMPONENT_OPERATOR:
    case DEMANGLE_COMPONENT_BUILTIN_TYPE:
    case DEMANGLE_COMPONENT_TEMPLATE_PARAM:
    case DEMANGLE_COMPONENT_FUNCTION_PARAM:
    case DEMANGLE_COMPONENT_UNNAMED_TYPE:
    case DEMANGLE_COMPONENT_NUMBER:
    case DEMANGLE_COMPONENT_CHARACTER:
        return true;
    default:
        return ++walk->visits < MAX_TREE_SIZE && depth < MAX_TREE_DEPTH &&
               is_small(walk, node->u.s_binary.left, depth + 1) &&
               is_small(walk, node->u.s_binary.right, depth + 1);
    }
}

/* At least as many as there are back-references, S_ and S<base 36>_. */
static size_t count_references(const char *symbol)
{
    size_t count = 0;
    for (const char *at = symbol; (at = strchr(at, 'S')); at++)
        count += at[1 + strspn(at + 1, "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ")] == '_';
    return count;
}

/* To expand a parameter pack libiberty walks the whole tree, which can be exponential, and prints nothing. */
static bool expands_quickly(const char *symbol, int options)
{
    if (!(strstr(symbol, "Dp") || strstr(symbol, "sp") || strstr(symbol, "sZ")) ||
        count_references(symbol) <= HARMLESS_REFERENCES)
        return true;
    /* Whether it can build the tree of a signature with an unresolved name varies from call to call. */
    if (options & DMGL_PARAMS && strstr(symbol, "sr"))
        return false;
    struct tree_walk walk = {.size = 2 * strlen(symbol) * sizeof(struct demangle_component)};
    const struct demangle_component *root = cplus_demangle_v3_components(symbol, options, &walk.nodes);
    bool is_quick = root && is_small(&walk, root, 0);
    free(walk.nodes);
    return is_quick;
}

static bool run_cpp(const char *symbol, int options, char *text)
{
    options |= DMGL_NO_RECURSE_LIMIT;
    return strlen(symbol) <= MAX_CPP_LENGTH && expands_quickly(symbol, options) &&
           run(cplus_demangle_v3_callback, symbol, options, text);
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
    else if (!run_cpp(symbol, 0, name->brief))
        return false;
    else if (!run_cpp(symbol, DMGL_PARAMS | DMGL_ANSI, name->full))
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
