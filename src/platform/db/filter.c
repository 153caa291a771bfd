/* The parser. OR binds tighter than AND, as Google has it.
 *
 *     conjunction = disjunction {["AND"] disjunction}
 *     disjunction = term {"OR" term}
 *     term        = {"NOT" | "-"} ("(" conjunction ")" | [path comparator] value
 *                                  | path comparator "(" conjunction of values ")") */
#include "platform/db/filter.h"

#include "base/text.h"

#define SPACES " \t\r\n\f\v"
#define ENDS_VALUE SPACES "()\"'"
#define ENDS_WORD ENDS_VALUE "=!<>:"
#define ENDS_NAME ENDS_WORD "."

struct parser {
    struct arena *arena;
    const char *text, *at;
    const char *function; /* may be NULL */
    unsigned depth, test_count;
    struct err *err;
};

/* What a part of the filter inherits from those around it. */
struct scope {
    bool is_negated;
    const struct filter *subject; /* the `a=` of a=(x OR y); otherwise NULL */
};

static const struct {
    const char *text;
    enum comparator comparator;
} comparators[] = {
    {"!=", IS_UNEQUAL}, {"<=", IS_AT_MOST}, {">=", IS_AT_LEAST}, {"=", IS_EQUAL},
    {"<", IS_LESS},     {">", IS_GREATER},  {":", HAS},
};

bool filter_blame(struct filter_place place, struct err *err)
{
    return place.line > 1
               ? err_wrap(err, "the filter, line %u, column %u", place.line, place.column)
               : err_wrap(err, "the filter, column %u", place.column);
}

static struct filter_place place_of(const struct parser *p, const char *at)
{
    struct filter_place place = {1, 1};
    for (const char *c = p->text; c < at; c++) {
        if (*c == '\n')
            place = (struct filter_place){place.line + 1, 1};
        else
            place.column += (*c & 0xC0) != 0x80; /* characters, not bytes */
    }
    return place;
}

#define fail_at(p, at, ...)                                                                        \
    (err_format((p)->err, ERR_INVALID_ARGUMENT, __VA_ARGS__),                                      \
     filter_blame(place_of(p, at), (p)->err), err_false())

static bool fail_expecting(struct parser *p, const char *what)
{
    if (!*p->at)
        return fail_at(p, p->at, "expected %s, but the filter ends", what);
    struct slice found = {p->at, strcspn(p->at, SPACES)};
    return fail_at(p, p->at, "expected %s, but found %s", what, text_shown(found).text);
}

static void skip_spaces(struct parser *p)
{
    for (;; p->at += strcspn(p->at, "\n")) {
        p->at += strspn(p->at, SPACES);
        if (strncmp(p->at, "--", 2) != 0)
            return;
    }
}

static bool take(struct parser *p, const char *symbol)
{
    bool found = strncmp(p->at, symbol, strlen(symbol)) == 0;
    p->at += found ? strlen(symbol) : 0;
    return found;
}

static bool sees_keyword(const struct parser *p, const char *keyword)
{
    return slice_equal((struct slice){p->at, strcspn(p->at, ENDS_VALUE)}, slice_of(keyword));
}

static bool take_keyword(struct parser *p, const char *keyword)
{
    skip_spaces(p);
    return sees_keyword(p, keyword) && take(p, keyword);
}

/* A quoted string less its quotes, or a word that may be empty. Its escapes are still in it. */
struct token {
    struct slice text;
    bool is_quoted;
};

static bool take_token(struct parser *p, const char *ends, struct token *token)
{
    char quote = *p->at;
    if (quote != '"' && quote != '\'') {
        *token = (struct token){{p->at, strcspn(p->at, ends)}};
        p->at += token->text.size;
        return true;
    }
    const char *end = p->at + 1;
    while (*end && *end != quote)
        end += end[0] == '\\' && end[1] ? 2 : 1;
    if (!*end)
        return fail_at(p, p->at, "this quote is never closed");
    *token = (struct token){slice_between(p->at + 1, end), true};
    p->at = end + 1;
    return true;
}

/* A backslash before any other character stands for itself. */
static char take_character(struct slice *text, bool *is_escaped)
{
    static const char escapes[] = "\\\"'*ntr", meanings[] = "\\\"'*\n\t\r";
    const char *escape =
        text->size > 1 && text->data[0] == '\\' ? strchr(escapes, text->data[1]) : NULL;
    char c = *(escape ? &meanings[escape - escapes] : text->data);
    *is_escaped = escape != NULL;
    *text = slice_from(*text, escape ? 2 : 1);
    return c;
}

static const char *unescape(struct arena *arena, struct slice text)
{
    char *plain = arena_alloc(arena, text.size + 1);
    bool is_escaped;
    for (char *out = plain; text.size;)
        *out++ = take_character(&text, &is_escaped);
    return plain;
}

static void set_pattern(struct arena *arena, struct slice text, struct filter *test)
{
    char *pattern = arena_alloc(arena, 3 * text.size + 1), *out = pattern;
    for (size_t size = 0; text.size; size++) {
        bool is_escaped;
        char c = take_character(&text, &is_escaped);
        bool is_wildcard = c == '*' && !is_escaped;
        if (is_wildcard && !test->pattern) {
            test->pattern = pattern;
            test->prefix_size = size;
        }
        if (!is_wildcard && strchr("*?[", c))
            out = mempcpy(out, (char[]){'[', c, ']'}, 3);
        else
            *out++ = c;
    }
}

static bool parse_value(struct parser *p, const char *ends, const char *what, struct filter *test)
{
    const char *start = p->at;
    if (sees_keyword(p, "AND") || sees_keyword(p, "OR") || sees_keyword(p, "NOT"))
        return fail_expecting(p, what);
    struct token token;
    if (!take_token(p, ends, &token))
        return false;
    if (p->at == start)
        return fail_expecting(p, what);
    if (token.text.size > FILTER_MAX_VALUE_BYTES)
        return fail_at(p, start, "this value is longer than %d bytes", FILTER_MAX_VALUE_BYTES);
    if (!token.is_quoted && *p->at == '(')
        return fail_at(p, start, "functions such as %s() are not supported",
                       text_shown(token.text).text);
    if (++p->test_count > FILTER_MAX_TESTS)
        return fail_at(p, start, "there are more than %d comparisons", FILTER_MAX_TESTS);

    test->value = unescape(p->arena, token.text);
    test->is_quoted = token.is_quoted;
    if (test->comparator == HAS && !token.is_quoted && slice_equal(token.text, SLICE("*")))
        test->comparator = IS_SET;
    else if (memchr(token.text.data, '*', token.text.size))
        set_pattern(p->arena, token.text, test);
    return true;
}

/* Google would search for the word, and find nothing. */
static bool check_not_lower_case_keyword(struct parser *p, const char *start,
                                         const struct filter *test)
{
    struct slice word = slice_of(test->value);
    if (test->is_quoted ||
        !(slice_is_word(word, "AND") || slice_is_word(word, "OR") || slice_is_word(word, "NOT")))
        return true;
    return fail_at(p, start, "write \"%s\" in capitals, or quote it to search for the word",
                   test->value);
}

static bool take_comparator(struct parser *p, struct filter *test)
{
    for (size_t i = 0; i < COUNT_OF(comparators); i++) {
        if (take(p, comparators[i].text)) {
            test->comparator = comparators[i].comparator;
            return true;
        }
    }
    return false;
}

/* Takes a path and a comparator if that is what follows, and otherwise nothing. */
static bool parse_subject(struct parser *p, struct filter *test)
{
    const char *start = p->at;
    struct token names[FILTER_MAX_PATH], name;
    size_t count = 0;
    bool is_whole = true;
    do {
        if (!take_token(p, ENDS_NAME, &name))
            return false;
        is_whole = is_whole && name.text.size;
        if (count++ < FILTER_MAX_PATH)
            names[count - 1] = name;
    } while (take(p, "."));

    skip_spaces(p);
    if (strncmp(p->at, "=~", 2) == 0 || strncmp(p->at, "!~", 2) == 0)
        return fail_at(p, p->at, "regular expressions are not supported; \":\" finds a part");
    if (strncmp(p->at, "==", 2) == 0 || strncmp(p->at, "<>", 2) == 0)
        return fail_at(p, p->at, "write = or != in place of %.2s", p->at);
    bool is_call =
        p->function && *p->at == '(' && count == 1 && slice_equal(name.text, slice_of(p->function));
    if (!is_call && !take_comparator(p, test)) {
        p->at = start;
        return true;
    }
    if (!is_whole)
        return fail_at(p, start, "a field's name is missing");
    if (count > FILTER_MAX_PATH)
        return fail_at(p, start, "this path has more than %d parts", FILTER_MAX_PATH);
    for (; test->path_size < count; test->path_size++)
        test->path[test->path_size] = unescape(p->arena, names[test->path_size].text);
    skip_spaces(p);
    return true;
}

static struct filter *join(struct arena *arena, bool is_all, struct filter *a, struct filter *b)
{
    if (!a || !b)
        return a ? a : b;
    struct filter *group = a, like = {is_all ? FILTER_ALL : FILTER_ANY, .first = a};
    if (a->kind != like.kind) {
        group = arena_alloc(arena, sizeof *group);
        *group = like;
    }
    struct filter *last = group->first;
    while (last->next)
        last = last->next;
    last->next = b->kind == like.kind ? b->first : b;
    return group;
}

struct filter *filter_both(struct arena *arena, struct filter *a, struct filter *b)
{
    return join(arena, true, a, b);
}

static struct filter *parse_conjunction(struct parser *p, struct scope scope);

static struct filter *parse_group(struct parser *p, struct scope scope)
{
    const char *start = p->at++;
    bool ok = ++p->depth <= FILTER_MAX_DEPTH ||
              fail_at(p, start, "parentheses are nested more than %d deep", FILTER_MAX_DEPTH);
    struct filter *group = ok ? parse_conjunction(p, scope) : NULL;
    p->depth--;
    ok = group && (take(p, ")") || fail_at(p, start, "this parenthesis is never closed"));
    return ok ? group : NULL;
}

/* Among values, a minus before a digit is a sign. */
static bool take_negation(struct parser *p, struct scope scope)
{
    if (take_keyword(p, "NOT"))
        return true;
    bool is_sign = scope.subject && p->at[0] == '-' && p->at[1] >= '0' && p->at[1] <= '9';
    return !is_sign && take(p, "-");
}

static struct filter *parse_term(struct parser *p, struct scope scope)
{
    while (take_negation(p, scope))
        scope.is_negated = !scope.is_negated;
    if (*p->at == '(')
        return parse_group(p, scope);

    const char *start = p->at;
    struct filter *test = arena_alloc(p->arena, sizeof *test);
    *test = scope.subject ? *scope.subject : (struct filter){FILTER_TEST, .comparator = HAS};
    test->place = place_of(p, start);
    test->is_negated = scope.is_negated;
    if (!scope.subject && !parse_subject(p, test))
        return NULL;
    if (*p->at == '(')
        return parse_group(p, (struct scope){scope.is_negated, test});

    bool stands_alone = p->at == start;
    bool ok = test->path_size ? parse_value(p, ENDS_VALUE, "a value", test)
                              : parse_value(p, ENDS_WORD, "a comparison or a word", test);
    return ok && (!stands_alone || check_not_lower_case_keyword(p, start, test)) ? test : NULL;
}

/* A negation is passed down to the tests by De Morgan's laws. */
static struct filter *parse_disjunction(struct parser *p, struct scope scope)
{
    struct filter *any = NULL;
    do {
        struct filter *term = parse_term(p, scope);
        if (!term)
            return NULL;
        any = join(p->arena, scope.is_negated, any, term);
    } while (take_keyword(p, "OR"));
    return any;
}

static struct filter *parse_conjunction(struct parser *p, struct scope scope)
{
    struct filter *all = NULL;
    do {
        struct filter *part = parse_disjunction(p, scope);
        if (!part)
            return NULL;
        all = join(p->arena, !scope.is_negated, all, part);
    } while (take_keyword(p, "AND") || (*p->at && *p->at != ')'));
    return all;
}

bool filter_parse(struct arena *arena, const char *text, struct filter **filter, struct err *err)
{
    return filter_parse_calls(arena, text, NULL, filter, err);
}

bool filter_parse_calls(struct arena *arena, const char *text, const char *function,
                        struct filter **filter, struct err *err)
{
    *filter = NULL;
    if (strlen(text) > FILTER_MAX_BYTES)
        return err_set(err, ERR_INVALID_ARGUMENT, "the filter is longer than %d bytes",
                       FILTER_MAX_BYTES);
    struct parser p = {arena, text, text, function, .err = err};
    skip_spaces(&p);
    if (!*p.at)
        return true;
    *filter = parse_conjunction(&p, (struct scope){0});
    return *filter && (!*p.at || fail_at(&p, p.at, "this parenthesis closes nothing"));
}
