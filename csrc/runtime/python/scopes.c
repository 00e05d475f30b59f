#include "runtime/python/scopes.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define BLANK " \t\f\r"
#define BYTE_ORDER_MARK "\xef\xbb\xbf"
#define MAX_NESTING 100 /* as the tokenizer has it */
#define LONGEST_NAME 512

struct scanner {
    const char *at;
    uint32_t line;
};

static void advance(struct scanner *in)
{
    if (*in->at == '\\' && in->at[1])
        in->at += 1 + (in->at[1] == '\r' && in->at[2] == '\n');
    in->line += *in->at++ == '\n';
}

static void skip_string(struct scanner *in)
{
    const char *quote = in->at;
    size_t length = quote[1] == *quote && quote[2] == *quote ? 3 : 1;
    in->at += length;
    while (*in->at && strncmp(in->at, quote, length) != 0 && (length == 3 || *in->at != '\n'))
        advance(in);
    in->at += *in->at == *quote ? length : 0;
}

/* Goes past a line and those that continue it. Returns the line on which what follows its first colon begins.
 */
static uint32_t skip_statement(struct scanner *in)
{
    uint32_t colon = 0;
    for (int depth = 0; *in->at && (*in->at != '\n' || depth > 0);) {
        depth += (strchr("([{", *in->at) != NULL) - (strchr(")]}", *in->at) != NULL);
        colon = !colon && !depth && *in->at == ':'
                    ? in->line + (strchr("#\n", in->at[1 + strspn(in->at + 1, BLANK)]) != NULL)
                    : colon;
        if (*in->at == '#')
            in->at += strcspn(in->at, "\n");
        else if (*in->at == '"' || *in->at == '\'')
            skip_string(in);
        else
            advance(in);
    }
    return colon;
}

static bool take_word(const char **at, const char *word)
{
    size_t length = strlen(word), gap = strncmp(*at, word, length) == 0 ? strspn(*at + length, BLANK) : 0;
    *at += gap ? length + gap : 0;
    return gap;
}

static char *qualify(const py_scopes *scopes, size_t parent, const char *name, size_t length)
{
    const struct py_scope *outer = parent ? &scopes->items[parent - 1] : NULL;
    char whole[LONGEST_NAME];
    snprintf(whole, sizeof whole, "%s%s%.*s", outer ? outer->name : "",
             !outer            ? ""
             : outer->is_class ? "."
                               : ".<locals>.",
             (int)length, name);
    return strdup(whole);
}

void py_scopes_parse(const char *source, py_scopes *scopes)
{
    struct scanner in = {source + (strncmp(source, BYTE_ORDER_MARK, 3) == 0 ? 3 : 0), 1};
    size_t open = 0, nesting = 0;
    for (uint32_t decorated = 0; *in.at; in.line++, in.at += *in.at != 0) {
        uint32_t indent = (uint32_t)strspn(in.at, BLANK), line = in.line;
        const char *word = in.at += indent;
        uint32_t colon = skip_statement(&in);
        if (strchr("#\n", *word))
            continue;
        for (; open && scopes->items[open - 1].indent >= indent; nesting--) {
            scopes->items[open - 1].last_line = line - 1;
            open = scopes->items[open - 1].parent;
        }
        take_word(&word, "async");
        bool is_class = take_word(&word, "class");
        if ((is_class || take_word(&word, "def")) && nesting < MAX_NESTING) {
            struct py_scope scope = {decorated ? decorated : line,
                                     colon,
                                     UINT32_MAX,
                                     indent,
                                     is_class,
                                     open,
                                     qualify(scopes, open, word, strcspn(word, BLANK "(:\\\n"))};
            if (!scope.name || !vector_push(scopes, scope)) {
                free(scope.name);
                return;
            }
            open = scopes->count;
            nesting++;
        }
        decorated = *word != '@' ? 0 : decorated ? decorated : line;
    }
}

char *py_scopes_qualify(const py_scopes *scopes, const char *name, uint32_t first_line)
{
    size_t around = 0;
    for (size_t i = 0; i < scopes->count && scopes->items[i].first_line <= first_line; i++) {
        const struct py_scope *scope = &scopes->items[i];
        const char *dot = strrchr(scope->name, '.');
        if (scope->first_line == first_line && dot && strcmp(dot + 1, name) == 0)
            return strdup(scope->name);
        around = first_line >= scope->body_line && first_line <= scope->last_line ? i + 1 : around;
    }
    return around && *name == '<' && strcmp(name, "<module>") != 0
               ? qualify(scopes, around, name, strlen(name))
               : NULL;
}

void py_scopes_free(py_scopes *scopes)
{
    for (size_t i = 0; i < scopes->count; i++)
        free(scopes->items[i].name);
    free(scopes->items);
    *scopes = (py_scopes){0};
}
